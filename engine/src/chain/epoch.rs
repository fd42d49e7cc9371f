//! The end of an epoch and the start of the next (E1 to E3).

use std::cmp::Reverse;
use std::sync::Arc;

use super::dispute::Dispute;
use super::standings::{Standing, Standings};
use super::state::ChainState;
use crate::committee::Committee;
use crate::primitives::{Digest, Height, Members, Timestamp, View, Weight};
use crate::types::{BlockRef, ExecutionResult, Position};

impl ChainState {
    /// The state before the first block of the first epoch.
    pub fn genesis(committee: &Committee) -> Self {
        Self::at_start(committee, None, Standings::new(committee))
    }

    /// The genesis of `committee`'s epoch. After the first it derives from the block that ended
    /// the last, and not from a proof of that, since replicas hold different proofs (E2).
    pub fn genesis_block(committee: &Committee, end: Option<BlockRef>) -> BlockRef {
        let id = Digest::of("rota genesis", &end.map_or(committee.id(), |end| end.id));
        BlockRef { height: end.map_or(Height(0), |end| end.height), view: View(0), id }
    }

    /// The state in which `next` begins, given that this block ended the epoch of `committee`.
    pub fn next_genesis(&self, committee: &Committee, next: &Committee) -> Self {
        let start = Self::at_start(next, Some(self.block), self.carried_standings(committee, next));
        Self { timestamp: self.timestamp, result: self.result, ..start }
    }

    /// The hash of the committee that a child with `result` must hand over to.
    ///
    /// E1: the first block whose result names the next committee ends the epoch.
    pub fn due_end(&self, result: &ExecutionResult) -> Option<Digest> {
        // An epoch's first blocks carry the last epoch's results, and with them the committee that it named.
        result.next_committee.filter(|_| self.end.is_none() && result.height > self.start)
    }

    fn at_start(committee: &Committee, end: Option<BlockRef>, standings: Standings) -> Self {
        let (block, standings) = (Self::genesis_block(committee, end), Arc::new(standings));
        Self {
            block,
            anchor: block,
            start: block.height,
            end: None,
            timestamp: Timestamp(0),
            result: ExecutionResult::default(),
            after: standings.clone(),
            in_force: standings,
            next_batches: vec![Position::default(); committee.size()],
            named: Members::default(),
            dispute: Dispute::default(),
            busy: false,
            convicted: Members::default(),
            timeouts: Vec::new(),
        }
    }

    /// E3: those who stay keep their rows, under a new key too. Suspensions stay by highest debt, then by
    /// index, while they fit under a third of the weight, and the rest resume.
    fn carried_standings(&self, committee: &Committee, next: &Committee) -> Standings {
        let row = |index| match committee.index_before(next, &next.validator(index).key) {
            Some(before) => Standing { credited: View(0), ..*self.after.of(before) },
            None => Standing::default(),
        };
        let mut standings = Standings(next.indexes().map(row).collect());
        let mut suspended: Vec<_> =
            next.indexes().filter(|one| standings.of(*one).suspended).collect();
        suspended.sort_by_key(|one| (Reverse(standings.of(*one).debt), *one));
        let mut weight = Weight(0);
        for validator in suspended {
            if next.spec().suspension.enabled
                && next.is_under_third(weight + next.weight(validator))
            {
                weight += next.weight(validator);
            } else {
                standings.0[validator.get()].resume();
            }
        }
        standings
    }
}
