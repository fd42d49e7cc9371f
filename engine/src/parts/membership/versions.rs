//! E6: the versions of a waiting committee that members confirmed before the median of the timeouts moved.
//!
//! The faulty can move that median while a handover is on its way, and its leader must not lose its turn.

use std::collections::{BTreeMap, VecDeque};

use crate::io::ChangeReport;
use crate::primitives::{Digest, PublicKey};

/// A member moves at most this many times in a view timeout, and a view lasts at most two.
pub(super) const MOVES_PER_TIMEOUT: u32 = 4;
const REMEMBERED: usize = 2 * MOVES_PER_TIMEOUT as usize;

#[derive(Default)]
pub(super) struct FormerVersions(BTreeMap<PublicKey, VecDeque<Digest>>);

impl FormerVersions {
    /// The report of `member` was `before`, and is now `after`.
    pub fn note(&mut self, member: PublicKey, before: &ChangeReport, after: &ChangeReport) {
        let has_moved =
            before.is_confirmed && before.id == after.id && before.timing != after.timing;
        if let Some(digest) = before.digest.filter(|_| has_moved) {
            let versions = self.0.entry(member).or_default();
            versions.truncate(REMEMBERED - 1);
            versions.push_front(digest);
        }
    }

    pub fn has(&self, member: &PublicKey, digest: Digest) -> bool {
        self.0.get(member).is_some_and(|versions| versions.contains(&digest))
    }
}
