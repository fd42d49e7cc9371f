//! When a validator proposes, votes and times out.

use std::sync::Arc;
use std::time::Duration;

use super::state::Consensus;
use super::tally::Stage;
use crate::api::{Event, NodeError, TimeoutReason};
use crate::chain::ChainState;
use crate::committee::CommitteeSpec;
use crate::parts::common::{Io, Note, RoundInfo};
use crate::primitives::{Members, Timestamp};
use crate::types::{BatchRef, Block, BlockContent, BlockFormat, Command, ExecutionResult};

/// What the mempool and execution put into a block.
pub(crate) struct Offered {
    pub payload: Vec<BatchRef>,
    pub result: ExecutionResult,
    /// The committee that the block must hand over to.
    pub next_committee: Option<CommitteeSpec>,
}

/// Tells what the other parts still lack for a vote on a block, given the state after its parent.
pub(crate) trait Readiness: Fn(&ChainState, &Block) -> Option<TimeoutReason> {}

impl<F: Fn(&ChainState, &Block) -> Option<TimeoutReason>> Readiness for F {}

impl Consensus {
    /// X6: while blocks have outrun execution the round is held, and no timer runs.
    pub fn pace(&mut self, is_outrun: bool, io: &mut Io) {
        self.pacemaker.pace(is_outrun, io);
    }

    pub fn is_held(&self) -> bool {
        self.pacemaker.is_held()
    }

    /// The state to build on, if it is this validator's turn and it has yet to propose.
    pub fn turn(&self) -> Option<Arc<ChainState>> {
        let view = self.pacemaker.round().view;
        let is_due = self.signer() == Some(self.config.committee.leader(view))
            && view > self.notary.record().last_proposed;
        self.parent().filter(|_| is_due && !self.is_outvoted()).cloned()
    }

    /// Proposes a child of the state that [`turn`](Self::turn) gave.
    ///
    /// P8: with nothing to order or to commit, it waits up to `idle_interval` first.
    pub fn propose(
        &mut self,
        parent: &ChainState,
        offered: Offered,
        io: &mut Io,
    ) -> Result<(), NodeError> {
        let Offered { payload, result, next_committee } = offered;
        let RoundInfo { view, proposal_due, .. } = self.pacemaker.round();
        let me = self.signer().expect("it is this validator's turn");
        if payload.is_empty() && next_committee.is_none() && !io.clock.is_due(proposal_due) {
            return Ok(());
        }
        let end = next_committee.map(|spec| Command::EndEpoch(Box::new(spec)));
        let drift = self.config.timing.max_clock_drift;
        let mut evidence = self.evidence.lacking(parent.convicted);
        evidence.extend(self.evidence.late(&parent.block, self.store.tree()));
        let block = Arc::new(Block::new(BlockContent {
            format: BlockFormat::Two,
            view,
            certificates: self.store.highest().clone(),
            past_end: parent.end.is_some(),
            commands: parent.due_commands(&self.config.committee).into_iter().chain(end).collect(),
            evidence,
            attendance: self.votes.attendance(parent, view, &mut self.store, io),
            standings: parent.in_force.digest(),
            result,
            timestamp: self.clocks.acceptable_time(me, io.clock.now, drift).max(parent.timestamp),
            payload,
        }));
        self.store
            .insert(&block, Some(io.now()), &mut io.outbox)
            .expect("a leader follows the rules");
        self.notary.propose(&block, self.store.highest(), &mut io.outbox)?;
        self.proposals.insert_own(me, block);
        Ok(())
    }

    /// Whether a block for an earlier view of this entry has too many votes for this leader's to get
    /// a QC (S2). That happens when a QC that skips its leader comes after a TC that did not. The
    /// leader then keeps its one proposal for the entry that follows.
    fn is_outvoted(&self) -> bool {
        let (committee, round) = (&self.config.committee, self.pacemaker.round());
        let rivals = self.proposals.at(Stage::Settled);
        rivals.filter(|block| block.view < round.view && block.entry() == round.entry).any(
            |block| {
                committee.exceeds_third(committee.weight_of(self.votes.voters(&block.reference())))
            },
        )
    }

    /// The valid proposals that have had no vote yet, lowest first. That includes one that is
    /// certified already: a suspended validator's late vote is its attendance (L3).
    pub fn candidates(&self) -> Vec<Arc<Block>> {
        self.signer()
            .filter(|_| !self.is_adrift())
            .map(|_| self.proposals.at(Stage::Valid).cloned().collect())
            .unwrap_or_default()
    }

    /// Whether the rules allow a vote for a candidate, and nothing holds it back. One that they rule
    /// out is a candidate no more.
    pub fn may_vote(&mut self, block: &Block, readiness: impl Readiness, io: &mut Io) -> bool {
        // A vote that began at an older entry and reaches past the present one would rule out
        // the vote for the present leader (S2).
        let entry = self.pacemaker.round().entry;
        let straddles = block.entry() < entry && entry < block.view;
        let is_live = self.store.tree().node(&block.reference()).is_some();
        if is_live && !straddles && self.notary.record().allows_vote(block) {
            return self.obstacle(block, readiness, io).is_none();
        }
        self.proposals.set_stage(block.view, Stage::Settled);
        false
    }

    /// Votes for a block that [`may_vote`](Self::may_vote) has passed, once its batches are written.
    pub fn vote(&mut self, block: &Block, io: &mut Io) -> Result<(), NodeError> {
        self.proposals.set_stage(block.view, Stage::Settled);
        self.notary.vote(block, self.store.highest(), &mut io.outbox)
    }

    /// What the vote for a block in the tree has to wait for.
    fn obstacle(
        &self,
        block: &Block,
        readiness: impl Readiness,
        io: &mut Io,
    ) -> Option<TimeoutReason> {
        let Some(parent) = self.store.tree().state(&block.parent()) else {
            return Some(TimeoutReason::MissingParent);
        };
        readiness(parent, block).or_else(|| self.wrong_time(parent, block, io))
    }

    /// P9: a timestamp after the parent's may be at most `max_clock_drift` ahead. With payload it may
    /// be that and a round's two timeouts behind, so that no transaction is dated far back.
    fn wrong_time(&self, parent: &ChainState, block: &Block, io: &mut Io) -> Option<TimeoutReason> {
        let (now, drift) = (io.clock.now, self.config.timing.max_clock_drift);
        let median = || self.clocks.median(self.config.me?, now);
        let gap =
            |from: Timestamp, to: Timestamp| Duration::from_millis(to.0.saturating_sub(from.0));
        if block.timestamp > parent.timestamp && gap(now.wall, block.timestamp) > drift {
            let clock = now.wall.max(median().unwrap_or(now.wall));
            let wait = gap(clock, block.timestamp).saturating_sub(drift);
            if !wait.is_zero() {
                io.wake_in(wait);
                return Some(TimeoutReason::TimestampAhead);
            }
        }
        let oldest = drift.saturating_add(self.pacemaker.round().timeout * 2);
        let is_old = |clock| gap(block.timestamp, clock) > oldest;
        (!block.payload.is_empty() && is_old(now.wall) && median().is_some_and(is_old))
            .then_some(TimeoutReason::TimestampBehind)
    }

    /// Signs a NEWVIEW if the pacemaker says that one is due.
    pub fn watch_deadline(
        &mut self,
        readiness: impl Readiness,
        io: &mut Io,
    ) -> Result<(), NodeError> {
        if self.is_adrift() {
            return Ok(());
        }
        let entry = self.pacemaker.round().entry;
        let has_proposal = self.proposal_of_round().is_some_and(|seen| seen.block.entry() == entry);
        let Some(view) = self.pacemaker.due_timeout(self.notary.record(), has_proposal, io) else {
            return Ok(());
        };
        if view > self.notary.record().last_newview {
            let (leader, reason) =
                (self.config.committee.leader(view), self.timeout_reason(readiness, io));
            io.outbox.event(Event::ViewTimedOut { view, leader, reason });
            io.note(Note::TimedOut);
        }
        self.notary.newview(view, self.store.highest(), &mut io.outbox)
    }

    fn timeout_reason(&self, readiness: impl Readiness, io: &mut Io) -> TimeoutReason {
        let Some(seen) = self.proposal_of_round() else {
            return self
                .pacemaker
                .parent()
                .map_or(TimeoutReason::MissingParent, |_| TimeoutReason::NoProposal);
        };
        let obstacle = match seen.stage {
            Stage::Orphan => Some(TimeoutReason::MissingParent),
            Stage::Invalid(rule) => Some(TimeoutReason::InvalidProposal(rule)),
            Stage::Valid => self.obstacle(&seen.block, readiness, io),
            Stage::Settled => None,
        };
        let everyone: Members = self.config.committee.indexes().collect();
        let silent = everyone.without(self.votes.voters(&seen.block.reference()));
        obstacle.unwrap_or(TimeoutReason::TooFewVotes(silent))
    }
}
