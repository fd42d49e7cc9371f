//! R6: what a start makes of a last commit, certificates or batches of its own that cannot be read.

use std::sync::Arc;

use super::key::Key;
use super::records::Archive;
use super::saved::{HIGHEST, LOWEST};
use crate::api::Store;
use crate::chain::{Checkpoint, Commit, Lineage, Manifest, Tree};
use crate::primitives::Height;
use crate::safety::VotingRecord;
use crate::types::Certificates;

/// How many damaged commits in a row a start works out again.
const LONGEST_RUN: u64 = 64;

impl<S: Store> Archive<S> {
    /// The last commit, as it follows from other records. Writes nothing.
    pub fn derive_last_commit(&self, lineage: &Lineage) -> Option<Arc<Commit>> {
        let last = self.last_height().ok().filter(|last| *last > Height(0))?;
        if let Ok(Some(manifest)) = self.get::<Arc<Manifest>>(Key::Snapshot(last)) {
            return Some(manifest.contents.commit.clone());
        }
        // A block below the oldest may never have been here, while a rival of it was.
        let lowest = last.0.saturating_sub(LONGEST_RUN).max(self.oldest().0.saturating_sub(1));
        let intact = |height| match height {
            0 => Some(None),
            _ => self.commit(Height(height)).ok().map(Some),
        };
        let (base, mut commit) =
            (lowest..last.0).rev().find_map(|height| Some((height, intact(height)?)))?;
        for _ in base..last.0 {
            commit =
                Some(self.next_commit(self.checkpoint(lineage, commit.as_deref()).ok()?, lineage)?);
        }
        commit
    }

    /// The commit after `before`, which is known to have one. Its block is the one that the stored
    /// certificates decide, or the only one at that height.
    fn next_commit(&self, before: Checkpoint, lineage: &Lineage) -> Option<Arc<Commit>> {
        let Checkpoint { committee, root, qc } = before;
        let (epoch, height) = (committee.epoch(), root.block.height.next());
        let mut tree = self.load_tree(&committee, root, &mut Certificates { qc, tc: None }).ok()?;
        if let Ok(Some(stored)) = self.get::<Certificates>(Key::Certificates(epoch)) {
            tree.certify(&stored.qc);
        }
        if let Some(end) = lineage.last_block(epoch) {
            tree.close(end);
        }
        let rivals =
            self.keys([LOWEST, HIGHEST].map(|id| Key::Block(epoch, height, id)), 2).ok()?;
        let only = tree.nodes().next().filter(|_| rivals.len() == 1);
        let node = tree.decided().next().or(only)?;
        let (state, dummies) = (node.state.clone(), node.dummies.clone());
        Some(Arc::new(Commit { epoch, qc: node.qc.clone()?, state, dummies }))
    }
}

/// The stored certificates are gone, so `highest` is what the blocks show. The record counts as lost
/// unless that has the QC which S3 needs, and every entry from which it has signed: the polls of S6
/// rest on those.
pub(super) fn without_certificates(
    voting: &mut VotingRecord,
    highest: &mut Certificates,
    tree: &Tree,
) {
    let tcs = tree.nodes().filter_map(|node| node.block.certificates.tc.as_ref());
    tcs.for_each(|tc| highest.raise_tc(tc));
    let open = highest.entry().next();
    let has_vote = voting.last_voted <= open
        || voting.voted_for.is_some_and(|block| tree.node(&block).is_some());
    if !has_vote || voting.last_newview > open || voting.locked > highest.qc.view() {
        // A lost record has no QC to keep. It takes a higher one when it is made whole.
        (voting.lost, voting.locked) = (true, voting.locked.min(highest.qc.view()));
    }
}

/// A batch of its own in `incarnation` is gone. Its position must not be signed again, and nobody may
/// have a copy to fill the gap, so the next incarnation begins.
pub(super) fn without_own_batch(
    voting: &mut VotingRecord,
    incarnation: u64,
    highest: &Certificates,
) {
    if incarnation >= voting.incarnation {
        voting.incarnation = incarnation.saturating_add(1);
        // S6 finds an unused incarnation by the views, so none may run ahead of those.
        voting.lost |= incarnation > highest.entry().0;
    }
}
