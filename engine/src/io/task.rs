//! Slow work on the store that nothing waits for: snapshots, pruning and repair.

use std::collections::BTreeSet;
use std::fmt;
use std::ops::RangeInclusive;
use std::sync::Arc;

use super::damage::{Finding, Suspect};
use crate::api::Export;
use crate::chain::{Cadence, Contents, Endorsement, Manifest, SnapshotId};
use crate::primitives::{Height, Timestamp};

/// Tasks are done one at a time, in order.
#[derive(Debug)]
pub(crate) enum Task {
    /// Writes out a snapshot.
    Export(FrozenState),
    /// Keeps an endorsed snapshot, with the first block up to the height that reaches its result.
    Certify(Box<Contents>, Height, Arc<Endorsement>),
    /// Finds which chunks an interrupted transfer has yet to fetch.
    Scan(Arc<Manifest>),
    /// Keeps a chunk that was fetched.
    StoreChunk(SnapshotId, u32, Vec<u8>),
    /// Removes every snapshot but those at these heights.
    Keep(Vec<Height>),
    /// Drops the blocks up to `covered` that are from `before`, or no higher than `aged`.
    Prune {
        covered: Height,
        before: Timestamp,
        aged: Height,
    },
    /// Looks at a place of damage, and takes a peer's copy if it is what that lacks.
    Mend(Suspect, Option<Vec<u8>>),
    /// Reads the first few blocks at these heights, with their batches.
    ScrubBlocks(RangeInclusive<u64>),
    ScrubChunk(Arc<Manifest>, u32),
}

/// The application's state at one height, frozen, and all of its snapshot but the chunks.
pub(crate) struct FrozenState {
    pub contents: Box<Contents>,
    pub export: Export,
    /// At which it came due.
    pub cadence: Cadence,
}

#[derive(Debug)]
pub(crate) enum TaskDone {
    /// `None` if the state is too large for a snapshot.
    Exported(Option<Box<Contents>>),
    /// The store did not take a chunk of the snapshot at this height, and said why.
    ExportFailed(Height, String),
    /// `None` if that block cannot be read.
    Certified(Option<Arc<Manifest>>),
    Scanned(SnapshotId, BTreeSet<u32>),
    ChunkStored(SnapshotId),
    /// The store did not take this chunk, as when its disk is full.
    ChunkRefused(SnapshotId, u32, Vec<u8>),
    Kept,
    /// The first block that is still held.
    Pruned(Height),
    Checked(Finding),
    /// With the first block that it has not read, if it read blocks.
    Scrubbed(Option<Height>),
}

impl fmt::Debug for FrozenState {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the state at height {}", self.contents.result.height)
    }
}
