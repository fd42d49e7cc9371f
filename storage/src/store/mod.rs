//! Joins the journal and the index into a [`Store`].

mod prune;
pub mod records;
mod scrub;

use std::error::Error;
use std::fmt;
use std::fs::Permissions;
use std::ops::RangeInclusive;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use rota_engine::{BoxError, Height, MAX_KEY_BYTES, MAX_VALUE_BYTES, Record, Store};
use tempfile::TempDir;

use self::records::{LIMITS, Records};
use crate::chunks::Chunks;
use crate::error::{Context, Result, StorageError};
use crate::index::Index;
use crate::index::indexer::Indexer;
use crate::journal::Journal;
use crate::journal::directory::{self, Lock};
use crate::journal::frame::Kind;
use crate::journal::manifest::{Manifest, VERSION};
use crate::journal::readers::Readers;
use crate::journal::writer::Segment;
use crate::private::create_private_dir;

/// A [`Store`] in a directory of its own. Dropping it syncs it and frees the directory.
///
/// Creating or opening one gives the directory mode 0700.
///
/// The errors of its [`Store`] methods are [`StorageError`]s.
pub struct DiskStore {
    pub(crate) records: Records,
    pruning: Mutex<()>,
    chunks: Chunks,
    // Fields are dropped in order: the indexer must stop before the lock is released.
    _indexer: Indexer,
    _scratch: Option<TempDir>,
    _access: Access,
}

/// What a store may do with its directory, and the lock that allows it.
#[expect(dead_code, reason = "the locks are only held")]
enum Access {
    Write(Lock),
    Read(Lock),
    BesideWriter(Readers),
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
        Self::load(dir, Access::Write(lock))
    }

    /// Opens the store in `dir`, dropping any torn tail. All that it shows is durable on return.
    ///
    /// It never creates one: [`StorageError::Missing`] tells a validator that its voting record
    /// is gone (S6). A store of an earlier format is raised to this release's.
    pub fn open(dir: &Path) -> Result<Self> {
        Self::load(dir, Access::Write(Lock::take(dir)?))
    }

    /// Opens the store in `dir` without changing it. It shows what [`open`](Self::open) would, and
    /// every write fails with [`StorageError::ReadOnly`].
    ///
    /// Any number of readers can have a store open, but not beside a writer, which waits up to
    /// 10 s for them. Each builds its own index, in a temporary directory.
    pub fn open_read_only(dir: &Path) -> Result<Self> {
        Self::load(dir, Access::Read(Lock::share(dir)?))
    }

    /// Like [`open_read_only`](Self::open_read_only), for a store that a writer has open. It shows
    /// what was synced at the time of the call. Until it is dropped the writer frees no space, and is
    /// not held up otherwise.
    pub fn open_beside_writer(dir: &Path) -> Result<Self> {
        loop {
            let readers = Readers::join(dir)?;
            let last = || Manifest::read(dir).ok().flatten().map(|manifest| manifest.last);
            let before = last();
            match Self::load(dir, Access::BesideWriter(readers)) {
                // The writer began a segment between two looks at the directory.
                Err(_) if last() != before => {}
                outcome => return outcome,
            }
        }
    }

    /// Seals segments at `bytes` from now on, in place of 64 MiB, so that a test sees pruning at
    /// work on little data. It is brought within 1 KiB to 64 MiB, and is not stored.
    #[must_use]
    pub fn with_segment_bytes(mut self, bytes: usize) -> Self {
        self.records.limits.bytes = bytes.clamp(1 << 10, LIMITS.bytes);
        self
    }

    /// Reads and checks the latest record under every key. Damage to a record that has been written
    /// again since does not count. A sector that parity restores is written back or, if the store is
    /// open for reading, reported as [`StorageError::Restorable`].
    pub fn verify(&self) -> Result<()> {
        let _no_pruning = self.pruning.lock().unwrap_or_else(PoisonError::into_inner);
        self.records.verify()
    }

    /// How many sealed segments sled does not cover yet. Reads are right whatever this says, but
    /// each such segment makes them a little slower.
    pub fn index_backlog(&self) -> u64 {
        self.records.index.backlog()
    }

    #[cfg(test)]
    pub(crate) fn with_limits(mut self, limits: records::Limits) -> Self {
        self.records.limits = limits;
        self
    }

    fn load(dir: &Path, access: Access) -> Result<Self> {
        // Files are opened by name later on, when the working directory may be another.
        let dir = &std::path::absolute(dir).on("find", dir)?;
        let mut manifest = directory::check(dir)?;
        let (journal, chunks) = (Journal::new(dir, manifest.salt), Chunks::new(dir, manifest.salt));
        let (writer, recent) = if let Access::Read(_) = access {
            (None, journal.scan(manifest.last)?.keys)
        } else if let Access::BesideWriter(_) = access {
            (None, journal.scan_beside_writer(manifest.last)?.keys)
        } else {
            create_private_dir(dir).on("restrict access to", dir)?;
            let (segment, recent) = Segment::recover(&journal, manifest.last)?;
            // A crash may have come between pruning a segment and removing its file.
            directory::remove_segments(dir, manifest.first)?;
            Readers::create(dir)?;
            chunks.recover()?;
            if manifest.version < VERSION {
                manifest.version = VERSION;
                manifest.write(dir)?;
            }
            manifest.mend(dir)?;
            (Some(segment), recent)
        };
        // A reader keeps its index apart.
        let mut scratch = tempfile::Builder::new();
        let scratch = scratch.prefix("rota-index-").permissions(Permissions::from_mode(0o700));
        let scratch = writer.is_none().then(|| scratch.tempdir()).transpose();
        let scratch = scratch.on("make a temporary index for", dir)?;
        let (index, woken) =
            Index::new(&journal, &manifest, recent, scratch.as_ref().map(TempDir::path));
        let index = Arc::new(index);
        Ok(Self {
            records: Records::new(journal, index.clone(), writer, manifest),
            pruning: Mutex::new(()),
            chunks,
            _indexer: Indexer::start(index, woken)?,
            _scratch: scratch,
            _access: access,
        })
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
        Ok(self.records.write(|writer| self.records.append_to(writer, Kind::Record, records))?)
    }

    fn sync(&self) -> Answer<()> {
        Ok(self.records.write(Segment::sync)?)
    }

    fn get(&self, key: &[u8]) -> Answer<Option<Bytes>> {
        Ok(self.records.get(key)?)
    }

    fn keys(&self, range: RangeInclusive<&[u8]>, limit: usize) -> Answer<Vec<Vec<u8>>> {
        Ok(self.records.search(range, limit, false)?.into_keys().collect())
    }

    fn last_key(&self, range: RangeInclusive<&[u8]>) -> Answer<Option<Vec<u8>>> {
        Ok(self.records.search(range, 1, true)?.into_keys().next())
    }

    fn put_chunk(&self, snapshot: Height, index: u32, bytes: &[u8]) -> Answer<()> {
        self.records.writable()?;
        Ok(self.chunks.put(snapshot, index, bytes)?)
    }

    fn get_chunk(&self, snapshot: Height, index: u32) -> Answer<Option<Bytes>> {
        self.records.usable()?;
        Ok(self.chunks.get(snapshot, index)?)
    }

    fn keep_snapshots(&self, keep: &[Height]) -> Answer<()> {
        self.records.writable()?;
        let _alone = self.pruning.lock().unwrap_or_else(PoisonError::into_inner);
        // With a reader about, they go at a later call.
        let Some(_unread) = Readers::exclude(&self.records.journal.dir) else { return Ok(()) };
        Ok(self.chunks.keep(keep)?)
    }

    fn prune(&self, is_obsolete: &dyn Fn(&[u8]) -> bool) -> Answer<()> {
        let _alone = self.pruning.lock().unwrap_or_else(PoisonError::into_inner);
        Ok(self.records.drop_obsolete(is_obsolete)?)
    }

    fn is_damage(&self, error: &(dyn Error + 'static)) -> bool {
        matches!(error.downcast_ref(), Some(StorageError::Damaged { .. }))
    }

    fn scrub(&self) -> Answer<()> {
        self.records.mend_manifest()?;
        Ok(self.records.scrub()?)
    }
}

impl Drop for DiskStore {
    fn drop(&mut self) {
        if self.records.writable().is_ok()
            && let Err(error) =
                self.records.write(Segment::close).and_then(|()| self.records.index.settle())
        {
            tracing::warn!(event = "store_close_failed", %error, "cannot close the store cleanly");
        }
    }
}

impl fmt::Debug for DiskStore {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("DiskStore").field("dir", &self.records.journal.dir).finish_non_exhaustive()
    }
}
