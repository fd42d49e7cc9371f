//! Which snapshots the peers hold.

use std::collections::{BTreeMap, BTreeSet};

use crate::api::Offence;
use crate::chain::{KEPT_SNAPSHOTS, Lineage, SnapshotId};
use crate::primitives::{Height, PublicKey};

#[derive(Default)]
pub(super) struct Offers(BTreeMap<PublicKey, Vec<SnapshotId>>);

impl Offers {
    pub fn insert(&mut self, peer: PublicKey, offers: Vec<SnapshotId>) -> Result<(), Offence> {
        if offers.len() > KEPT_SNAPSHOTS {
            return Err(Offence::Malformed);
        }
        self.0.insert(peer, offers);
        Ok(())
    }

    pub fn forget(&mut self, peer: &PublicKey) {
        self.0.remove(peer);
    }

    pub fn is_offered_by(&self, peer: &PublicKey, snapshot: &SnapshotId) -> bool {
        self.0.get(peer).is_some_and(|offers| offers.contains(snapshot))
    }

    /// The certified result proves a state as a whole, but only once it is all there. So a node
    /// fetches only a snapshot for which more than a third of a recent committee vouch: its manifest
    /// is then an honest one, and each chunk can be checked as it comes.
    pub fn is_vouched(&self, snapshot: &SnapshotId, lineage: &Lineage) -> bool {
        lineage.recent().any(|one| one.vouches(|key| self.is_offered_by(key, snapshot)))
    }

    /// The newest that is vouched for, at `lowest` or above.
    pub fn best(&self, lowest: Height, lineage: &Lineage) -> Option<SnapshotId> {
        let offered: BTreeSet<_> = self.0.values().flatten().copied().collect();
        offered.into_iter().rfind(|id| id.height >= lowest && self.is_vouched(id, lineage))
    }
}
