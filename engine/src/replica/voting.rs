//! Casting votes, and making QCs of everyone's.

use std::sync::Arc;
use std::time::Duration;

use super::Replica;
use crate::api::{NodeError, Offence, TimeoutReason};
use crate::crypto::Claim;
use crate::primitives::ValidatorIndex;
use crate::tally::Stage;
use crate::types::{Block, BlockRef, Evidence, EvidenceKind, Signed};

impl Replica {
    /// Votes for every valid proposal that the rules allow and nothing holds back. That includes
    /// one that is certified already: a suspended validator's late vote is its attendance (L3).
    pub(super) fn vote(&mut self) -> Result<(), NodeError> {
        let valid: Vec<_> = self.proposals.at(Stage::Valid).cloned().collect();
        for block in valid {
            // A vote that began at an older entry and reaches past the present one would rule out
            // the vote for the present leader (S2).
            let straddles = block.entry() < self.round.entry && self.round.entry < block.view;
            let is_live = self.tree.node(&block.reference()).is_some();
            if is_live && !straddles && self.notary.record().allows_vote(&block) {
                if self.obstacle(&block).is_some() {
                    continue;
                }
                self.store_batches(&block.payload);
                self.notary.vote(&block, &self.highest, &mut self.outbox)?;
            }
            self.proposals.set_stage(block.view, Stage::Settled);
        }
        Ok(())
    }

    /// What the vote for a block in the tree has to wait for.
    pub(super) fn obstacle(&mut self, block: &Block) -> Option<TimeoutReason> {
        let Some(parent) = self.tree.state(&block.parent()) else {
            return Some(TimeoutReason::MissingParent);
        };
        if !block.payload.iter().all(|batch| self.pool.holds(batch)) {
            return Some(TimeoutReason::MissingBatches);
        }
        if !self.results.accepts(parent, &block.result) {
            return Some(TimeoutReason::UnconfirmedResult);
        }
        // P9.
        let ahead = Duration::from_millis(block.timestamp.0.saturating_sub(self.clock.now.wall.0));
        let wait = ahead.saturating_sub(self.timing.max_clock_drift);
        if block.timestamp > parent.timestamp && !wait.is_zero() {
            self.clock.wake_at(self.clock.elapsed().saturating_add(wait));
            return Some(TimeoutReason::TimestampAhead);
        }
        None
    }

    pub(super) fn on_vote(&mut self, voter: ValidatorIndex, vote: Signed) -> Result<(), Offence> {
        self.note_view(voter, vote.block.view);
        if let Some(earlier) = self.votes.of(voter, vote.block.view) {
            if earlier == vote {
                return Ok(());
            }
            if !self.verifier.one(Claim::vote(voter, &vote)) {
                return Err(Offence::Signature);
            }
            if self.drop_if_false(voter, earlier) {
                self.count_vote(voter, vote);
            } else if earlier.block != vote.block {
                let (kind, signed) = (EvidenceKind::Votes, [earlier, vote]);
                self.convict(Evidence { offender: voter, kind, signed });
            }
            return Ok(());
        }
        self.count_vote(voter, vote);
        Ok(())
    }

    pub(super) fn count_vote(&mut self, voter: ValidatorIndex, vote: Signed) {
        self.votes.insert(voter, vote);
        if vote.block.view > self.highest.qc.view() && !self.try_qc(&vote.block) {
            for voter in self.votes.voters(&vote.block).iter() {
                if let Some(vote) = self.votes.of(voter, vote.block.view) {
                    self.drop_if_false(voter, vote);
                }
            }
            self.try_qc(&vote.block);
        }
    }

    /// Makes a QC if a quorum has voted. False if one of those votes is false.
    fn try_qc(&mut self, block: &BlockRef) -> bool {
        self.votes.quorum(block).is_none_or(|qc| self.learn_qc(&Arc::new(qc)).is_ok())
    }

    /// Checks a vote that was counted unchecked, and tells whether it had to go.
    pub(super) fn drop_if_false(&mut self, voter: ValidatorIndex, vote: Signed) -> bool {
        let is_false = !self.verifier.one(Claim::vote(voter, &vote));
        if is_false {
            self.votes.remove(voter, &vote.block);
            self.blame(&self.key_of(voter), Offence::Signature);
        }
        is_false
    }
}
