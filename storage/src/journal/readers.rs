//! The lock with which those who read beside a writer put off the removal of files.

use std::fs::File;
use std::io::ErrorKind;
use std::path::Path;

use crate::error::{Context, Result};

pub const NAME: &str = "readers";

/// A lock on an empty file.
pub struct Readers(Option<File>);

impl Readers {
    pub fn create(dir: &Path) -> Result<()> {
        let path = dir.join(NAME);
        File::options().append(true).create(true).open(&path).on("create", &path).map(drop)
    }

    /// Waits for any removal to end. A writer of format 1 has no such file, and heeds no reader.
    pub fn join(dir: &Path) -> Result<Self> {
        let path = dir.join(NAME);
        match File::open(&path) {
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(Self(None)),
            file => file
                .and_then(|file| file.lock_shared().map(|()| Self(Some(file))))
                .on("lock", &path),
        }
    }

    /// Keeps readers out, unless there is one already.
    pub fn exclude(dir: &Path) -> Option<Self> {
        let file = File::open(dir.join(NAME)).ok();
        let is_read =
            |file: &File| matches!(file.try_lock(), Err(std::fs::TryLockError::WouldBlock));
        (!file.as_ref().is_some_and(is_read)).then_some(Self(file))
    }
}

impl Drop for Readers {
    fn drop(&mut self) {
        // As for the directory's lock, closing is not enough.
        self.0.iter().for_each(|file| _ = file.unlock());
    }
}
