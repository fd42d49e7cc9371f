//! The endorsements that have been checked, of snapshots that this node holds or may yet come to.

use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::Offence;
use crate::chain::{Endorsement, SnapshotId};
use crate::crypto::Verifier;
use crate::parts::common::ChainInfo;

/// How many are kept that this node has no use for yet. A slow one gets to their heights later.
const SPARE: usize = 64;

#[derive(Default)]
pub(super) struct Endorsements(BTreeMap<SnapshotId, Arc<Endorsement>>);

impl Endorsements {
    pub fn get(&self, snapshot: SnapshotId) -> Option<&Arc<Endorsement>> {
        self.0.get(&snapshot)
    }

    /// Takes one that is known to hold.
    pub fn insert(&mut self, endorsement: Arc<Endorsement>) {
        self.0.insert(endorsement.snapshot, endorsement);
    }

    /// Takes a peer's, and tells whether it vouches for its snapshot.
    pub fn check(&mut self, new: &Arc<Endorsement>, chain: ChainInfo<'_>) -> Result<bool, Offence> {
        let Some(committee) = new.committee(chain.lineage) else { return Ok(false) };
        let known = self.get(new.snapshot);
        // One this old would be dropped at once, so a peer could have it checked again and again.
        if known.is_none() && self.0.range(new.snapshot..).nth(SPARE - 1).is_some() {
            return Ok(false);
        }
        if known.is_none_or(|known| known.epoch < new.epoch) {
            let mut verifier = Verifier::new(committee.clone(), chain.config.scheme, None);
            if !new.verify(committee, &mut verifier) {
                return Err(Offence::Certificate);
            }
            self.insert(new.clone());
        }
        Ok(true)
    }

    /// Drops the oldest of those that are not in use.
    pub fn trim(&mut self, is_in_use: impl Fn(&SnapshotId) -> bool) {
        let mut excess = self.0.keys().filter(|id| !is_in_use(id)).count().saturating_sub(SPARE);
        self.0.retain(|id, _| {
            let is_dropped = excess > 0 && !is_in_use(id);
            excess -= usize::from(is_dropped);
            !is_dropped
        });
    }
}
