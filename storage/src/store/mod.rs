//! Joins the journal and the index into a [`Store`].

mod prune;

use std::fmt;
use std::ops::RangeInclusive;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use rota_engine::{BoxError, Height, MAX_KEY_BYTES, MAX_VALUE_BYTES, Record, Store};

use crate::chunks::Chunks;
use crate::error::{Context, Result, StorageError};
use crate::index::indexer::Indexer;
use crate::index::{Index, Query};
use crate::journal::directory::{self, Lock};
use crate::journal::manifest::Manifest;
use crate::journal::writer::{Segment, frame_len};
use crate::journal::{Journal, Keys, Location};

/// A segment is sealed once it reaches either limit.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Bounds what a restart reads.
    pub bytes: usize,
    /// Bounds the keys held in memory.
    pub keys: usize,
}

const LIMITS: Limits = Limits { bytes: 64 << 20, keys: 16 << 10 };

/// A [`Store`] in a directory of its own. Dropping it syncs it and frees the directory.
///
/// The errors of its [`Store`] methods are [`StorageError`]s.
pub struct DiskStore {
    journal: Journal,
    limits: Limits,
    writer: Mutex<Segment>,
    /// Apart from `writer`, so that syncs go on while pruning replaces it.
    manifest: Mutex<Manifest>,
    pruning: Mutex<()>,
    chunks: Chunks,
    failure: OnceLock<String>,
    index: Arc<Index>,
    // Fields are dropped in order: the indexer must stop before the lock is released.
    _indexer: Indexer,
    _lock: Lock,
}

impl DiskStore {
    /// Makes a new, empty store in `dir`, and `dir` itself if need be. It is durable on return.
    ///
    /// Fails with [`StorageError::Exists`] if there is a store already. An interrupted call
    /// leaves either a whole store or none.
    pub fn create(dir: &Path) -> Result<Self> {
        directory::make(dir)?;
        let lock = Lock::take(dir)?;
        directory::initialise(dir)?;
        Self::load(dir, lock)
    }

    /// Opens the store in `dir`, dropping any torn tail. All that it shows is durable on return.
    ///
    /// It never creates one: [`StorageError::Missing`] tells a validator that its voting record
    /// is gone (S6).
    pub fn open(dir: &Path) -> Result<Self> {
        Self::load(dir, Lock::take(dir)?)
    }

    /// Seals segments at `bytes` from now on, in place of 64 MiB, so that a test sees pruning at
    /// work on little data. It is brought within 1 KiB to 64 MiB, and is not stored.
    #[must_use]
    pub fn with_segment_bytes(mut self, bytes: usize) -> Self {
        self.limits.bytes = bytes.clamp(1 << 10, LIMITS.bytes);
        self
    }

    /// Reads the whole journal and checks every record, which [`open`](Self::open) does only for
    /// the last segment. Writers wait while the last segment is read.
    pub fn verify(&self) -> Result<()> {
        let _no_pruning = self.pruning.lock().unwrap_or_else(PoisonError::into_inner);
        let manifest = *self.manifest.lock().unwrap_or_else(PoisonError::into_inner);
        for segment in manifest.first..manifest.last {
            self.journal.scan_sealed(segment)?;
        }
        let (scan, end) = self
            .write(|writer| Ok((self.journal.scan(manifest.last), (writer.number, writer.end))))?;
        let scan = scan?;
        if scan.sealed || end == (manifest.last, scan.end) {
            Ok(())
        } else {
            let file = self.journal.path(manifest.last);
            Err(StorageError::Damaged { file, offset: scan.end.into() })
        }
    }

    /// How many sealed segments sled does not cover yet. Reads are right whatever this says, but
    /// each such segment makes them a little slower.
    pub fn index_backlog(&self) -> u64 {
        self.index.backlog()
    }

    #[cfg(test)]
    pub(crate) fn with_limits(mut self, limits: Limits) -> Self {
        self.limits = limits;
        self
    }

    fn load(dir: &Path, lock: Lock) -> Result<Self> {
        // Files are opened by name later on, when the working directory may be another.
        let dir = &std::path::absolute(dir).on("find", dir)?;
        let manifest = directory::check(dir)?;
        let journal = Journal::new(dir, manifest.salt);
        let (segment, recent) = Segment::recover(&journal, manifest.last)?;
        // A crash may have come between pruning a segment and removing its file.
        directory::remove_before(dir, directory::EXTENSION, manifest.first)?;
        let (index, woken) = Index::new(&journal, &manifest, recent);
        let index = Arc::new(index);
        Ok(Self {
            journal,
            limits: LIMITS,
            writer: Mutex::new(segment),
            manifest: Mutex::new(manifest),
            pruning: Mutex::new(()),
            chunks: Chunks::open(dir, manifest.salt)?,
            failure: OnceLock::new(),
            _indexer: Indexer::start(index.clone(), woken)?,
            index,
            _lock: lock,
        })
    }

    /// A sync that is tried again can succeed although the data is lost, so one failure is final.
    fn write<T>(&self, work: impl FnOnce(&mut Segment) -> Result<T>) -> Result<T> {
        let poisoned = |_| StorageError::Failed { cause: "a write panicked".into() };
        let mut writer = self.writer.lock().map_err(poisoned)?;
        self.usable()?;
        work(&mut writer).inspect_err(|error| {
            self.failure.get_or_init(|| error.to_string());
        })
    }

    fn usable(&self) -> Result<()> {
        self.failure
            .get()
            .map_or(Ok(()), |cause| Err(StorageError::Failed { cause: cause.clone() }))
    }

    fn append_to(&self, writer: &mut Segment, mut records: &[Record]) -> Result<()> {
        while !records.is_empty() {
            let mut end = writer.end as usize;
            let fitting = records
                .iter()
                .take(self.limits.keys.saturating_sub(self.index.recent_keys()))
                .take_while(|record| {
                    let start = end;
                    end += frame_len(record);
                    start < self.limits.bytes
                })
                .count();
            if fitting == 0 {
                self.roll(writer)?;
                continue;
            }
            let (now, later) = records.split_at(fitting);
            self.index.insert(now, writer.append(now)?);
            records = later;
        }
        Ok(())
    }

    /// Each step is durable before the next, so only the last segment can have a torn tail, and
    /// the manifest names every segment that holds a record.
    fn roll(&self, writer: &mut Segment) -> Result<()> {
        let id = writer.seal()?;
        *writer = Segment::create(&self.journal, writer.number + 1)?;
        self.change_manifest(|manifest| manifest.last = writer.number)?;
        self.index.seal(&id)
    }

    fn change_manifest(&self, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        let mut manifest = self.manifest.lock().unwrap_or_else(PoisonError::into_inner);
        self.usable()?;
        change(&mut manifest);
        manifest.write(&self.journal.dir).inspect_err(|error| {
            self.failure.get_or_init(|| error.to_string());
        })
    }

    fn locate(&self, key: &[u8]) -> Result<Option<Location>> {
        Ok(self.search(key..=key, 1, false)?.into_values().next())
    }

    fn search(&self, range: RangeInclusive<&[u8]>, limit: usize, reverse: bool) -> Result<Keys> {
        self.usable()?;
        self.index.search(Query { low: range.start(), high: range.end(), limit, reverse })
    }
}

type Answer<T> = std::result::Result<T, BoxError>;

impl Store for DiskStore {
    fn append(&self, records: &[Record]) -> Answer<()> {
        for record in records {
            let (key_bytes, value_bytes) = (record.key.len(), record.value.len());
            if !(1..=MAX_KEY_BYTES).contains(&key_bytes) || value_bytes > MAX_VALUE_BYTES {
                return Err(StorageError::InvalidRecord { key_bytes, value_bytes }.into());
            }
        }
        Ok(self.write(|writer| self.append_to(writer, records))?)
    }

    fn sync(&self) -> Answer<()> {
        Ok(self.write(Segment::sync)?)
    }

    fn get(&self, key: &[u8]) -> Answer<Option<Bytes>> {
        loop {
            let Some(at) = self.locate(key)? else { return Ok(None) };
            match self.journal.value(key, at) {
                // It was pruned meanwhile, and may have been copied forward.
                Err(_) if at.segment < self.index.first() => {}
                other => return Ok(Some(other?)),
            }
        }
    }

    fn keys(&self, range: RangeInclusive<&[u8]>, limit: usize) -> Answer<Vec<Vec<u8>>> {
        Ok(self.search(range, limit, false)?.into_keys().collect())
    }

    fn last_key(&self, range: RangeInclusive<&[u8]>) -> Answer<Option<Vec<u8>>> {
        Ok(self.search(range, 1, true)?.into_keys().next())
    }

    fn put_chunk(&self, snapshot: Height, index: u32, bytes: &[u8]) -> Answer<()> {
        self.usable()?;
        Ok(self.chunks.put(snapshot, index, bytes)?)
    }

    fn get_chunk(&self, snapshot: Height, index: u32) -> Answer<Option<Bytes>> {
        self.usable()?;
        Ok(self.chunks.get(snapshot, index)?)
    }

    fn keep_snapshots(&self, keep: &[Height]) -> Answer<()> {
        self.usable()?;
        Ok(self.chunks.keep(keep)?)
    }

    fn prune(&self, is_obsolete: &dyn Fn(&[u8]) -> bool) -> Answer<()> {
        Ok(self.drop_obsolete(is_obsolete)?)
    }
}

impl Drop for DiskStore {
    fn drop(&mut self) {
        if self.usable().is_ok()
            && let Err(error) = self.write(Segment::close)
        {
            tracing::warn!(event = "store_close_failed", %error);
        }
    }
}

impl fmt::Debug for DiskStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiskStore").field("dir", &self.journal.dir).finish_non_exhaustive()
    }
}
