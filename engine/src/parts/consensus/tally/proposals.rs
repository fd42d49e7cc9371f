//! The first proposal seen for each view that is not committed yet.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::chain::InvalidBlock;
use crate::primitives::{Signature, ValidatorIndex, View};
use crate::types::Block;

const PROPOSALS_PER_LEADER: usize = 8;

/// How far a proposal has come.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Its parent is not here.
    Orphan,
    /// It is in the tree, and may yet get this replica's vote.
    Valid,
    /// It is in the tree, and the replica has voted for it or never can.
    Settled,
    Invalid(InvalidBlock),
}

pub(crate) struct Seen {
    pub leader: ValidatorIndex,
    pub block: Arc<Block>,
    /// `None` for one's own, whose signature must wait for a sync, and for an early proposal.
    pub signature: Option<Signature>,
    pub stage: Stage,
}

impl Seen {
    fn is_unproven(&self) -> bool {
        matches!(self.stage, Stage::Orphan | Stage::Invalid(_))
    }
}

#[derive(Default)]
pub(crate) struct Proposals(BTreeMap<View, Seen>);

impl Proposals {
    pub fn get(&self, view: View) -> Option<&Seen> {
        self.0.get(&view)
    }

    pub fn all(&self) -> impl DoubleEndedIterator<Item = &Seen> {
        self.0.values()
    }

    /// The blocks at `stage`, lowest view first.
    pub fn at(&self, stage: Stage) -> impl DoubleEndedIterator<Item = &Arc<Block>> {
        self.all().filter(move |seen| seen.stage == stage).map(|seen| &seen.block)
    }

    /// The proposal that a replica at `entry` and in `view` waits on. A faulty validator can sign one
    /// for any of its own views, so of the others only those count that are not known to be invalid.
    pub fn of_round(&self, entry: View, view: View) -> Option<&Seen> {
        let is_invalid = |seen: &Seen| matches!(seen.stage, Stage::Invalid(_));
        let expected =
            self.get(view).filter(|seen| seen.block.entry() == entry || is_invalid(seen));
        expected
            .or_else(|| self.all().find(|seen| seen.block.entry() == entry && !is_invalid(seen)))
    }

    pub fn insert_own(&mut self, me: ValidatorIndex, block: Arc<Block>) {
        self.insert(Seen { leader: me, block, signature: None, stage: Stage::Valid });
    }

    /// Adds the first ordinary proposal for a view, or an early one if there is none. The same block
    /// keeps its stage. Valid ones are one for each view that the chain has reached, and stay.
    pub fn insert(&mut self, mut seen: Seen) {
        let (leader, block) = (seen.leader, seen.block.reference());
        if let Some(known) = self.get(block.view).filter(|known| known.block.reference() == block) {
            (seen.block, seen.stage) = (known.block.clone(), known.stage);
        }
        self.0.insert(block.view, seen);
        make_room(&mut self.0, |seen| seen.leader == leader && seen.is_unproven());
    }

    /// Those that are not in the tree.
    #[cfg(any(test, feature = "sim"))]
    pub fn unproven(&self) -> impl Iterator<Item = &Seen> {
        self.all().filter(|seen| seen.is_unproven())
    }

    pub fn set_stage(&mut self, view: View, stage: Stage) {
        if let Some(seen) = self.0.get_mut(&view) {
            seen.stage = stage;
        }
    }

    pub fn forget_up_to(&mut self, view: View) {
        self.0.extract_if(..=view, |_, _| true).for_each(drop);
    }
}

/// Drops the lowest of one leader's proposals, if too many of them `count`.
pub(super) fn make_room<T>(all: &mut BTreeMap<View, T>, counts: impl Fn(&T) -> bool) {
    let mut views = all.iter().filter(|(_, one)| counts(one)).map(|(view, _)| *view);
    if let Some(lowest) = views.next().filter(|_| views.count() >= PROPOSALS_PER_LEADER) {
        all.remove(&lowest);
    }
}
