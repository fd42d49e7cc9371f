//! One validator's part in the protocol, as a state machine with no clock, socket or disk.
//!
//! [`Replica::handle`] only takes note of an input. [`Replica::step`] then does all that has become
//! possible, so that a burst of inputs shares one sync, one report and one round of requests.

#[cfg(any(test, feature = "sim"))]
mod bounds;
mod catch_up;
mod commit;
mod evidence;
mod giving_up;
mod health;
mod leading;
mod peers;
mod proposals;
mod round;
mod serving;
mod spreading;
mod voting;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use catch_up::CatchUp;
use commit::Execution;
use health::Health;
use peers::Peers;
use round::Round;
use spreading::Spreading;

use crate::archive::{Entry, Owner, Saved};
use crate::batching::{Intake, Pool, Ticket};
use crate::chain::{ChainState, Tree};
use crate::crypto::{Claim, Scheme, Verifier};
use crate::execution::Executed;
use crate::message::{Message, NewView, Proposal};
use crate::outbox::{Held, Outbox, Output, SyncId};
use crate::safety::Notary;
use crate::tally::{Clocks, Promises, Proposals, Results, Votes};
use crate::time::{Clock, Now};
use crate::types::{Certificates, Signed};
use crate::{
    Committee, Event, Evidence, ExecutionResult, NodeError, Offence, Signer, Transactions,
    ValidatorIndex,
};

/// Something that happened to a replica.
#[derive(Debug)]
pub(crate) enum Input {
    Message(ValidatorIndex, Message),
    /// A peer sent something that never became a message.
    Offence(ValidatorIndex, Offence),
    Connected(ValidatorIndex),
    Disconnected(ValidatorIndex),
    Submit(Ticket, Transactions),
    Synced(SyncId),
    Executed(Executed),
}

/// Who a replica is.
pub(crate) struct Identity {
    pub committee: Committee,
    pub me: ValidatorIndex,
    pub signer: Arc<dyn Signer>,
    pub scheme: Scheme,
}

pub(crate) struct Replica {
    committee: Committee,
    me: ValidatorIndex,
    clock: Clock,
    outbox: Outbox,
    notary: Notary,
    verifier: Verifier,
    peers: Peers,

    highest: Certificates,
    round: Round,
    tree: Tree,
    proposals: Proposals,
    votes: Votes,
    promises: Promises,
    sent: Sent,
    evidence: BTreeMap<ValidatorIndex, Evidence>,

    intake: Intake,
    pool: Pool,
    spreading: Spreading,
    results: Results,
    clocks: Clocks,
    execution: Execution,
    catch_up: CatchUp,
    health: Health,
}

/// The last signed messages that are safe on disk, kept to be sent again (P5).
#[derive(Default)]
struct Sent {
    proposal: Option<Proposal>,
    vote: Option<Signed>,
    newview: Option<NewView>,
}

impl Replica {
    /// Starts from what was `saved`, with an application that has reached `applied`.
    pub fn new(
        identity: Identity,
        saved: Saved,
        applied: ExecutionResult,
        now: Now,
    ) -> Result<Self, NodeError> {
        let Identity { committee, me, signer, scheme } = identity;
        let Saved { is_new, voting, highest, tree, pool, evidence } = saved;
        let root = tree.root().clone();
        let mut replica = Self {
            me,
            clock: Clock::new(now),
            outbox: Outbox::default(),
            notary: Notary::new(committee.clone(), me, signer, voting, pool.own_end()),
            verifier: Verifier::new(
                committee.clone(),
                scheme,
                ChainState::genesis(&committee).block,
            ),
            peers: Peers::new(committee.clone(), me),
            round: Round::new(&committee, highest.entry(), now.elapsed),
            highest,
            tree,
            proposals: Proposals::default(),
            votes: Votes::new(committee.clone()),
            promises: Promises::new(committee.clone()),
            sent: Sent::default(),
            evidence: evidence.into_iter().map(|one| (one.offender, one)).collect(),
            intake: Intake::new(committee.clone()),
            pool,
            spreading: Spreading::new(now.elapsed),
            results: Results::new(committee.clone(), me, root.result.height),
            clocks: Clocks::new(committee.clone(), me),
            execution: Execution::new(root.clone(), applied.height),
            catch_up: CatchUp::new(&committee, me),
            health: Health::new(now.elapsed),
            committee,
        };
        if is_new {
            let (key, committee) = (replica.committee.validator(me).key, replica.committee.id());
            replica.outbox.write(Entry::Owner(Owner { key, committee }));
        }
        replica.results.reach(applied);
        replica.notary.restore(&replica.tree, &replica.highest, &mut replica.outbox)?;
        if let Some(own) = voting.proposed.and_then(|block| replica.tree.node(&block)) {
            replica.note_own_proposal(own.block.clone());
        }
        replica.outbox.event(Event::Started { height: root.block.height });
        Ok(replica)
    }

    /// Takes note of `input`. An error is final: the node must stop.
    pub fn handle(&mut self, now: Now, input: Input) -> Result<(), NodeError> {
        self.clock.now = now;
        match input {
            Input::Message(from, message) => {
                if !self.peers.is_muted(from)
                    && let Err(offence) = self.on_message(from, message)
                {
                    self.blame(from, offence);
                }
            }
            Input::Offence(from, offence) => self.blame(from, offence),
            Input::Connected(peer) => self.on_connected(peer),
            Input::Disconnected(peer) => self.on_disconnected(peer),
            Input::Submit(ticket, transactions) => {
                if let Err(refusal) = self.intake.admit(ticket, transactions) {
                    self.outbox.push(Output::Answer(ticket, Err(refusal)));
                }
            }
            Input::Synced(sync) => {
                while let Some(held) = self.outbox.release(sync) {
                    self.on_durable(held);
                }
            }
            Input::Executed(executed) => self.on_executed(&executed)?,
        }
        Ok(())
    }

    /// Does all that the inputs so far and the time allow. Call it after any number of inputs, and
    /// at [`next_wake`](Self::next_wake). An error is final.
    pub fn step(&mut self, now: Now) -> Result<Vec<Output>, NodeError> {
        self.clock.begin_step(now);
        self.adopt_orphans();
        self.follow_certificates()?;
        self.commit()?;
        self.lead()?;
        self.vote()?;
        self.seal_batches()?;
        self.watch_deadline()?;
        self.keep_in_step();
        self.fetch();
        self.execute_stored();
        self.spread();
        self.watch_health();
        #[cfg(test)]
        while let Some(held) =
            crate::mutant::Mutant::S5.is_active().then(|| self.outbox.release_signed()).flatten()
        {
            self.on_durable(held);
            self.clock.wake_at(now.elapsed + Duration::from_millis(1));
        }
        Ok(self.outbox.drain().collect())
    }

    /// When the next step is due if no input comes, on the monotonic clock.
    pub fn next_wake(&self) -> Duration {
        self.clock.next_wake()
    }

    fn on_message(&mut self, from: ValidatorIndex, message: Message) -> Result<(), Offence> {
        match message {
            Message::Proposal(proposal) => self.on_proposal(from, proposal),
            Message::Vote(vote) => self.on_vote(from, vote),
            Message::NewView(newview) => self.on_newview(from, newview),
            Message::Certificates { highest, ask } => self.on_certificates(from, &highest, ask),
            Message::Batch(batch) => self.on_batch(from, batch),
            Message::Report(report) => self.on_report(from, report),
            Message::Evidence(evidence) => self.on_evidence(*evidence),
            Message::GetBlocks { request, tip, from: height } => {
                self.serve_blocks(from, request, &tip, height)
            }
            Message::Blocks { request, run } => self.on_blocks(from, request, run),
            Message::GetBatches { request, batches } => self.serve_batches(from, request, batches),
            Message::Batches { request, batches } => self.on_batches(from, request, batches),
        }
    }

    /// Only here does anything that this validator signed leave it, or enter its own tallies.
    fn on_durable(&mut self, held: Held) {
        let everyone = self.peers.all();
        match held {
            Held::Proposal(proposal) => {
                self.outbox.send(everyone, Message::Proposal(proposal.clone()));
                self.sent.proposal = Some(proposal);
            }
            Held::Vote(vote) => {
                // P1: sent only to the next leader, votes would die with it.
                #[cfg(test)]
                let everyone = if crate::mutant::Mutant::P1.is_active() {
                    crate::Members::from(self.committee.leader(vote.block.view.next()))
                        .without(self.me)
                } else {
                    everyone
                };
                self.outbox.send(everyone, Message::Vote(vote));
                self.sent.vote = Some(vote);
                #[cfg(test)]
                self.sent.vote.take_if(|_| crate::mutant::Mutant::P1.is_active());
                self.verifier.remember(Claim::vote(self.me, &vote));
                self.count_vote(self.me, vote);
            }
            Held::NewView(newview) => {
                self.verifier.remember(Claim::promise(self.me, &newview.promise));
                let promise = newview.promise;
                self.sent.newview = Some(newview);
                self.send_newview(everyone);
                self.count_promise(self.me, promise);
            }
            Held::Batch(batch) => self.on_own_batch(batch),
            Held::Commit(committed, batches) => self.on_committed(committed, batches),
        }
    }
}
