//! The store's directory. Each file appears by a rename, so a crash leaves it whole or absent.

use std::fs::{self, File, TryLockError};
use std::io::{self, Write};
use std::path::{Path, PathBuf};

use super::damage::Finding;
use crate::kv::error::KvError;

/// Holds the [`Format`]'s number. It is a file of its own because opening a database writes to it.
const FORMAT: &str = "format";
pub const STATE: &str = "state.redb";
/// A whole state in the present format, which waits for `format` to say so.
const UPGRADED: &str = "state.upgraded";
/// A damaged state, which is kept until another has been built.
pub const DAMAGED: &str = "state.damaged";

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Format {
    /// A plain redb file.
    Plain = 1,
    /// The same tables in a [`CheckedFile`](super::checked::CheckedFile).
    Checked = 2,
}

/// The format of the store in `dir`, if there is one. Changes nothing.
pub fn format(dir: &Path) -> Result<Option<Format>, KvError> {
    let path = dir.join(FORMAT);
    let bytes = match fs::read(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound && !dir.join(STATE).exists() => {
            return Ok(None);
        }
        bytes => bytes.map_err(at(&path))?,
    };
    match String::from_utf8_lossy(&bytes).trim().parse() {
        Ok(1) => Ok(Some(Format::Plain)),
        Ok(2) => Ok(Some(Format::Checked)),
        Ok(found @ 3..) => Err(KvError::NewerFormat { found, supported: Format::Checked as u32 }),
        _ => Err(KvError::Damaged("its `format` file holds no version")),
    }
}

/// The file that holds the state in `dir`, if there is one, open for reading. Changes nothing.
pub fn read_state(dir: &Path) -> Result<Option<(Format, File)>, KvError> {
    let Some(format) = format(dir)? else { return Ok(None) };
    let is_upgrading = format == Format::Checked && dir.join(UPGRADED).exists();
    let path = dir.join(if is_upgrading { UPGRADED } else { STATE });
    match File::open(&path) {
        Err(error) if error.kind() == io::ErrorKind::NotFound => Ok(None),
        file => Ok(Some((format, file.map_err(at(&path))?))),
    }
}

/// A store's directory, which nobody else can open meanwhile.
pub struct Directory {
    path: PathBuf,
    lock: File,
}

impl Directory {
    pub fn lock(path: &Path) -> Result<Self, KvError> {
        rota_storage::create_private_dir(path).map_err(at(path))?;
        let lock = File::open(path).map_err(at(path))?;
        match lock.try_lock() {
            Ok(()) => Ok(Self { path: std::path::absolute(path).map_err(at(path))?, lock }),
            Err(TryLockError::WouldBlock) => Err(redb::Error::DatabaseAlreadyOpen.into()),
            Err(TryLockError::Error(error)) => Err(at(path)(error)),
        }
    }

    pub fn path(&self) -> &Path {
        &self.path
    }

    /// Has `fill` write the state in the present format, for [`open_state`](Self::open_state) to
    /// put in the place of the old one.
    pub fn stage_upgrade(
        &self,
        fill: impl FnOnce(File) -> Result<(), KvError>,
    ) -> Result<(), KvError> {
        self.create(UPGRADED, fill)
    }

    /// Opens the state's file, which `initialise` fills if there is none. A state in an older
    /// format must have been upgraded or set aside.
    pub fn open_state(
        &self,
        initialise: impl FnOnce(File) -> Result<(), KvError>,
    ) -> Result<File, KvError> {
        if format(&self.path)? != Some(Format::Checked) {
            let write = |mut file: File| writeln!(file, "{}", Format::Checked as u32);
            self.create(FORMAT, |file| write(file).map_err(at(&self.path)))?;
        }
        if self.has(UPGRADED)? {
            self.rename(UPGRADED, STATE)?;
        } else if !self.has(STATE)? {
            self.create(STATE, initialise)?;
        }
        let path = self.path.join(STATE);
        File::options().read(true).write(true).open(&path).map_err(at(&path))
    }

    /// Takes a damaged state out of use, so that the store next opens empty.
    pub fn set_aside(&self, Finding { cause, offset }: Finding) -> Result<(), KvError> {
        let file = self.path.join(STATE);
        tracing::error!(
            event = "state_damaged",
            file = %file.display(),
            offset,
            "the key-value store is damaged: {cause}. It will be rebuilt from the chain; check the disk"
        );
        // This one was still being rebuilt, so the earlier one holds more.
        if self.has(DAMAGED)? {
            return fs::remove_file(&file).and_then(|()| self.lock.sync_all()).map_err(at(&file));
        }
        self.rename(STATE, DAMAGED)
    }

    /// Sets the state aside if nothing says which format it has. The `format` file goes last, so that
    /// a crash leaves no state without one.
    pub fn clear_if_garbled(&self) -> Result<(), KvError> {
        let Err(KvError::Damaged(cause)) = format(&self.path) else { return Ok(()) };
        if self.has(UPGRADED)? {
            self.rename(UPGRADED, STATE)?;
        }
        if self.has(STATE)? {
            self.set_aside(Finding { cause, offset: None })?;
        }
        let file = self.path.join(FORMAT);
        fs::remove_file(&file).and_then(|()| self.lock.sync_all()).map_err(at(&file))
    }

    fn has(&self, name: &str) -> Result<bool, KvError> {
        let path = self.path.join(name);
        path.try_exists().map_err(at(&path))
    }

    fn create(
        &self,
        name: &str,
        fill: impl FnOnce(File) -> Result<(), KvError>,
    ) -> Result<(), KvError> {
        let draft = self.path.join(name).with_extension("new");
        let mut options = File::options();
        let file = options.read(true).write(true).create(true).truncate(true).open(&draft);
        let file = file.map_err(at(&draft))?;
        // It may be large, and the disk full.
        fill(file.try_clone().map_err(at(&draft))?).inspect_err(|_| _ = fs::remove_file(&draft))?;
        file.sync_all().map_err(at(&draft))?;
        self.rename(&draft, name)
    }

    fn rename(&self, from: impl AsRef<Path>, to: &str) -> Result<(), KvError> {
        let to = self.path.join(to);
        fs::rename(self.path.join(from), &to).and_then(|()| self.lock.sync_all()).map_err(at(&to))
    }
}

impl Drop for Directory {
    fn drop(&mut self) {
        // Closing is not enough while a child process, between fork and exec, shares the file.
        let _ = self.lock.unlock();
    }
}

fn at(path: &Path) -> impl FnOnce(io::Error) -> KvError {
    move |cause| KvError::File { path: path.to_owned(), cause }
}
