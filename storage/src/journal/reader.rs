//! Reads and checks the frames of segments.

use std::fs::File;
use std::io::ErrorKind;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use bytes::Bytes;

use super::frame::{Codec, HEADER_BYTES, Kind};
use super::location::{Keys, Location, SealId, segment_path};
use super::scan;
use crate::error::{Context, Result, StorageError};

const SEAL_BYTES: u32 = (HEADER_BYTES + size_of::<SealId>()) as u32;

/// Reads segments. It shares no lock with the writer, so a read never waits for a sync.
#[derive(Clone)]
pub struct Journal {
    pub dir: PathBuf,
    salt: [u8; 32],
}

impl Journal {
    pub fn new(dir: &Path, salt: [u8; 32]) -> Self {
        Self { dir: dir.to_owned(), salt }
    }

    pub fn path(&self, segment: u64) -> PathBuf {
        segment_path(&self.dir, segment)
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
        let scan = self.read_through(segment, u32::MAX)?;
        if scan.sealed { Ok(scan.keys) } else { Err(self.damaged(segment, scan.end)) }
    }

    pub fn scan(&self, segment: u64) -> Result<scan::Scan> {
        let scan = self.read_through(segment, 0)?;
        if scan.damaged() { Err(self.damaged(segment, scan.end)) } else { Ok(scan) }
    }

    fn read_through(&self, segment: u64, synced: u32) -> Result<scan::Scan> {
        scan::scan(self.open(segment)?, self.codec(segment), segment, synced)
            .on("read", &self.path(segment))
    }

    fn frame(&self, file: &File, kind: Kind, key: &[u8], at: Location) -> Result<Bytes> {
        let damaged = || self.damaged(at.segment, at.offset);
        let mut bytes = vec![0; at.len as usize];
        match file.read_exact_at(&mut bytes, at.offset.into()) {
            Ok(()) => {}
            Err(error) if error.kind() == ErrorKind::UnexpectedEof => return Err(damaged()),
            Err(error) => return Err(error).on("read", &self.path(at.segment)),
        }
        let codec = self.codec(at.segment);
        let (header, found) = codec.parse_head(&bytes, at.offset.into()).ok_or_else(damaged)?;
        let value = header.head_len()..;
        if header.kind != kind
            || found != key
            || !codec.value_is_intact(&header, &bytes[value.clone()])
        {
            return Err(damaged());
        }
        Ok(Bytes::from(bytes).slice(value))
    }

    fn open(&self, segment: u64) -> Result<File> {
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
