//! Reads and checks the frames of segments.

use std::collections::BTreeSet;
use std::fs::File;
use std::io::{self, ErrorKind, Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use bytes::Bytes;
use rota_engine::{Record, first_record};
use rustix::io::Errno;

use super::frame::{Codec, HEADER_BYTES, Kind};
use super::groups::{Groups, fill};
use super::location::{Keys, Location, SealId, segment_path};
use super::packing::unpack;
use super::{parity, scan};
use crate::error::{Context, Result, StorageError};

const SEAL_BYTES: u32 = (HEADER_BYTES + size_of::<SealId>()) as u32;
/// How many restored sectors are noted at a time. The scrub finds any others.
const NOTED_SECTORS: usize = 1024;
/// A tail that the disk cannot read counts as damaged only if it still cannot after this long.
const REREAD_PAUSE: Duration = Duration::from_millis(if cfg!(test) { 1 } else { 2000 });

/// What stands for the voting record in a frame of the kind [`Kind::Lost`].
pub(super) fn lost_vote() -> Record {
    Record { value: Bytes::new(), ..first_record() }
}

/// Reads segments. It shares no lock with the writer, so a read never waits for a sync.
#[derive(Clone)]
pub struct Journal {
    pub dir: PathBuf,
    salt: [u8; 32],
    /// The segments and offsets of sectors that reads have restored, and that are still wrong on disk.
    damage: Arc<Mutex<BTreeSet<(u64, u64)>>>,
}

impl Journal {
    pub fn new(dir: &Path, salt: [u8; 32]) -> Self {
        Self { dir: dir.to_owned(), salt, damage: Arc::default() }
    }

    pub fn path(&self, segment: u64) -> PathBuf {
        segment_path(&self.dir, segment)
    }

    pub fn parity(&self, segment: u64) -> PathBuf {
        self.dir.join(format!("{segment:010}{}", parity::EXTENSION))
    }

    pub fn damage(&self) -> MutexGuard<'_, BTreeSet<(u64, u64)>> {
        self.damage.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn take_damage(&self) -> BTreeSet<(u64, u64)> {
        std::mem::take(&mut self.damage())
    }

    pub(super) fn note_damage(&self, segment: u64, offset: u64) {
        let mut damage = self.damage();
        if damage.len() < NOTED_SECTORS {
            damage.insert((segment, offset));
        }
    }

    /// The value of the record at `at`, once its key and checksums are verified.
    pub fn value(&self, key: &[u8], at: Location) -> Result<Bytes> {
        self.frame(&self.open(at.segment)?, Kind::Record, key, at)
    }

    pub fn len(&self, segment: u64) -> Result<u64> {
        Ok(self.open(segment)?.metadata().on("read", &self.path(segment))?.len())
    }

    pub fn seal_id(&self, segment: u64) -> Result<SealId> {
        let file = self.open(segment)?;
        let len = file.metadata().on("read", &self.path(segment))?.len();
        let offset = u32::try_from(len).unwrap_or(u32::MAX).saturating_sub(SEAL_BYTES);
        let id =
            self.frame(&file, Kind::Seal, &[], Location { segment, offset, len: SEAL_BYTES })?;
        id[..].try_into().map_err(|_| self.damaged(segment, offset))
    }

    /// Finds the keys of a sealed segment, where no tail can be torn.
    pub fn scan_sealed(&self, segment: u64) -> Result<Keys> {
        // With all of it synced, a scan that does not end at a seal is damage.
        Ok(self.read_through(&mut Groups::open(self, segment)?, segment, u32::MAX)?.keys)
    }

    /// Reads the last segment. Only the parity vouches for its last sync, and that may be behind or bad,
    /// so a garbled tail may have been synced. The voting record then reads as damaged, and not as an
    /// earlier one (S6).
    pub fn scan(&self, segment: u64) -> Result<scan::Scan> {
        let read = || -> Result<_> {
            let mut groups = Groups::open(self, segment)?;
            let synced = groups.synced();
            Ok((self.read_through(&mut groups, segment, synced)?, groups.has_failed))
        };
        let (mut scan, has_failed) = read()?;
        if scan.garbled && has_failed {
            std::thread::sleep(REREAD_PAUSE);
            scan = read()?.0;
        }
        if scan.garbled {
            let key = lost_vote().key;
            let len = (HEADER_BYTES + key.len()) as u32;
            scan.keys.insert(key, Location { segment, offset: scan.end, len });
        }
        Ok(scan)
    }

    /// Reads as much of it as is synced by now, while a writer adds to it.
    pub fn scan_beside_writer(&self, segment: u64) -> Result<scan::Scan> {
        let mut groups = Groups::open(self, segment)?;
        groups.limit =
            Some(groups.synced().into()).filter(|synced| *synced > 0).unwrap_or(u64::MAX);
        self.read_through(&mut groups, segment, 0)
    }

    fn read_through(&self, groups: &mut Groups, segment: u64, synced: u32) -> Result<scan::Scan> {
        let path = self.path(segment);
        let scan =
            scan::scan(&mut *groups, self.codec(segment), segment, synced).on("read", &path)?;
        match (scan.damaged(), groups.has_failed) {
            (false, _) => Ok(scan),
            // A later try may read it, so the operator must not be told to give up the store.
            (true, true) => Err(io::Error::from(Errno::IO)).on("read", &path),
            (true, false) => Err(self.damaged(segment, scan.end)),
        }
    }

    /// Only a frame that fails as it is on the disk is read through the parity.
    fn frame(&self, file: &File, kind: Kind, key: &[u8], at: Location) -> Result<Bytes> {
        let offset = u64::from(at.offset);
        let read = |bytes: &mut [u8]| {
            let is_whole = fill(file, bytes, offset as usize)? == bytes.len();
            is_whole.then_some(()).ok_or(ErrorKind::UnexpectedEof.into())
        };
        self.checked(kind, key, at, read).or_else(|error| {
            let mut groups = Groups::open(self, at.segment)?;
            let restored = self.checked(kind, key, at, |bytes| {
                groups.seek(SeekFrom::Start(offset)).and_then(|_| groups.read_exact(bytes))
            });
            // It is damage only if the system gave the bytes both times.
            restored.map_err(|second| match second {
                StorageError::Damaged { .. } => error,
                second => second,
            })
        })
    }

    fn checked(
        &self,
        kind: Kind,
        key: &[u8],
        at: Location,
        read: impl FnOnce(&mut [u8]) -> io::Result<()>,
    ) -> Result<Bytes> {
        let damaged = || self.damaged(at.segment, at.offset);
        let mut bytes = vec![0; at.len as usize];
        match read(&mut bytes) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(damaged()),
            Err(error) => return Err(error).on("read", &self.path(at.segment)),
        }
        let codec = self.codec(at.segment);
        let (header, found) = codec.parse_head(&bytes, at.offset.into()).ok_or_else(damaged)?;
        if found != key || !codec.value_is_intact(&header, &bytes[header.head_len()..]) {
            return Err(damaged());
        }
        let value = Bytes::from(bytes).slice(header.head_len()..);
        match header.kind {
            Kind::Packed if kind == Kind::Record => unpack(&value).map(Bytes::from),
            found => (found == kind).then_some(value),
        }
        .ok_or_else(damaged)
    }

    pub(super) fn open(&self, segment: u64) -> Result<File> {
        let file = self.path(segment);
        match File::open(&file) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                Err(StorageError::FileLost { file })
            }
            other => other.on("open", &file),
        }
    }

    pub(super) fn codec(&self, segment: u64) -> Codec {
        Codec::new(&self.salt, segment)
    }

    fn damaged(&self, segment: u64, offset: u32) -> StorageError {
        StorageError::Damaged { file: self.path(segment), offset: offset.into() }
    }
}
