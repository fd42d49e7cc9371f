//! Each validator's latest votes.

use std::collections::BTreeMap;

use crate::committee::Committee;
use crate::primitives::{Members, ValidatorIndex, View, Weight};
use crate::types::{BlockRef, Qc, Signed};

/// Votes may come before their block (P1), or several views early to a replica that lags.
const VOTES_PER_VALIDATOR: usize = 8;

/// Signatures here are not checked yet. A vote comes only over its voter's own link, so a false
/// one takes nobody else's place, and those that make a QC can be checked together.
pub(crate) struct Votes {
    committee: Committee,
    /// By view, one for each.
    latest: Vec<Vec<Signed>>,
    voters: BTreeMap<BlockRef, (Members, Weight)>,
}

impl Votes {
    pub fn new(committee: Committee) -> Self {
        Self { latest: vec![Vec::new(); committee.size()], voters: BTreeMap::new(), committee }
    }

    pub fn of(&self, voter: ValidatorIndex, view: View) -> Option<Signed> {
        self.latest[voter.get()].iter().rfind(|vote| vote.block.view == view).copied()
    }

    pub fn latest_below(&self, voter: ValidatorIndex, view: View) -> Option<Signed> {
        self.latest[voter.get()].iter().rfind(|vote| vote.block.view < view).copied()
    }

    pub fn voters(&self, block: &BlockRef) -> Members {
        self.voters.get(block).map(|(voters, _)| *voters).unwrap_or_default()
    }

    /// Adds `voter`'s first vote for a view. Its lowest makes room.
    pub fn insert(&mut self, voter: ValidatorIndex, vote: Signed) {
        let latest = &mut self.latest[voter.get()];
        latest.insert(latest.partition_point(|kept| kept.block.view < vote.block.view), vote);
        let (voters, weight) = self.voters.entry(vote.block).or_default();
        voters.insert(voter);
        *weight += self.committee.weight(voter);
        if latest.len() > VOTES_PER_VALIDATOR {
            let lowest = latest[0].block;
            self.remove(voter, &lowest);
        }
    }

    /// Drops a vote that is here.
    pub fn remove(&mut self, voter: ValidatorIndex, block: &BlockRef) {
        self.latest[voter.get()].retain(|vote| vote.block != *block);
        if let Some((voters, weight)) = self.voters.get_mut(block) {
            voters.remove(voter);
            *weight -= self.committee.weight(voter);
            if voters.is_empty() {
                self.voters.remove(block);
            }
        }
    }

    #[cfg(any(test, feature = "sim"))]
    pub fn size(&self) -> usize {
        self.voters.len() + self.latest.iter().map(Vec::len).sum::<usize>()
    }

    /// A QC that has yet to be verified, if a quorum voted for `block`.
    pub fn quorum(&self, block: &BlockRef) -> Option<Qc> {
        let &(signers, weight) = self.voters.get(block)?;
        (weight >= self.committee.quorum()).then(|| {
            let votes = signers.iter().filter_map(|voter| self.of(voter, block.view));
            Qc { block: *block, signers, signatures: votes.map(|vote| vote.signature).collect() }
        })
    }
}
