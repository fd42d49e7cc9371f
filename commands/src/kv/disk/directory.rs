//! The store's directory. Each file appears by a rename, so a crash leaves it whole or absent.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::damage::Finding;
use crate::kv::error::{KvError, at};

/// Holds the [`Format`]'s number.
const FORMAT: &str = "format";
/// A damaged state, which is kept until another has been built.
const DAMAGED: &str = "state.damaged";
/// The extension of a file that is being written.
pub const DRAFT: &str = "new";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A redb file.
    Redb = 1,
    /// The directory of a [`Table`](super::table::Table).
    Runs = 2,
}

impl Format {
    /// Where the state lies in the store's `dir`.
    pub fn state(self, dir: &Path) -> PathBuf {
        dir.join(if self == Self::Redb { "state.redb" } else { "state" })
    }
}

/// The format of the store in `dir`, if there is one. Changes nothing.
pub fn format(dir: &Path) -> Result<Option<Format>, KvError> {
    let path = dir.join(FORMAT);
    let has_state = || [Format::Redb, Format::Runs].iter().any(|one| one.state(dir).exists());
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => {
            let lost = KvError::Damaged("its `format` file is missing");
            return if has_state() { Err(lost) } else { Ok(None) };
        }
        bytes => bytes.map_err(at(&path))?,
    };
    match String::from_utf8_lossy(&bytes).trim().parse() {
        Ok(1) => Ok(Some(Format::Redb)),
        Ok(2) => Ok(Some(Format::Runs)),
        Ok(found @ 3..) => Err(KvError::NewerFormat { found, supported: Format::Runs as u32 }),
        _ => Err(KvError::Damaged("its `format` file holds no version")),
    }
}

/// Whether the store in `dir` replaces a damaged one, and has yet to catch up.
pub fn is_rebuilding(dir: &Path) -> bool {
    dir.join(DAMAGED).exists()
}

/// Removes the damaged state that the store in `dir` replaces.
pub fn end_rebuild(dir: &Path) -> Result<(), KvError> {
    remove(&dir.join(DAMAGED))
}

/// A store's directory, which nobody else can open meanwhile.
pub struct Directory {
    path: PathBuf,
    lock: File,
}

impl Directory {
    pub fn create_and_lock(path: &Path) -> Result<Self, KvError> {
        rota_storage::create_private_dir(path).map_err(at(path))?;
        Self::lock(path, File::try_lock)
    }

    /// Keeps the store in `path` from being opened, if there is one. Others may do the same.
    pub fn hold(path: &Path) -> Result<Option<impl Sized + use<>>, KvError> {
        path.exists().then(|| Self::lock(path, File::try_lock_shared)).transpose()
    }

    fn lock(path: &Path, take: fn(&File) -> Result<(), TryLockError>) -> Result<Self, KvError> {
        let lock = File::open(path).map_err(at(path))?;
        match take(&lock) {
            Ok(()) => Ok(Self { path: std::path::absolute(path).map_err(at(path))?, lock }),
            Err(TryLockError::WouldBlock) => Err(redb::Error::DatabaseAlreadyOpen.into()),
            Err(TryLockError::Error(error)) => Err(at(path)(error)),
        }
    }

    /// Whether a process has the store in `path` open.
    pub fn is_in_use(path: &Path) -> Result<bool, KvError> {
        match Self::hold(path) {
            Err(KvError::Database(redb::Error::DatabaseAlreadyOpen)) => Ok(true),
            other => other.map(|_| false),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// The directory for a state in the present format, which is made if there is none.
    pub fn state(&self) -> Result<PathBuf, KvError> {
        let path = Format::Runs.state(&self.path);
        fs::create_dir_all(&path).and_then(|()| self.lock.sync_all()).map_err(at(&path))?;
        Ok(path)
    }

    pub fn remove_state(&self, format: Format) -> Result<(), KvError> {
        remove(&format.state(&self.path))
    }

    /// From here on the state in the present format counts, and one in an older format is gone.
    pub fn adopt_present_format(&self) -> Result<(), KvError> {
        if format(&self.path)? != Some(Format::Runs) {
            let (path, number) = (self.path.join(FORMAT), Format::Runs as u32);
            create(&path, |mut file| writeln!(file, "{number}").map_err(at(&path)))?;
        }
        // The last process may have died between naming that file and syncing that.
        self.lock.sync_all().map_err(at(&self.path))?;
        self.remove_state(Format::Redb)
    }

    /// Takes a damaged state out of use, so that the store next opens empty.
    pub fn set_aside(&self, format: Format, finding: Finding) -> Result<(), KvError> {
        let (state, cause) = (format.state(&self.path), finding.cause);
        let (file, offset) = finding.place.unzip();
        tracing::error!(
            event = "state_damaged",
            file = %file.as_ref().unwrap_or(&state).display(),
            offset,
            "the key-value store is damaged: {cause}. It will be rebuilt from the chain; check the disk"
        );
        // This one was still being rebuilt, so the earlier one holds more.
        if is_rebuilding(&self.path) {
            remove(&state)
        } else {
            rename(&state, &self.path.join(DAMAGED))
        }
    }

    /// Sets the state aside if nothing says which format it has. The `format` file goes last, so that
    /// a crash leaves no state without one.
    pub fn clear_if_garbled(&self) -> Result<(), KvError> {
        let Err(KvError::Damaged(cause)) = format(&self.path) else { return Ok(()) };
        for format in [Format::Runs, Format::Redb] {
            if format.state(&self.path).exists() {
                self.set_aside(format, Finding { cause, place: None })?;
            }
        }
        remove(&self.path.join(FORMAT))
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough while a child process, between fork and exec, shares the file.
        let _ = self.lock.unlock();
    }
}

/// Makes the new store `copy` start from the state of the one in `dir`. It links to the files,
/// which no store ever changes, so whatever happens to the copy leaves the original alone.
pub fn link_state(dir: &Path, copy: &Path) -> Result<(), KvError> {
    let format = match format(dir) {
        Ok(Some(format)) => format,
        Ok(None) | Err(KvError::Damaged(_)) => return Ok(()),
        Err(error) => return Err(error),
    };
    let link = || {
        let (from, to) = (std::path::absolute(format.state(dir))?, format.state(copy));
        fs::write(copy.join(FORMAT), (format as u32).to_string())?;
        if from.is_dir() {
            fs::create_dir(&to)?;
            for entry in fs::read_dir(from)? {
                let entry = entry?;
                std::os::unix::fs::symlink(entry.path(), to.join(entry.file_name()))?;
            }
        } else if from.exists() {
            std::os::unix::fs::symlink(from, to)?;
        }
        Ok(())
    };
    link().map_err(at(copy))
}

/// Has `fill` write a file, which then takes the name `path`.
pub fn create(path: &Path, fill: impl FnOnce(&File) -> Result<(), KvError>) -> Result<(), KvError> {
    let draft = path.with_extension(DRAFT);
    let file = File::create(&draft).map_err(at(&draft))?;
    // It may be large, and the disk full.
    fill(&file)
        .and_then(|()| file.sync_all().map_err(at(&draft)))
        .inspect_err(|_| _ = fs::remove_file(&draft))?;
    rename(&draft, path)
}

fn rename(from: &Path, to: &Path) -> Result<(), KvError> {
    fs::rename(from, to).and_then(|()| sync_parent(to)).map_err(at(to))
}

/// Removes a file or a directory, if it is there.
fn remove(path: &Path) -> Result<(), KvError> {
    match if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) } {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(()),
        outcome => outcome.and_then(|()| sync_parent(path)).map_err(at(path)),
    }
}

fn sync_parent(path: &Path) -> io::Result<()> {
    sync(path.parent().unwrap_or(path))
}

pub fn sync(dir: &Path) -> io::Result<()> {
    File::open(dir)?.sync_all()
}
