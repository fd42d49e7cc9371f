//! What consensus does with a message, and with a signature of its own that is safe on disk.

use std::sync::Arc;

use super::broadcaster::{certificates, help_if_behind};
use super::proposal_checks::Received;
use super::state::Consensus;
use super::tally::Stage;
use crate::api::Offence;
use crate::chain::CommitProof;
use crate::crypto::{Along, Claim};
use crate::io::{Message, NewViewMessage, Proposal, Report, RequestId};
use crate::parts::common::{Io, Note};
use crate::primitives::{Epoch, PublicKey, ValidatorIndex, View};
use crate::types::{Block, BlockRef, Certificates, Evidence, Qc, Signed};

/// Votes can overtake their proposal, so it gets this part of a view timeout to arrive.
const SEEK_DIVISOR: u32 = 16;

impl Consensus {
    /// Takes a message of this epoch while it is open. A follower may only ask, or pass proofs on.
    /// The check of a proposal takes other signatures `along`.
    pub fn on_message(
        &mut self,
        peer: PublicKey,
        message: Message,
        along: &mut Along,
        io: &mut Io,
    ) -> Result<(), Offence> {
        assert!(self.is_open, "a closed epoch takes only fetched blocks");
        if !self.budget.allows(&peer) {
            return Ok(());
        }
        let checks = |this: &mut Self| this.store.verifier().checks() - this.votes.quorum_checks();
        let (before, progress) = (checks(self), self.store.highest().progress());
        let verdict = self.take_message(peer, message, along, io);
        if self.store.highest().progress() == progress {
            let cost = checks(self) - before;
            self.budget.charge(peer, cost);
        }
        verdict
    }

    fn take_message(
        &mut self,
        peer: PublicKey,
        message: Message,
        along: &mut Along,
        io: &mut Io,
    ) -> Result<(), Offence> {
        self.watching_record(io, |this, io| {
            match (message, this.config.committee.index_of(&peer)) {
                (Message::Certificates { highest, ask }, _) => {
                    this.on_certificates(peer, &highest, ask, io)
                }
                (Message::Poll(id), _) => {
                    this.answer_poll(peer, id, io);
                    Ok(())
                }
                (Message::Proposal(proposal), Some(from)) => {
                    this.on_proposal(from, proposal, false, along, io)
                }
                (Message::Relayed(proposal), Some(_)) => this.on_proposal(
                    this.config.committee.leader(proposal.block.view),
                    proposal,
                    true,
                    along,
                    io,
                ),
                (Message::GetProposal(block), Some(_)) => {
                    this.relay(peer, block, io);
                    Ok(())
                }
                (Message::Wake(highest), _) => {
                    this.store.learn_if_useful(&highest)?;
                    this.note_wake(highest.entry());
                    Ok(())
                }
                (Message::Alive { is_resting }, Some(from)) => {
                    this.presence.on_beat(from, is_resting, io.now());
                    Ok(())
                }
                (Message::Goodbye, Some(from)) => {
                    this.presence.on_goodbye(from);
                    Ok(())
                }
                (Message::Vote(vote), Some(from)) => {
                    this.answer_vote(from, vote.block, io);
                    this.on_vote(from, vote, io)
                }
                (Message::NewView(newview), Some(from)) => this.on_newview(from, &newview, io),
                (Message::Evidence(evidence), _) => {
                    this.on_evidence(this.config.epoch(), &evidence, io)
                }
                (Message::YourVote(vote), Some(_)) => {
                    this.recovery.on_own_vote(vote, &mut this.notary, &mut this.store, io)
                }
                _ => Err(Offence::Malformed),
            }
        })
    }

    pub fn on_poll_answer(
        &mut self,
        from: ValidatorIndex,
        id: RequestId,
        (theirs, voted): (&Certificates, View),
        io: &mut Io,
    ) -> Result<(), Offence> {
        self.watching_record(io, |this, _| this.store.learn_if_useful(theirs))?;
        self.recovery.note_answer(from, id, voted);
        Ok(())
    }

    /// E7: evidence counts after its epoch has ended too.
    pub fn on_evidence(
        &mut self,
        epoch: Epoch,
        evidence: &Evidence,
        io: &mut Io,
    ) -> Result<(), Offence> {
        self.evidence.receive((epoch, evidence), self.store.verifier(), &mut io.outbox)
    }

    /// A report tells the view and the time of its sender.
    pub fn on_report(&mut self, from: ValidatorIndex, report: &Report, io: &Io) {
        self.pacemaker.note_view(from, report.entry.next());
        self.clocks.note(from, report.clock, io.clock.now);
    }

    /// Takes the QC that a request for blocks names.
    pub fn on_qc(&mut self, qc: &Arc<Qc>, io: &mut Io) -> Result<(), Offence> {
        self.watching_record(io, |this, _| this.store.learn_qc_if_useful(qc))
    }

    /// Takes a fetched run of blocks, and tells whether it joins on to what is here.
    pub fn on_blocks(
        &mut self,
        blocks: &[Arc<Block>],
        qc: &Arc<Qc>,
        io: &mut Io,
    ) -> Result<bool, Offence> {
        self.watching_record(io, |this, io| this.store.insert_run(blocks, qc, &mut io.outbox))
    }

    /// E2: the verified proof of the epoch's end closes it. Nothing more is signed in it.
    pub fn close(&mut self, proof: &CommitProof) {
        self.is_open = false;
        self.store.close(proof);
    }

    /// P5: a peer that connects is sent all that it may have missed.
    pub fn greet(&mut self, peer: PublicKey, io: &mut Io) {
        let member = self.config.committee.index_of(&peer).filter(|_| self.config.me.is_some());
        let Some(member) = member else {
            return io.outbox.send_to(vec![peer], certificates(self.store.highest(), true));
        };
        if let Some(vote) = self.votes.latest_below(member, View(u64::MAX), &mut self.store, io) {
            io.outbox.send(member, Message::YourVote(vote));
        }
        self.broadcaster.resend(member.into(), self.store.highest(), io);
    }

    /// S5: only through this call and the next two does a signature leave, or enter the tallies.
    pub fn on_own_proposal(&mut self, proposal: Proposal, io: &mut Io) {
        self.broadcaster.proposal(proposal, io);
    }

    /// P1: the vote goes to everyone, unless it has a [`gatherer`](Self::gatherer).
    pub fn on_own_vote(&mut self, vote: Signed, gatherer: Option<ValidatorIndex>, io: &mut Io) {
        let (me, to) = (self.own_index(), self.withhold(vote.block, gatherer));
        self.broadcaster.vote(vote, to, io);
        if gatherer.is_none() {
            self.presence.on_own_vote(io.now());
        }
        self.tempo.on_release(io.now());
        self.store.verifier().remember(Claim::vote(me, &vote));
        self.watching_record(io, |this, io| this.votes.count(me, vote, &mut this.store, io));
    }

    pub fn on_own_newview(&mut self, newview: NewViewMessage, io: &mut Io) {
        let (me, signed) = (self.own_index(), newview.signed);
        self.store.verifier().remember(Claim::newview(me, &signed));
        self.broadcaster.newview(newview, self.store.highest(), io);
        self.pacemaker.count(me, signed, &mut self.store);
    }

    fn own_index(&self) -> ValidatorIndex {
        self.config.me.expect("only a member signs, and no epoch begins while anything is held")
    }

    /// S6: any certificate may hold a signature of this validator's that its record does not know.
    fn watching_record<T>(
        &mut self,
        io: &mut Io,
        learn: impl FnOnce(&mut Self, &mut Io) -> T,
    ) -> T {
        let outcome = learn(self, io);
        self.recovery.check_certificates(&mut self.notary, &mut self.store, io);
        outcome
    }

    fn on_certificates(
        &mut self,
        peer: PublicKey,
        theirs: &Certificates,
        ask: bool,
        io: &mut Io,
    ) -> Result<(), Offence> {
        self.store.learn_if_useful(theirs)?;
        if ask {
            help_if_behind(peer, theirs, self.store.highest(), io);
        }
        Ok(())
    }

    /// A validator that has lost its record has lost its certificates too, and cannot vouch.
    fn answer_poll(&self, peer: PublicKey, id: RequestId, io: &mut Io) {
        if self.signer().is_some() {
            let (highest, voted) = (self.store.highest().clone(), self.notary.record().last_voted);
            io.outbox.send_to(vec![peer], Message::PollAnswer(id, highest, voted));
        }
    }

    fn on_proposal(
        &mut self,
        leader: ValidatorIndex,
        proposal: Proposal,
        is_relayed: bool,
        along: &mut Along,
        io: &mut Io,
    ) -> Result<(), Offence> {
        let (view, entry) = (proposal.block.view, proposal.block.entry());
        match self.receive(leader, proposal, is_relayed, along)? {
            Received::Stale | Received::Early => {}
            Received::Second(evidence) => self.report_equivocation(*evidence, io),
            Received::First(verdict) => {
                self.pacemaker.note_view(leader, view);
                io.note(Note::Proposal { leader, entry });
                verdict?;
            }
        }
        Ok(())
    }

    /// Answers with the leader's own signature, at the cost of a QC's checks to the asker's budget.
    fn relay(&mut self, peer: PublicKey, block: BlockRef, io: &mut Io) {
        let ordinary =
            self.proposals.get(block.view).filter(|one| !matches!(one.stage, Stage::Invalid(_)));
        let ordinary = ordinary.map(|one| (&one.block, one.signature, false));
        let early = self.early.get(block.view).map(|one| (&one.block, one.signature, true));
        for (held, signature, is_early) in ordinary.into_iter().chain(early) {
            if let Some(signature) = signature.filter(|_| held.reference() == block) {
                self.budget.charge(peer, self.config.committee.size() as u64);
                let proposal = Proposal { block: held.clone(), signature, is_early };
                return io.outbox.send_to(vec![peer], Message::Relayed(proposal));
            }
        }
    }

    /// Whether this validator could still vote for `block`, were it here.
    pub(super) fn lacks_proposal(&self, block: &BlockRef) -> bool {
        let is_early =
            self.early.get(block.view).is_some_and(|one| one.block.reference() == *block);
        block.view > self.store.highest().entry().max(self.notary.record().last_voted)
            && self.signer().is_some()
            && self.proposals.get(block.view).is_none()
            && !is_early
    }

    /// P8: a peer waits for a block from `entry`.
    fn note_wake(&mut self, entry: View) {
        if entry == self.store.highest().entry() && self.config.me.is_some() {
            self.wake_asked = Some(entry);
        }
    }

    fn on_vote(&mut self, voter: ValidatorIndex, vote: Signed, io: &mut Io) -> Result<(), Offence> {
        self.pacemaker.note_view(voter, vote.block.view);
        self.presence.on_vote(voter, vote.block.view, io.now());
        if let Some(evidence) = self.votes.on_vote(voter, vote, &mut self.store, io)? {
            self.report_equivocation(evidence, io);
        }
        let (committee, block) = (&self.config.committee, vote.block);
        if self.sought.is_none_or(|(sought, _)| sought.view < block.view)
            && self.lacks_proposal(&block)
            && committee.exceeds_third(committee.weight_of(self.votes.voters(&block)))
        {
            let due = io.now() + self.config.timing.view_timeout / SEEK_DIVISOR;
            self.sought = Some((block, Some(due)));
        }
        Ok(())
    }

    fn on_newview(
        &mut self,
        from: ValidatorIndex,
        newview: &NewViewMessage,
        io: &mut Io,
    ) -> Result<(), Offence> {
        if newview.signed.qc_view != newview.highest.qc.view() {
            return Err(Offence::Certificate);
        }
        self.pacemaker.note_view(from, newview.signed.view);
        if let Some(vote) = newview.last_vote {
            self.on_vote(from, vote, io)?;
        }
        self.on_certificates(self.config.key_of(from), &newview.highest, true, io)?;
        self.note_wake(newview.highest.entry());
        self.pacemaker.on_newview(from, newview, &mut self.store)
    }

    /// Keeps evidence that this replica found, and shows it to the others, who may lead sooner.
    fn report_equivocation(&mut self, evidence: Evidence, io: &mut Io) {
        if self.evidence.keep(&evidence, self.store.verifier(), &mut io.outbox) {
            io.outbox.send(self.config.others, Message::Evidence(Box::new(evidence)));
        }
    }
}
