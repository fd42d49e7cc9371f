//! When a validator votes.

use std::sync::Arc;
use std::time::Duration;

use super::state::Consensus;
use super::tally::Stage;
use crate::api::{NodeError, TimeoutReason};
use crate::chain::ChainState;
use crate::parts::common::Io;
use crate::primitives::Timestamp;
use crate::types::Block;

/// Tells what the other parts still lack for a vote on a block, given the state after its parent.
pub(crate) trait Readiness: Fn(&ChainState, &Block) -> Option<TimeoutReason> {}

impl<F: Fn(&ChainState, &Block) -> Option<TimeoutReason>> Readiness for F {}

impl Consensus {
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
        self.tempo.on_vote(io.now());
        self.reserve_turn(&block.reference(), io);
        self.notary.vote(block, self.store.highest(), &mut io.outbox)
    }

    /// What the vote for a block in the tree has to wait for.
    pub(super) fn obstacle(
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
}
