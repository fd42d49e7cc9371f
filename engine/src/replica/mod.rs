//! One node's part in the protocol, as a state machine with no clock, socket or disk.
//!
//! [`Replica::handle`] only takes note of an input. [`Replica::step`] then does all that has become
//! possible, so that a burst of inputs shares one sync, one report and one round of requests.

mod barrier;
mod catch_up;
mod commit;
mod epochs;
mod evidence;
mod giving_up;
mod health;
mod leading;
mod lost_record;
mod peers;
mod poll;
mod proposals;
mod reporting;
mod round;
mod routing;
mod sealing;
mod serving;
#[cfg(any(test, feature = "sim"))]
mod simulated;
mod snapshots;
mod spreading;
mod voting;

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use barrier::Barriers;
use catch_up::CatchUp;
use commit::Execution;
use health::Health;
use lost_record::Guard;
use peers::Peers;
use reporting::Reporting;
use round::Round;
use sealing::Sealing;
use snapshots::Snapshots;
use spreading::Spreading;

use crate::api::{Event, NodeError, Options};
use crate::archive::Saved;
use crate::batching::{Pool, Submissions};
use crate::chain::{Lineage, NextCommittee, Tree};
use crate::committee::{Committee, Timing};
use crate::crypto::{Claim, Scheme, Verifier};
use crate::io::{
    Clock, Held, Input, Message, NewViewMessage, Now, Outbox, Output, Proposal, RequestId, RunId,
};
use crate::parts::Notary;
use crate::primitives::{PublicKey, Signer, ValidatorIndex};
use crate::tally::{Clocks, NewViews, Proposals, Results, Votes};
use crate::types::{Certificates, Evidence, ExecutionResult, Signed};

/// Who a replica is.
pub(crate) struct Identity {
    pub signer: Arc<dyn Signer>,
    pub scheme: Scheme,
    pub options: Options,
    /// Whether its application can take and import snapshots.
    pub has_snapshots: bool,
    /// Differs from every earlier start's by far, so that no old answer passes for a fresh one.
    pub nonce: RequestId,
}

pub(crate) struct Replica {
    key: PublicKey,
    scheme: Scheme,
    options: Options,
    run: RunId,
    nonce: RequestId,
    clock: Clock,
    outbox: Outbox,
    notary: Notary,
    peers: Peers,
    lineage: Arc<Lineage>,
    /// A reason to stop that came up while a message was handled.
    failure: Option<NodeError>,

    // These start afresh in each epoch.
    committee: Committee,
    /// `None` for a follower.
    me: Option<ValidatorIndex>,
    timing: Timing,
    verifier: Verifier,
    highest: Certificates,
    round: Round,
    tree: Tree,
    proposals: Proposals,
    votes: Votes,
    newviews: NewViews,
    sent: Sent,
    evidence: BTreeMap<ValidatorIndex, Evidence>,
    next_committee: Option<Arc<NextCommittee>>,
    guard: Guard,
    pool: Pool,
    sealing: Sealing,
    spreading: Spreading,
    reporting: Reporting,
    clocks: Clocks,
    catch_up: CatchUp,

    intake: Submissions,
    results: Results,
    execution: Execution,
    barriers: Barriers,
    snapshots: Snapshots,
    health: Health,
}

/// The last signed messages that are safe on disk, kept to be sent again (P5).
#[derive(Default)]
struct Sent {
    proposal: Option<Proposal>,
    vote: Option<Signed>,
    newview: Option<NewViewMessage>,
}

impl Replica {
    /// Starts from what was `saved`, with an application that has reached `applied`.
    pub fn new(
        identity: Identity,
        saved: Saved,
        applied: ExecutionResult,
        now: Now,
    ) -> Result<Self, NodeError> {
        let Identity { signer, scheme, options, has_snapshots, nonce } = identity;
        let Saved {
            lineage,
            committee,
            voting,
            highest,
            tree,
            pool,
            evidence,
            next_committee,
            snapshots,
            oldest,
        } = saved;
        if options.retain.is_some() && !has_snapshots {
            return Err(NodeError::RetainWithoutSnapshots);
        }

        let (key, root) = (signer.public_key(), tree.root().clone());
        let (me, timing) = (committee.index_of(&key), options.timing(&committee.spec().timing));
        let mut replica = Self {
            key,
            scheme,
            options,
            run: nonce,
            nonce,
            clock: Clock::new(now),
            outbox: Outbox::new(committee.clone()),
            notary: Notary::new(committee.clone(), signer, voting, pool.own_end()),
            peers: Peers::new(&committee, me),
            failure: None,
            me,
            timing,
            verifier: Verifier::new(committee.clone(), scheme, Some(lineage.genesis(&committee))),
            lineage: Arc::new(lineage),
            round: Round::new(highest.entry(), now.elapsed, timing.view_timeout),
            highest,
            tree,
            proposals: Proposals::default(),
            votes: Votes::new(committee.clone()),
            newviews: NewViews::new(committee.clone()),
            sent: Sent::default(),
            evidence: evidence.into_iter().map(|one| (one.offender, one)).collect(),
            next_committee,
            guard: Guard::default(),
            pool,
            sealing: Sealing::default(),
            spreading: Spreading::default(),
            reporting: Reporting::default(),
            clocks: Clocks::new(committee.clone()),
            catch_up: CatchUp::default(),
            intake: Submissions::new(committee.clone()),
            results: Results::new(committee.clone(), me, root.result.height),
            execution: Execution::new(root.clone(), applied.height),
            barriers: Barriers::default(),
            snapshots: Snapshots::new(has_snapshots, snapshots, oldest),
            health: Health::new(now.elapsed),
            committee,
        };
        replica.results.reach(applied);
        replica.pool.own().for_each(|batch| replica.intake.adopt(batch));
        replica.follow_lineage();
        if let Some(me) = replica.signer() {
            replica.notary.restore(&replica.tree, &replica.highest, &mut replica.outbox)?;
            if let Some(own) = voting.proposed.and_then(|block| replica.tree.node(&block)) {
                replica.note_own_proposal(me, own.block.clone());
            }
        }
        replica.outbox.event(Event::Started { height: root.block.height });
        Ok(replica)
    }

    /// Takes note of `input`. An error is final: the node must stop.
    pub fn handle(&mut self, now: Now, input: Input) -> Result<(), NodeError> {
        self.clock.now = now;
        match input {
            Input::Message(from, epoch, message) => {
                if self.peers.listens_to(&from)
                    && let Err(offence) = self.on_message(from, epoch, message)
                {
                    self.blame(&from, offence);
                }
            }
            Input::Offence(from, offence) => self.blame(&from, offence),
            Input::Connected(peer) => self.on_connected(peer),
            Input::Disconnected(peer) => self.on_disconnected(peer),
            Input::Submit(ticket, transactions) => self.on_submit(ticket, transactions),
            Input::Barrier(ticket) => self.on_barrier(ticket),
            Input::Synced(sync) => {
                while let Some(held) = self.outbox.release(sync) {
                    self.on_durable(held);
                }
            }
            Input::Executed(executed) => self.on_executed(*executed)?,
            Input::TaskDone(done) => self.on_task_done(done),
        }
        self.failure.take().map_or(Ok(()), Err)
    }

    /// Does all that the inputs so far and the time allow. Call it after any number of inputs, and
    /// at [`next_wake`](Self::next_wake). An error is final.
    pub fn step(&mut self, now: Now) -> Result<Vec<Output>, NodeError> {
        self.clock.begin_step(now);
        self.transfer_snapshot();
        self.cross_epoch();
        self.adopt_orphans();
        self.follow_certificates()?;
        self.notice_end()?;
        if self.signer().is_some() {
            // Before the commit, or a node whose batches come late would never vote, nor resume (L3).
            self.vote()?;
        }
        self.commit()?;
        self.guard_record();
        if let Some(me) = self.signer() {
            self.lead(me)?;
            self.vote()?;
            self.seal_batches(me)?;
            self.watch_deadline()?;
        }
        self.keep_in_step();
        self.fetch();
        self.execute_stored();
        self.tick();
        self.report_urgent_news();
        self.pass_barriers();
        self.tend_snapshots();
        self.watch_health();
        Ok(self.outbox.drain())
    }

    /// When the next step is due if no input comes, on the monotonic clock.
    pub fn next_wake(&self) -> Duration {
        self.clock.next_wake()
    }

    /// Whether the epoch that its chain is in is, as far as it knows, the present one.
    fn is_open(&self) -> bool {
        self.lineage.origin().is_some() && self.lineage.latest().epoch() == self.committee.epoch()
    }

    /// Its index, if it is a member of the present epoch and its record lets it sign.
    fn signer(&self) -> Option<ValidatorIndex> {
        let record = self.notary.record();
        self.me.filter(|_| self.is_open() && !record.lost && record.epoch == self.committee.epoch())
    }

    /// Only here does anything that this validator signed leave it, or enter its own tallies.
    fn on_durable(&mut self, held: Held) {
        let everyone = self.peers.members();
        let me =
            || self.me.expect("only a member signs, and no epoch begins while anything is held");
        match held {
            Held::Proposal(proposal) => {
                self.outbox.send(everyone, Message::Proposal(proposal.clone()));
                self.sent.proposal = Some(proposal);
            }
            Held::Vote(vote) => {
                let me = me();
                // Ahead of the vote, so that the next leader has it by the time of the QC.
                self.report_news();
                // P1: sent only to the next leader, votes would die with it.
                self.outbox.send(everyone, Message::Vote(vote));
                self.sent.vote = Some(vote);
                self.verifier.remember(Claim::vote(me, &vote));
                self.count_vote(me, vote);
            }
            Held::NewView(newview) => {
                let (me, signed) = (me(), newview.signed);
                self.verifier.remember(Claim::newview(me, &signed));
                self.sent.newview = Some(newview);
                self.send_newview(everyone);
                self.count_promise(me, signed);
            }
            Held::Batch(batch) => self.on_own_batch(batch),
            Held::Commit(committed, batches) => self.on_committed(committed, batches),
            Held::Snapshot(manifest) => self.on_snapshot_installed(manifest),
        }
    }
}
