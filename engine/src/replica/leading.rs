//! Proposing a block in one's own turn.

use std::sync::Arc;

use super::Replica;
use crate::api::NodeError;
use crate::chain::ChainState;
use crate::primitives::{ValidatorIndex, View};
use crate::tally::Stage;
use crate::types::{Block, BlockContent, Command, Signed};

impl Replica {
    pub(super) fn lead(&mut self, me: ValidatorIndex) -> Result<(), NodeError> {
        let view = self.round.view;
        let is_due = self.committee.leader(view) == me && view > self.notary.record().last_proposed;
        let parent = self.round.parent.filter(|_| is_due && !self.is_outvoted());
        let Some(parent) = parent.and_then(|parent| self.tree.state(&parent)).cloned() else {
            return Ok(());
        };

        let result = self.results.choose(&parent, self.snapshots.due);
        // E1. The result is one that this node reached, so it knows the committee that it names.
        let next = parent.due_end(&result).and(self.next_committee.as_ref());
        let end =
            next.map(|next_committee| Command::EndEpoch(Box::new(next_committee.spec.clone())));
        let payload = if parent.allows_payload(&self.committee, &result) {
            self.pool.choose(&parent.next_batches, parent.block.height.0)
        } else {
            Vec::new()
        };
        // P8.
        let idle_until = self.round.entered + self.timing.idle_interval;
        if self.round.idle && payload.is_empty() && end.is_none() && !self.clock.is_due(idle_until)
        {
            return Ok(());
        }

        let evidence =
            self.evidence.values().filter(|one| !parent.convicted.contains(one.offender));
        let block = Arc::new(Block::new(BlockContent {
            view,
            certificates: self.highest.clone(),
            past_end: parent.end.is_some(),
            commands: parent.due_commands(&self.committee).into_iter().chain(end).collect(),
            evidence: evidence.cloned().collect(),
            attendance: self.attendance(&parent, view),
            standings: parent.in_force.digest(),
            result,
            timestamp: self
                .clocks
                .acceptable_time(me, self.clock.now, self.timing.max_clock_drift)
                .max(parent.timestamp),
            payload,
        }));
        self.add_block(&block, Some(self.clock.elapsed())).expect("a leader follows the rules");
        self.notary.propose(&block, &self.highest, &mut self.outbox)?;
        self.note_own_proposal(me, block);
        Ok(())
    }

    /// Whether a block for an earlier view of this entry has too many votes for this leader's to get
    /// a QC (S2). That happens when a QC that skips its leader comes after a TC that did not. The
    /// leader then keeps its one proposal for the entry that follows.
    fn is_outvoted(&self) -> bool {
        let earlier = self
            .proposals
            .all()
            .filter(|seen| seen.stage == Stage::Settled && seen.block.view < self.round.view);
        earlier.filter(|seen| seen.block.entry() == self.round.entry).any(|seen| {
            self.committee
                .exceeds_third(self.committee.weight_of(self.votes.voters(&seen.block.reference())))
        })
    }

    /// L3: the latest vote of each suspended validator, if it has not counted yet.
    fn attendance(&mut self, parent: &ChainState, view: View) -> Vec<(ValidatorIndex, Signed)> {
        let suspended = self.committee.indexes().filter(|voter| parent.after.of(*voter).suspended);
        suspended
            .filter_map(|voter| {
                let vote = self.votes.latest_below(voter, view)?;
                let is_new = vote.block.view > parent.after.of(voter).credited;
                (is_new && !self.drop_if_false(voter, vote)).then_some((voter, vote))
            })
            .collect()
    }
}
