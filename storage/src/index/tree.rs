//! The keys of all sealed segments in one sled tree, which carries a proof that it is complete.
//!
//! sled does not really sync, so after a power cut it may have lost any of its writes and still
//! open. Every change therefore goes in together with a digest of the tree's whole contents, and a
//! tree that is opened answers nothing until its contents have been seen to match.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};

use super::query::{Entry, Query};
use crate::journal::{Location, SealId};

/// No record has the empty key.
const PROGRESS_KEY: &[u8] = &[];
/// Changing the tree's layout takes a new label, which makes older trees fail their check.
const LABEL: &[u8] = b"tree 1";
/// sled's nodes take several times more memory than it counts. The system caches the file anyway.
const CACHE_BYTES: u64 = 512 << 10;

#[derive(Debug, thiserror::Error)]
pub enum TreeError {
    #[error("sled failed: {0}")]
    Sled(#[from] sled::Error),
    #[error("{0}")]
    Io(#[from] std::io::Error),
    #[error("sled panicked")]
    Panicked,
    #[error("its contents do not match its digest")]
    Incomplete,
    #[error("it was not made from this journal")]
    Foreign,
    #[error("the last attempt to open it never finished")]
    Abandoned,
}

/// How far the tree has come.
#[derive(Clone, Copy, Default, BorshSerialize, BorshDeserialize)]
pub struct Progress {
    /// The newest segment with keys in the tree. All older ones are in it whole.
    pub segment: u64,
    pub seal_id: SealId,
    /// Whether `segment` too is in it whole.
    pub whole: bool,
}

impl Progress {
    /// The oldest segment that the tree does not cover.
    pub fn next(&self) -> u64 {
        self.segment + u64::from(self.whole)
    }
}

/// The XOR of the hashes of all entries.
#[derive(Clone, Copy, Default)]
pub struct Digest(u128);

impl Digest {
    fn toggle(&mut self, key: &[u8], value: &[u8]) {
        let hash = blake3::Hasher::new().update(key).update(value).finalize();
        self.0 ^= u128::from_le_bytes(*hash.as_bytes().first_chunk().expect("a hash has 32 bytes"));
    }

    fn with(&self, progress: Progress) -> Vec<u8> {
        let mut bytes = borsh::to_vec(&progress).expect("a Vec takes any write");
        let mut digest = *self;
        digest.toggle(LABEL, &bytes);
        bytes.extend(digest.0.to_le_bytes());
        bytes
    }
}

#[derive(Clone)]
pub struct Tree(sled::Db);

impl Tree {
    pub fn open(dir: &Path) -> Result<Self, TreeError> {
        // Without the periodic flush, sled has no thread that wakes while the store is idle.
        let config = sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        guarded(|| Ok(Self(config.open()?)))
    }

    /// Reads the whole tree to see that nothing was lost. Returns `None` if told to stop first.
    pub fn check(&self, stop: impl Fn() -> bool) -> Result<Option<(Progress, Digest)>, TreeError> {
        guarded(|| {
            let stated = self.0.get(PROGRESS_KEY)?.ok_or(TreeError::Incomplete)?;
            let progress = Progress::deserialize(&mut &stated[..])?;
            let mut digest = Digest::default();
            for entry in self.0.iter().skip(1) {
                if stop() {
                    return Ok(None);
                }
                let (key, value) = entry?;
                digest.toggle(&key, &value);
            }
            if stated != digest.with(progress) {
                return Err(TreeError::Incomplete);
            }
            Ok(Some((progress, digest)))
        })
    }

    /// Adds `entries` atomically, so that a killed process leaves a tree that passes its check.
    pub fn insert(
        &self,
        entries: &[Entry],
        progress: Progress,
        digest: &mut Digest,
    ) -> Result<(), TreeError> {
        guarded(|| {
            let mut batch = sled::Batch::default();
            for (key, location) in entries {
                if let Some(old) = self.0.get(key)? {
                    digest.toggle(key, &old);
                }
                let value = borsh::to_vec(location)?;
                digest.toggle(key, &value);
                batch.insert(&key[..], value);
            }
            batch.insert(PROGRESS_KEY, digest.with(progress));
            Ok(self.0.apply_batch(batch)?)
        })
    }

    /// Hands sled's buffers to the system, where they outlive the process but not a power cut.
    pub fn flush(&self) -> Result<(), TreeError> {
        guarded(|| Ok(self.0.flush().map(drop)?))
    }

    pub fn search(&self, query: Query) -> Result<Vec<Entry>, TreeError> {
        let entry = |key: &[u8], value: &[u8]| Ok((key.to_vec(), Location::try_from_slice(value)?));
        // `[0]` is the lowest key that a record can have.
        let query = Query { low: query.low.max(&[0]), ..query };
        guarded(|| {
            if query.is_empty() {
                Ok(Vec::new())
            } else if query.low == query.high {
                self.0.get(query.low)?.iter().map(|value| entry(query.low, value)).collect()
            } else {
                let range = self.0.range(query.low..=query.high);
                query.pick(range.map(|item| {
                    item.map_err(TreeError::from).and_then(|(key, value)| entry(&key, &value))
                }))
            }
        })
    }
}

/// sled panics on some damaged files. A tree that did is thrown away, so no broken state is seen.
fn guarded<T>(work: impl FnOnce() -> Result<T, TreeError>) -> Result<T, TreeError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(TreeError::Panicked))
}
