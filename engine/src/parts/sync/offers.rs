//! Which snapshots and blocks the peers hold.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::api::Offence;
use crate::chain::{Endorsement, Lineage, MAX_OFFERS, SnapshotId};
use crate::primitives::{Height, PublicKey};

#[derive(Default)]
pub(super) struct Offers(BTreeMap<PublicKey, Held>);

#[derive(Default)]
struct Held {
    snapshots: Vec<SnapshotId>,
    /// They have been checked.
    endorsements: Vec<Arc<Endorsement>>,
    /// The first block that it still holds.
    oldest: Height,
}

impl Offers {
    pub fn insert(&mut self, peer: PublicKey, offers: Vec<SnapshotId>) -> Result<(), Offence> {
        if offers.len() > MAX_OFFERS {
            return Err(Offence::Malformed);
        }
        self.0.entry(peer).or_default().snapshots = offers;
        Ok(())
    }

    pub fn note_holdings(
        &mut self,
        peer: PublicKey,
        oldest: Height,
        checked: Vec<Arc<Endorsement>>,
    ) {
        let held = self.0.entry(peer).or_default();
        (held.oldest, held.endorsements) = (oldest, checked);
    }

    pub fn forget(&mut self, peer: &PublicKey) {
        self.0.remove(peer);
    }

    fn is_offered_by(&self, peer: &PublicKey, snapshot: &SnapshotId) -> bool {
        self.0.get(peer).is_some_and(|held| held.snapshots.contains(snapshot))
    }

    pub fn holders(&self, snapshot: SnapshotId) -> impl Iterator<Item = PublicKey> {
        self.0.keys().copied().filter(move |peer| self.is_offered_by(peer, &snapshot))
    }

    /// Whether more than a third of a recent committee offer it, so that an honest node does.
    pub fn has_honest_holder(&self, snapshot: &SnapshotId, lineage: &Lineage) -> bool {
        let mut committees = lineage.recent_with(snapshot.height);
        committees.any(|one| one.vouches(|key| self.is_offered_by(key, snapshot)))
    }

    /// Whether an honest node has pruned the block at `height`.
    pub fn is_pruned(&self, height: Height, lineage: &Lineage) -> bool {
        lineage.recent().any(|one| one.vouches(|key| self.is_pruned_by(key, height)))
    }

    pub fn is_pruned_by(&self, peer: &PublicKey, height: Height) -> bool {
        self.0.get(peer).is_some_and(|held| held.oldest > height)
    }

    /// K6: the best of those that are `wanted` and that an honest validator stands for, by its signature or
    /// its offer. So the manifest is a true one, and each chunk can be checked as it comes.
    ///
    /// One whose holders have the blocks after it goes first, then one that is sure to be given.
    pub fn best(
        &self,
        wanted: impl Fn(&SnapshotId) -> bool,
        lineage: &Lineage,
    ) -> Option<SnapshotId> {
        let offered: BTreeSet<_> = self.0.values().flat_map(|held| &held.snapshots).collect();
        let rank = |id: &SnapshotId| {
            let holders = || self.holders(*id).map(|peer| &self.0[&peer]);
            let mut shown = holders().flat_map(|held| &held.endorsements);
            let is_endorsed =
                shown.any(|one| one.snapshot == *id && one.committee(lineage).is_some());
            let is_sure = self.has_honest_holder(id, lineage);
            let leads_on = holders().any(|held| held.oldest <= id.height.next());
            (is_endorsed || is_sure).then_some((leads_on, is_sure, *id))
        };
        offered.into_iter().filter(|id| wanted(id)).filter_map(rank).max().map(|(.., id)| id)
    }
}
