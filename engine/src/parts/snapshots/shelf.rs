//! K7: the snapshots that this node keeps: the newest two, those that a peer is still fetching, and
//! one that was fetched for its own application.

use std::sync::Arc;
use std::time::Duration;

use crate::chain::{KEPT_SNAPSHOTS, MAX_OFFERS, Manifest, SnapshotId};
use crate::io::Clock;
use crate::primitives::Height;

/// A lease ends this long after it was last asked for,
const LAPSE: Duration = Duration::from_secs(10);
/// and at the latest this long after a newer snapshot came, so that no peer can hold one for good,
const ALLOWANCE: Duration = Duration::from_secs(60);
/// with this much more for each chunk.
const ALLOWANCE_PER_CHUNK: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Shelf {
    /// Oldest first.
    kept: Vec<Kept>,
    /// The height of the one that the application waits for.
    reserved: Option<Height>,
}

struct Kept {
    id: SnapshotId,
    manifest: Arc<Manifest>,
    last_asked: Option<Duration>,
    superseded: Option<Duration>,
}

impl Shelf {
    pub fn manifests(&self) -> impl DoubleEndedIterator<Item = &Arc<Manifest>> {
        self.kept.iter().map(|kept| &kept.manifest)
    }

    pub fn ids(&self) -> impl DoubleEndedIterator<Item = SnapshotId> {
        self.kept.iter().map(|kept| kept.id)
    }

    pub fn get(&self, snapshot: SnapshotId) -> Option<&Arc<Manifest>> {
        self.kept.iter().find(|kept| kept.id == snapshot).map(|kept| &kept.manifest)
    }

    pub fn add(&mut self, manifest: Arc<Manifest>, now: Duration) {
        self.remove(manifest.height());
        self.kept.push(Kept { id: manifest.id(), manifest, last_asked: None, superseded: None });
        self.kept.sort_by_key(|kept| kept.id);
        self.kept.iter_mut().rev().skip(1).for_each(|kept| _ = kept.superseded.get_or_insert(now));
    }

    pub fn remove(&mut self, height: Height) {
        self.kept.retain(|kept| kept.id.height != height);
    }

    /// Keeps the one at `height`, however old it is, until the application has got there.
    pub fn reserve(&mut self, height: Height) {
        self.reserved = Some(height);
    }

    pub fn on_applied(&mut self, applied: Height) {
        self.reserved.take_if(|height| *height <= applied);
    }

    /// A peer is fetching `snapshot`, or the blocks after it.
    pub fn lease(&mut self, snapshot: SnapshotId, now: Duration) {
        self.kept
            .iter_mut()
            .filter(|kept| kept.id == snapshot)
            .for_each(|kept| kept.last_asked = Some(now));
    }

    /// The heights of those that are leased, lowest first.
    pub fn leased(&self, now: Duration) -> impl Iterator<Item = Height> {
        let is_leased = move |kept: &&Kept| kept.lease_end().is_some_and(|end| now < end);
        self.kept.iter().filter(is_leased).map(|kept| kept.id.height)
    }

    /// Whether one more can be added without ending a lease.
    pub fn has_room(&self) -> bool {
        self.kept.len() < MAX_OFFERS
    }

    /// Drops those that are not new, leased or reserved, and tells whether there were any.
    pub fn tidy(&mut self, clock: &mut Clock) -> bool {
        let count = self.kept.len();
        let is_spare = |kept: &Kept| Some(kept.id.height) != self.reserved;
        let old = ..count.saturating_sub(KEPT_SNAPSHOTS);
        self.kept
            .extract_if(old, |kept| {
                is_spare(kept) && kept.lease_end().is_none_or(|end| clock.is_due(end))
            })
            .for_each(drop);
        // One that was fetched is added whether or not there is room.
        let excess = self.kept.len().saturating_sub(MAX_OFFERS);
        self.kept.extract_if(.., |kept| is_spare(kept)).take(excess).for_each(drop);
        self.kept.len() < count
    }
}

impl Kept {
    fn lease_end(&self) -> Option<Duration> {
        let allowance =
            ALLOWANCE + ALLOWANCE_PER_CHUNK * self.manifest.contents.chunks.len() as u32;
        Some(
            (self.last_asked? + LAPSE)
                .min(self.superseded.map_or(Duration::MAX, |at| at + allowance)),
        )
    }
}
