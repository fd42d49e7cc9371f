//! Checks each commit against everyone else's.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::verdict::{Property, Verdict, require};
use crate::chain::{BlockSummary, Commit, Committed};
use crate::primitives::{Epoch, Height, Members, ValidatorIndex};
use crate::sim::forge::Forge;
use crate::types::BlockRef;

#[derive(Default)]
pub(in crate::sim) struct ChainMonitor {
    pub summaries: Vec<BlockSummary>,
    commits: Vec<Arc<Commit>>,
    /// The honest votes for the blocks that are above the last commit.
    voters: BTreeMap<(Epoch, BlockRef), Members>,
}

impl ChainMonitor {
    pub fn note_vote(&mut self, epoch: Epoch, voter: ValidatorIndex, block: BlockRef) {
        self.voters.entry((epoch, block)).or_default().insert(voter);
    }

    /// Whether a direct block whose parent is at `height` or above has a quorum of votes, with those
    /// of the `faulty`. They are counted only now, since a validator may have turned after a vote.
    fn is_provable(&self, forge: &Forge, faulty: Members, height: Height) -> bool {
        let mut own = self.voters.iter().filter(|((epoch, _), _)| *epoch == forge.epoch);
        own.any(|((_, block), voters)| {
            let is_certified =
                forge.committee.is_quorum(voters.iter().chain(faulty.iter()).collect());
            let direct = forge.block(block).filter(|block| block.certificates.tc.is_none());
            direct.filter(|_| is_certified).is_some_and(|block| {
                // Descendants of an epoch's last block take heights that the next epoch will use again.
                let end = forge.state(&block.parent()).and_then(|parent| parent.end);
                end.unwrap_or(block.parent()).height >= height
            })
        })
    }

    /// Gives the block if this is the first commit at its height.
    pub fn note_commit(
        &mut self,
        forge: &Forge,
        faulty: Members,
        commit: &Arc<Commit>,
    ) -> Result<Option<Committed>, (Property, String)> {
        let block = commit.state.block;
        if let Some(first) = self.commits.get(block.height.0 as usize - 1) {
            let same = first.state == commit.state && first.dummies == commit.dummies;
            require(same, Property::Agreement, || format!("{first:?} differs from {commit:?}"))?;
            return Ok(None);
        }
        let ended =
            self.commits.last().filter(|last| last.state.end.is_some()).map(|last| last.epoch);
        require(ended != Some(commit.epoch), Property::CommitRule, || {
            format!("{block:?} is past the end of its epoch")
        })?;
        require(self.is_provable(forge, faulty, block.height), Property::CommitRule, || {
            format!("{block:?} is committed with no certified direct child above it")
        })?;
        check_cap(forge, commit)?;
        self.voters.retain(|(_, voted), _| voted.height > block.height);
        let block = forge.block(&block).expect("a block is written before its commit").clone();
        let committed = Committed { commit: commit.clone(), block };
        self.summaries.push(committed.summary(&forge.committee));
        self.commits.push(commit.clone());
        Ok(Some(committed))
    }

    pub fn last(&self) -> Option<&Commit> {
        self.commits.last().map(Arc::as_ref)
    }
}

fn check_cap(forge: &Forge, commit: &Commit) -> Verdict {
    let rows = forge.committee.spec().validators.iter().zip(&commit.state.after.0);
    let suspended = rows.filter(|(_, row)| row.suspended).map(|(one, _)| u128::from(one.weight.0));
    let (suspended, total) = (suspended.sum::<u128>(), forge.committee.total_weight().0);
    require(suspended * 3 < total.into(), Property::SuspensionCap, || {
        format!("weight {suspended} of {total} is suspended after {:?}", commit.state.block)
    })
}
