//! A file that checks every byte before the database sees it.
//!
//! redb trusts what it reads, so a changed byte in a branch or a key would make it lose keys or
//! panic, which no check of a record could catch. Here each 512-byte sector ends with a CRC-32 of
//! its contents and its number, and each 4 KiB page takes nine sectors. A disk writes a sector
//! whole or not at all, so a power cut leaves every checksum true and needs no sync of its own.

use std::io;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError, Weak};

use redb::{BackendError, StorageBackend};

use super::damage::Damage;

/// The database's unit. It reads and writes whole pages, and a header at the start of the first.
pub const PAGE_BYTES: usize = 4096;
const SECTOR_BYTES: usize = 512;
const PAYLOAD_BYTES: usize = SECTOR_BYTES - size_of::<u32>();
const SECTORS_PER_PAGE: usize = PAGE_BYTES.div_ceil(PAYLOAD_BYTES);
const STORED_PAGE_BYTES: u64 = (SECTORS_PER_PAGE * SECTOR_BYTES) as u64;

/// How much one step of a scrub reads. Writes wait for it.
pub const SCRUB_STEP_BYTES: u64 = 256 << 10;

type Sector = [u8; SECTOR_BYTES];

#[derive(Debug)]
pub struct CheckedFile(Arc<Inner>);

#[derive(Debug)]
struct Inner {
    file: Box<dyn StorageBackend>,
    damage: Damage,
    /// Keeps a scrub from seeing half a write. The database never reads a page that it is writing.
    changing: Mutex<()>,
}

impl CheckedFile {
    pub fn new(file: impl StorageBackend, damage: Damage) -> Self {
        Self(Arc::new(Inner { file: Box::new(file), damage, changing: Mutex::new(()) }))
    }

    pub fn scrubber(&self) -> Scrubber {
        Scrubber(Arc::downgrade(&self.0))
    }
}

impl StorageBackend for CheckedFile {
    fn len(&self) -> Result<u64, BackendError> {
        Ok(self.0.stored_len()? / STORED_PAGE_BYTES * PAGE_BYTES as u64)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let count = out.len() / PAGE_BYTES * SECTORS_PER_PAGE
            + (out.len() % PAGE_BYTES).div_ceil(PAYLOAD_BYTES);
        let start = stored_offset(offset)?;
        let sectors = self.0.read(start, count)?;
        let parts = out.chunks_mut(PAGE_BYTES).flat_map(|page| page.chunks_mut(PAYLOAD_BYTES));
        for ((part, sector), at) in parts.zip(&sectors).zip(offsets(start)) {
            self.0.check(sector, at)?;
            part.copy_from_slice(&sector[..part.len()]);
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        let _changing = self.0.lock();
        self.0.file.set_len(stored_offset(length)?)
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        self.0.file.sync_data()
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let start = stored_offset(offset)?;
        let parts = data.chunks(PAGE_BYTES).flat_map(|page| page.chunks(PAYLOAD_BYTES));
        let mut sectors = Vec::with_capacity(data.len().div_ceil(PAGE_BYTES) * SECTORS_PER_PAGE);
        sectors.extend(parts.zip(offsets(start)).map(|(part, at)| {
            let mut sector = [0; SECTOR_BYTES];
            sector[..part.len()].copy_from_slice(part);
            let checksum = checksum(&sector, at);
            sector[PAYLOAD_BYTES..].copy_from_slice(&checksum);
            sector
        }));
        let _changing = self.0.lock();
        self.0.file.write(start, sectors.as_flattened())
    }

    fn close(&self) -> Result<(), BackendError> {
        self.0.file.close()
    }
}

/// Checks a file from end to end, past the database's cache. It does not keep the file open.
#[derive(Clone)]
pub struct Scrubber(Weak<Inner>);

impl Scrubber {
    /// Checks one step from `start`, which is 0 or what the last step gave. Gives `None` at the
    /// file's end, or once the file is closed.
    pub fn step(&self, start: u64) -> Result<Option<u64>, BackendError> {
        let Some(inner) = self.0.upgrade() else { return Ok(None) };
        let changing = inner.lock();
        let end = inner.stored_len()?.min(start + SCRUB_STEP_BYTES);
        if end <= start {
            return Ok(None);
        }
        let sectors = inner.read(start, (end - start) as usize / SECTOR_BYTES)?;
        drop(changing);
        for (sector, at) in sectors.iter().zip(offsets(start)) {
            // Room that was never written. If it once was, a read of it still fails its check.
            if *sector != [0; SECTOR_BYTES] {
                inner.check(sector, at)?;
            }
        }
        Ok(Some(end))
    }
}

impl Inner {
    fn stored_len(&self) -> Result<u64, BackendError> {
        match self.file.len()? {
            length if length % STORED_PAGE_BYTES == 0 => Ok(length),
            length => Err(self.damaged("its file ends within a page", length)),
        }
    }

    fn read(&self, start: u64, count: usize) -> Result<Vec<Sector>, BackendError> {
        let mut sectors = vec![[0; SECTOR_BYTES]; count];
        match self.file.read(start, sectors.as_flattened_mut()) {
            Err(BackendError::Io(error))
                if error.kind() == io::ErrorKind::UnexpectedEof
                    || error.raw_os_error() == Some(libc::EIO) =>
            {
                Err(self.damaged("a part of its file cannot be read", start))
            }
            outcome => outcome.map(|()| sectors),
        }
    }

    fn check(&self, sector: &Sector, offset: u64) -> Result<(), BackendError> {
        if sector[PAYLOAD_BYTES..] == checksum(sector, offset) {
            return Ok(());
        }
        Err(self.damaged("a sector fails its checksum", offset))
    }

    fn damaged(&self, cause: &'static str, offset: u64) -> BackendError {
        self.damage.report(cause, Some(offset));
        io::Error::new(io::ErrorKind::InvalidData, cause).into()
    }

    fn lock(&self) -> MutexGuard<'_, ()> {
        self.changing.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// It covers the sector's place, so that one that was written elsewhere does not pass.
fn checksum(sector: &Sector, offset: u64) -> [u8; 4] {
    let mut hasher = crc32fast::Hasher::new_with_initial((offset / SECTOR_BYTES as u64) as u32);
    hasher.update(&sector[..PAYLOAD_BYTES]);
    hasher.finalize().to_le_bytes()
}

fn stored_offset(offset: u64) -> io::Result<u64> {
    let is_page = offset.is_multiple_of(PAGE_BYTES as u64);
    let stored = (offset / PAGE_BYTES as u64).checked_mul(STORED_PAGE_BYTES).filter(|_| is_page);
    stored.ok_or_else(|| io::Error::other(format!("no page starts at offset {offset}")))
}

fn offsets(start: u64) -> impl Iterator<Item = u64> {
    (start..).step_by(SECTOR_BYTES)
}
