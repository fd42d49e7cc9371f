//! A sled tree from keys to segment numbers, which carries a proof that it is complete.
//!
//! sled does not really sync, so after a power cut it may have lost any of its writes and still
//! open. Every change therefore goes in together with a digest of the tree's whole contents, and a
//! tree that is opened answers nothing until its contents have been seen to match.

use std::ops::Bound::{Excluded, Included, Unbounded};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::{Arc, PoisonError, RwLock, RwLockReadGuard};

use borsh::{BorshDeserialize, BorshSerialize};

use crate::journal::SealId;

/// No record has the empty key.
const PROGRESS_KEY: &[u8] = &[];
/// Changing the tree's layout takes a new label, which makes older trees fail their check.
const LABEL: &[u8] = b"tree 2";
/// sled's nodes take several times more memory than it counts. The system caches the file anyway.
const CACHE_BYTES: u64 = 256 << 10;
/// sled's buffers and the steps by which its file grows have this size, 512 KiB by default.
const LOG_SEGMENT_BYTES: usize = 64 << 10;

/// A key and a segment.
pub type Start = (Vec<u8>, u64);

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
    /// The ranges of older segments have been removed.
    pub first: u64,
    /// The newest segment in the tree.
    pub segment: u64,
    pub seal_id: SealId,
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
pub struct Tree(Arc<RwLock<sled::Db>>);

impl Tree {
    pub fn open(dir: &Path) -> Result<Self, TreeError> {
        // Without the periodic flush, sled has no thread that wakes while the store is idle.
        let config = sled::Config::new().path(dir).cache_capacity(CACHE_BYTES).flush_every_ms(None);
        guarded(|| Ok(Self(Arc::new(RwLock::new(config.segment_size(LOG_SEGMENT_BYTES).open()?)))))
    }

    /// No change is made while the reader lives.
    pub fn read(&self) -> Reader<'_> {
        Reader(self.0.read().unwrap_or_else(PoisonError::into_inner))
    }

    /// Reads the whole tree to see that nothing was lost. Returns `None` if told to stop first.
    pub fn check(&self, stop: impl Fn() -> bool) -> Result<Option<(Progress, Digest)>, TreeError> {
        guarded(|| {
            let Reader(db) = self.read();
            let stated = db.get(PROGRESS_KEY)?.ok_or(TreeError::Incomplete)?;
            let progress = Progress::deserialize(&mut &stated[..])?;
            let mut digest = Digest::default();
            for entry in db.iter().skip(1) {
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

    /// Sets or removes entries atomically, so that a killed process leaves a tree that passes its
    /// check. They then outlive the process, but not a power cut.
    pub fn change(
        &self,
        changes: impl Iterator<Item = (Vec<u8>, Option<u64>)>,
        progress: Progress,
        digest: &mut Digest,
    ) -> Result<(), TreeError> {
        guarded(|| {
            let mut batch = sled::Batch::default();
            for (key, segment) in changes {
                let (old, new) = (self.read().0.get(&key)?, segment.map(u64::to_le_bytes));
                let (old, new) = (old.as_deref(), new.as_ref().map(|new| &new[..]));
                if old != new {
                    old.iter().chain(&new).for_each(|value| digest.toggle(&key, value));
                    match new {
                        Some(value) => batch.insert(key, value),
                        None => batch.remove(key),
                    }
                }
            }
            batch.insert(PROGRESS_KEY, digest.with(progress));
            self.0.write().unwrap_or_else(PoisonError::into_inner).apply_batch(batch)?;
            Ok(self.read().0.flush().map(drop)?)
        })
    }
}

pub struct Reader<'a>(RwLockReadGuard<'a, sled::Db>);

impl Reader<'_> {
    pub fn at_or_before(&self, key: &[u8]) -> Result<Option<Start>, TreeError> {
        guarded(|| start(self.0.range::<&[u8], _>((Unbounded, Included(key))).next_back()))
    }

    pub fn before(&self, key: &[u8]) -> Result<Option<Start>, TreeError> {
        guarded(|| start(self.0.range(..key).next_back()))
    }

    pub fn after(&self, key: &[u8]) -> Result<Option<Start>, TreeError> {
        guarded(|| start(self.0.range::<&[u8], _>((Excluded(key), Unbounded)).next()))
    }

    /// The keys whose segments are older than `first`.
    pub fn older_than(&self, first: u64) -> Result<Vec<Vec<u8>>, TreeError> {
        guarded(|| {
            let mut keys = Vec::new();
            for item in self.0.iter() {
                let older = start(Some(item))?.filter(|(_, segment)| *segment < first);
                keys.extend(older.map(|(key, _)| key));
            }
            Ok(keys)
        })
    }
}

fn start(item: Option<sled::Result<(sled::IVec, sled::IVec)>>) -> Result<Option<Start>, TreeError> {
    let item = item.transpose()?.filter(|(key, _)| key != PROGRESS_KEY);
    item.map(|(key, value)| Ok((key.to_vec(), u64::try_from_slice(&value)?))).transpose()
}

/// sled panics on some damaged files. A tree that did is thrown away, so no broken state is seen.
fn guarded<T>(work: impl FnOnce() -> Result<T, TreeError>) -> Result<T, TreeError> {
    catch_unwind(AssertUnwindSafe(work)).unwrap_or(Err(TreeError::Panicked))
}
