//! Slow work on the store that nothing waits for: snapshots and pruning.

use std::collections::BTreeSet;
use std::fmt;
use std::sync::Arc;

use crate::api::Export;
use crate::chain::{Contents, Manifest, SnapshotId};
use crate::primitives::{Height, Timestamp};

/// Tasks are done one at a time, in order.
#[derive(Debug)]
pub(crate) enum Task {
    /// Writes out a snapshot.
    Export(FrozenState),
    /// Looks among the blocks up to the height for the one that certifies a snapshot's result.
    Certify(Box<Contents>, Height),
    /// Finds which chunks an interrupted transfer has yet to fetch.
    Scan(Arc<Manifest>),
    /// Keeps a chunk that was fetched.
    StoreChunk(SnapshotId, u32, Vec<u8>),
    /// Removes every snapshot but those at these heights.
    Keep(Vec<Height>),
    /// Drops the blocks up to the height that are older than the time.
    Prune(Height, Timestamp),
}

/// The application's state at one height, frozen, and all of its snapshot but the chunks.
pub(crate) struct FrozenState {
    pub contents: Box<Contents>,
    pub export: Export,
}

#[derive(Debug)]
pub(crate) enum TaskDone {
    /// `None` if the state is too large for a snapshot.
    Exported(Option<Box<Contents>>),
    /// `None` if the chain passed over the snapshot's result.
    Certified(Option<Arc<Manifest>>),
    Scanned(SnapshotId, BTreeSet<u32>),
    ChunkStored(SnapshotId),
    Kept,
    /// The first block that is still held.
    Pruned(Height),
}

impl fmt::Debug for FrozenState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the state at height {}", self.contents.result.height)
    }
}
