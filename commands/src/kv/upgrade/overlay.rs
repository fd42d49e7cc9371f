//! A file whose writes stay in memory, since merely opening a database writes to it.

use std::collections::BTreeMap;
use std::sync::{Mutex, MutexGuard, PoisonError};

use redb::{BackendError, StorageBackend};

/// The unit in which the database reads and writes.
const PAGE_BYTES: usize = 4096;

#[derive(Debug)]
pub struct Overlay<B> {
    file: B,
    changes: Mutex<Changes>,
}

#[derive(Debug, Default)]
struct Changes {
    length: Option<u64>,
    /// By offset.
    pages: BTreeMap<u64, [u8; PAGE_BYTES]>,
}

impl<B> Overlay<B> {
    pub fn new(file: B) -> Self {
        Self { file, changes: Mutex::default() }
    }

    fn changes(&self) -> MutexGuard<'_, Changes> {
        self.changes.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl<B: StorageBackend> StorageBackend for Overlay<B> {
    fn len(&self) -> Result<u64, BackendError> {
        self.changes().length.map_or_else(|| self.file.len(), Ok)
    }

    fn read(&self, offset: u64, out: &mut [u8]) -> Result<(), BackendError> {
        let changes = self.changes();
        for (part, at) in out.chunks_mut(PAGE_BYTES).zip((offset..).step_by(PAGE_BYTES)) {
            match changes.pages.get(&at) {
                Some(page) => part.copy_from_slice(&page[..part.len()]),
                None => self.file.read(at, part)?,
            }
        }
        Ok(())
    }

    fn set_len(&self, length: u64) -> Result<(), BackendError> {
        self.changes().length = Some(length);
        Ok(())
    }

    fn sync_data(&self) -> Result<(), BackendError> {
        Ok(())
    }

    fn write(&self, offset: u64, data: &[u8]) -> Result<(), BackendError> {
        let mut changes = self.changes();
        for (part, at) in data.chunks(PAGE_BYTES).zip((offset..).step_by(PAGE_BYTES)) {
            changes.pages.entry(at).or_insert([0; PAGE_BYTES])[..part.len()].copy_from_slice(part);
        }
        Ok(())
    }
}
