//! The record on disk: a mark, a format, the record in borsh, and the hash of all three.
//!
//! It is replaced whole, so a crash leaves the old one or the new, and any other content is damage.

use std::fs::{self, DirBuilder, File, OpenOptions, TryLockError};
use std::io::{self, ErrorKind, Read, Write};
use std::os::unix::fs::{DirBuilderExt, OpenOptionsExt};
use std::path::{Path, PathBuf};

use borsh::BorshDeserialize;

use super::error::SignerError;
use super::record::Record;

const NAME: &str = "signer.record";
const MARK: [u8; 12] = *b"rota signer\n";
const FORMAT: u16 = 1;
/// Several times the record of the most shards.
const MAX_BYTES: u64 = 32 << 20;

pub struct RecordFile {
    /// Locked for as long as it is open.
    home: File,
    path: PathBuf,
}

impl RecordFile {
    /// For a record that has yet to be written.
    pub fn prepare(home: &Path) -> Result<Self, SignerError> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(home);
        let made = made.and_then(|()| File::open(home.join(".."))?.sync_all());
        made.map_err(|error| SignerError::Io(home.into(), error))?;
        let file = Self::lock(home)?;
        if file.path.symlink_metadata().is_ok() {
            Err(SignerError::Exists(file.path))
        } else {
            Ok(file)
        }
    }

    pub fn open(home: &Path) -> Result<(Self, Record), SignerError> {
        let (file, mut bytes) = (Self::lock(home)?, Vec::new());
        let read = File::open(&file.path).and_then(|it| it.take(MAX_BYTES).read_to_end(&mut bytes));
        // The last run may have died between its rename and its sync, and what it recorded is
        // signed again without a write.
        read.and_then(|_| file.home.sync_all()).map_err(|error| failure(&file.path, error))?;
        let damaged = || SignerError::Damaged(file.path.clone());
        let whole = bytes.split_last_chunk().filter(|(rest, hash)| blake3::hash(rest) == **hash);
        let mut rest = whole.and_then(|(rest, _)| rest.strip_prefix(&MARK)).ok_or_else(damaged)?;
        let record = match u16::deserialize(&mut rest).map_err(|_| damaged())? {
            FORMAT => borsh::from_slice(rest).map_err(|_| damaged())?,
            other => return Err(SignerError::Format(file.path, other)),
        };
        Ok((file, record))
    }

    fn lock(home: &Path) -> Result<Self, SignerError> {
        let path = home.join(NAME);
        let folder = File::open(home).map_err(|error| failure(&path, error))?;
        match folder.try_lock() {
            Ok(()) => Ok(Self { home: folder, path }),
            Err(TryLockError::WouldBlock) => Err(SignerError::InUse(home.into())),
            Err(TryLockError::Error(error)) => Err(failure(&path, error)),
        }
    }

    /// Returns once `record` would outlast a power cut.
    pub fn write(&self, record: &Record) -> Result<(), SignerError> {
        let write = || {
            let mut bytes = borsh::to_vec(&(MARK, FORMAT, record))?;
            bytes.extend(blake3::hash(&bytes).as_bytes());
            let draft = self.path.with_added_extension("new");
            let mut file = OpenOptions::new()
                .write(true)
                .create(true)
                .truncate(true)
                .mode(0o600)
                .open(&draft)?;
            file.write_all(&bytes)?;
            file.sync_all()?;
            fs::rename(&draft, &self.path)?;
            self.home.sync_all()
        };
        write().map_err(|error| SignerError::Io(self.path.clone(), error))
    }
}

fn failure(path: &Path, error: io::Error) -> SignerError {
    match error.kind() {
        ErrorKind::NotFound => SignerError::Missing(path.into()),
        _ => SignerError::Io(path.into(), error),
    }
}
