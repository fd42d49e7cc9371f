//! The store's directory: its lock, its creation, and whether all its files are there.

use std::fs::{self, File, TryLockError};
use std::io::{BufReader, ErrorKind, Read};
use std::path::Path;
use std::thread;
use std::time::{Duration, Instant};

use super::files::{random, sync_dir};
use super::frame::HEADER_BYTES;
use super::location::{EXTENSION, segment_path};
use super::manifest::{self, Manifest};
use super::parity;
use super::reader::Journal;
use super::writer::Segment;
use crate::error::{Context, Result, StorageError};
use crate::private::create_private_dir;

const READER_WAIT: Duration = Duration::from_secs(10);

/// Held on the directory itself: there is no lock file to delete by mistake, and a store that is
/// refused stays untouched.
pub struct Lock(File);

impl Lock {
    /// Excludes all others. It waits a little for readers, so that a look at a store does not
    /// make a node's start fail.
    pub fn take(dir: &Path) -> Result<Self> {
        let deadline = Instant::now() + READER_WAIT;
        loop {
            match Self::acquire(dir, File::try_lock) {
                Err(StorageError::Locked { .. }) if Instant::now() < deadline => {
                    drop(Self::share(dir)?);
                    thread::sleep(Duration::from_millis(10));
                }
                outcome => return outcome,
            }
        }
    }

    /// Excludes a writer.
    pub fn share(dir: &Path) -> Result<Self> {
        Self::acquire(dir, File::try_lock_shared)
    }

    fn acquire(
        dir: &Path,
        lock: fn(&File) -> std::result::Result<(), TryLockError>,
    ) -> Result<Self> {
        let file = match File::open(dir) {
            Err(error) if error.kind() == ErrorKind::NotFound => {
                return Err(StorageError::Missing { dir: dir.into() });
            }
            other => other.on("open", dir)?,
        };
        match lock(&file) {
            Ok(()) => Ok(Self(file)),
            Err(TryLockError::WouldBlock) => Err(StorageError::Locked { dir: dir.into() }),
            Err(TryLockError::Error(error)) => Err(error).on("lock", dir),
        }
    }
}

impl Drop for Lock {
    fn drop(&mut self) {
        // Closing is not enough while a child process, between fork and exec, shares the file.
        let _ = self.0.unlock();
    }
}

/// Makes `dir` and its parents, durably and for their owner alone.
pub fn make(dir: &Path) -> Result<()> {
    create_private_dir(dir).on("create", dir)?;
    // An interrupted attempt may have made any of the parents, so all are synced. One that we may
    // not read or that cannot be synced (a read-only root) is not one that we made.
    for parent in fs::canonicalize(dir).on("find", dir)?.ancestors().skip(1) {
        match sync_dir(parent) {
            Err(StorageError::Io { cause, .. })
                if matches!(
                    cause.kind(),
                    ErrorKind::PermissionDenied
                        | ErrorKind::InvalidInput
                        | ErrorKind::ReadOnlyFilesystem
                ) => {}
            other => other?,
        }
    }
    Ok(())
}

/// Writes an empty journal. The manifest comes last, so half a store does not open.
pub fn initialise(dir: &Path) -> Result<()> {
    match check(dir) {
        Err(StorageError::Missing { .. }) => {}
        Ok(_) | Err(StorageError::Damaged { .. } | StorageError::FileLost { .. }) => {
            return Err(StorageError::Exists { dir: dir.into() });
        }
        Err(error) => return Err(error),
    }
    let manifest = Manifest { version: manifest::VERSION, salt: random(dir)?, first: 1, last: 1 };
    Segment::create(&Journal::new(dir, manifest.salt), manifest.last)?;
    manifest.write(dir)
}

/// Whether anything but zeros follows a segment's first mark.
fn has_records(segment: &Path) -> std::io::Result<bool> {
    let mut rest = BufReader::new(File::open(segment)?).bytes().skip(HEADER_BYTES);
    Ok(rest.find(|byte| !matches!(byte, Ok(0))).transpose()?.is_some())
}

/// Reads the manifest and sees that the directory agrees with it. Changes nothing.
pub fn check(dir: &Path) -> Result<Manifest> {
    let manifest = Manifest::read(dir)?;
    let present = numbered(dir, EXTENSION)?;
    // A crash may leave the next segment made but not yet named, and so still without records.
    let last = manifest.map_or(0, |manifest| manifest.last);
    for &segment in present.iter().filter(|&&segment| segment > last) {
        let path = segment_path(dir, segment);
        if segment - 1 > last || has_records(&path).on("read", &path)? {
            let file = dir.join(manifest::NAME);
            return Err(match manifest {
                Some(_) => StorageError::Damaged { file, offset: 0 },
                None => StorageError::FileLost { file },
            });
        }
    }
    let manifest = manifest.ok_or_else(|| StorageError::Missing { dir: dir.into() })?;
    match (manifest.first..=last).find(|segment| present.binary_search(segment).is_err()) {
        Some(lost) => Err(StorageError::FileLost { file: segment_path(dir, lost) }),
        None => Ok(manifest),
    }
}

/// Removes the segments before `first`, with their parity.
pub fn remove_segments(dir: &Path, first: u64) -> Result<()> {
    [EXTENSION, parity::EXTENSION].iter().try_for_each(|kind| remove_before(dir, kind, first))
}

/// Removes the files numbered below `first`. If a crash brings any back, they are still below it.
pub fn remove_before(dir: &Path, extension: &str, first: u64) -> Result<()> {
    for number in numbered(dir, extension)?.into_iter().take_while(|&number| number < first) {
        let path = dir.join(format!("{number:010}{extension}"));
        fs::remove_file(&path).on("remove", &path)?;
    }
    Ok(())
}

/// In order, the numbers of the entries of `dir` whose names the store could have given.
pub fn numbered(dir: &Path, extension: &str) -> Result<Vec<u64>> {
    let entries = match fs::read_dir(dir) {
        Err(error) if error.kind() == ErrorKind::NotFound => return Ok(Vec::new()),
        other => other.on("list", dir)?,
    };
    let mut numbers = Vec::new();
    for entry in entries {
        let name = entry.on("list", dir)?.file_name();
        let Some(stem) = name.to_str().and_then(|name| name.strip_suffix(extension)) else {
            continue;
        };
        numbers.extend(stem.parse::<u64>().ok().filter(|number| format!("{number:010}") == stem));
    }
    numbers.sort_unstable();
    Ok(numbers)
}
