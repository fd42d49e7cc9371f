//! What the engine needs of a disk.

use std::error::Error;
use std::ops::RangeInclusive;

use bytes::Bytes;

use crate::primitives::{BoxError, Height};

/// The longest key of a [`Record`].
pub const MAX_KEY_BYTES: usize = 128;
/// The longest value of a [`Record`].
pub const MAX_VALUE_BYTES: usize = 32 << 20;
/// The longest piece of a snapshot.
pub const MAX_CHUNK_BYTES: usize = 1 << 20;

/// A value to keep under a key. It replaces any earlier value under that key.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Record {
    /// From 1 to [`MAX_KEY_BYTES`] bytes. Keys are ordered byte by byte.
    pub key: Vec<u8>,
    /// At most [`MAX_VALUE_BYTES`] bytes.
    pub value: Bytes,
}

/// An ordered map with an explicit sync. One thread writes to it while others read.
///
/// After a crash or a power cut it must hold a prefix of the records that were appended, and that
/// prefix must reach at least to the last [`sync`](Store::sync) that returned. All that a newly
/// opened store shows must already be durable. Safety rests on both (S5).
///
/// Snapshots and pruning are the work of a further thread, whose calls must not hold up the
/// writer's syncs for long.
///
/// A read must fail rather than give bytes that were never written. The node then fetches a copy of a
/// block or a chunk, and writes it again. If [`put_chunk`](Store::put_chunk) fails, it gives up a
/// snapshot of its own and tries again later for one that it fetches. Any other failed write stops the
/// node, so the message should name the file and the cause.
///
/// Test an implementation with `conformance::check_store`, behind the
/// `conformance` feature.
pub trait Store: Send + Sync + 'static {
    /// Adds `records` in order. Reads see them once this returns.
    fn append(&self, records: &[Record]) -> Result<(), BoxError>;

    /// Returns once everything appended before the call would survive a power cut.
    fn sync(&self) -> Result<(), BoxError>;

    /// The latest value under `key`.
    fn get(&self, key: &[u8]) -> Result<Option<Bytes>, BoxError>;

    /// The lowest keys in `range`, in order, at most `limit` of them.
    fn keys(&self, range: RangeInclusive<&[u8]>, limit: usize) -> Result<Vec<Vec<u8>>, BoxError>;

    /// The highest key in `range`.
    fn last_key(&self, range: RangeInclusive<&[u8]>) -> Result<Option<Vec<u8>>, BoxError>;

    /// Keeps a piece of a snapshot, of at most [`MAX_CHUNK_BYTES`], apart from the records. It
    /// replaces an earlier one and is durable on return. After a crash it is whole or absent.
    fn put_chunk(&self, snapshot: Height, index: u32, bytes: &[u8]) -> Result<(), BoxError>;

    /// The piece that [`put_chunk`](Store::put_chunk) kept.
    fn get_chunk(&self, snapshot: Height, index: u32) -> Result<Option<Bytes>, BoxError>;

    /// Removes the pieces of all snapshots but those in `keep`. It may leave them to a later call.
    fn keep_snapshots(&self, keep: &[Height]) -> Result<(), BoxError>;

    /// May drop any records whose keys are obsolete, in any order, and must keep all others. A key
    /// has its latest value or none: an earlier one never comes back.
    ///
    /// A drop may be durable at once, so sync first whatever made the keys obsolete. `is_obsolete`
    /// must not call the store.
    fn prune(&self, is_obsolete: &dyn Fn(&[u8]) -> bool) -> Result<(), BoxError>;

    /// Whether `error`, from one of its reads, means that the record is damaged for good. A start does
    /// without such a record, and takes a voting record for lost (S6). Any other error fails the start, so
    /// that the next one finds the record as it was. A store that wraps another should ask that one.
    fn is_damage(&self, error: &(dyn Error + 'static)) -> bool {
        let _ = error;
        false
    }

    /// Checks and mends the next megabyte or so of whatever the store keeps for its own repair, such
    /// as parity. The node's scrub calls it about once a second, and logs an error without stopping.
    fn scrub(&self) -> Result<(), BoxError> {
        Ok(())
    }
}
