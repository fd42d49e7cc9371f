//! The directory in which a host keeps its shards, and its roll of them.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::{self, Write};
use std::path::{Path, PathBuf};
use std::time::{SystemTime, UNIX_EPOCH};

use borsh::{BorshDeserialize, BorshSerialize};

use super::calling::Calling;
use super::handle::ShardHostError;
use crate::library::data::make_private;
use crate::shards::model::{pack, unpack};
use crate::{DataDir, DataError, Digest, Epoch, Shard, Timestamp};

const ROLL: &str = "shards.roll";

pub fn wall_clock() -> Timestamp {
    Timestamp(
        SystemTime::now().duration_since(UNIX_EPOCH).map_or(0, |time| time.as_millis() as u64),
    )
}

#[derive(Clone, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Duty {
    Serving(Calling) = 0,
    /// It has been, and only a committee after this epoch can call it back.
    Ended(Epoch) = 1,
}

#[derive(Clone, Default, BorshSerialize, BorshDeserialize)]
struct Roll {
    /// When this home took the place of one that was lost.
    replaced: Option<Timestamp>,
    duties: BTreeMap<Shard, Duty>,
}

/// A host's directory. It has a data directory `shard-N` for each shard, and a roll of the shards in
/// which the key has ever signed, so that none of them gets a blank voting record twice.
pub struct Home {
    path: PathBuf,
    roll: Roll,
    _lock: File,
}

impl Home {
    /// Makes a home for a key that has never signed in this network. Never fall back on this when
    /// [`open`](Self::open) fails: that case is for [`replace_lost`](Self::replace_lost).
    ///
    /// # Errors
    /// If there is one already, or it cannot be written.
    pub fn create(path: impl AsRef<Path>) -> Result<(), ShardHostError> {
        Self::make(path.as_ref(), Roll::default())
    }

    /// Makes a home in place of one that is gone. The host finds its shards again. In those that
    /// were founded before now it signs nothing until that is safe.
    ///
    /// # Errors
    /// As for [`create`](Self::create).
    pub fn replace_lost(path: impl AsRef<Path>) -> Result<(), ShardHostError> {
        Self::make(path.as_ref(), Roll { replaced: Some(wall_clock()), ..Roll::default() })
    }

    /// Opens a home that was made earlier.
    ///
    /// # Errors
    /// If its roll is gone, damaged or from a later release, or another process has it open.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, ShardHostError> {
        let path = path.as_ref();
        let open = || {
            let lock = lock(path)?;
            let (roll, checksum): (Roll, Digest) = unpack(&fs::read(path.join(ROLL))?)?;
            if checksum != Digest::of(ROLL, &roll) {
                return Err(io::Error::other("it is damaged"));
            }
            Ok(Self { path: path.into(), roll, _lock: lock })
        };
        open().map_err(|cause| failure(path, cause))
    }

    fn make(path: &Path, roll: Roll) -> Result<(), ShardHostError> {
        make_private(path)?;
        let make = || {
            let _lock = lock(path)?;
            match path.join(ROLL).try_exists()? {
                true => Err(io::ErrorKind::AlreadyExists.into()),
                false => write(path, &roll),
            }
        };
        make().map_err(|cause| failure(path, cause))
    }

    pub(super) fn duties(&self) -> &BTreeMap<Shard, Duty> {
        &self.roll.duties
    }

    pub(super) fn serving(&self) -> impl Iterator<Item = &Calling> {
        self.roll.duties.values().filter_map(|duty| match duty {
            Duty::Serving(calling) => Some(calling),
            Duty::Ended(_) => None,
        })
    }

    pub(super) fn set_duty(&mut self, shard: Shard, duty: Duty) -> Result<(), ShardHostError> {
        let mut roll = self.roll.clone();
        roll.duties.insert(shard, duty);
        write(&self.path, &roll).map_err(|cause| failure(&self.path, cause))?;
        self.roll = roll;
        Ok(())
    }

    pub(super) fn path_of(&self, shard: Shard) -> PathBuf {
        self.path.join(format!("shard-{shard}"))
    }

    /// Opens or makes the shard's data directory, and enters the shard in the roll.
    pub(super) fn enter(&mut self, calling: &Calling) -> Result<DataDir, ShardHostError> {
        let (shard, path) = (calling.shard, self.path_of(calling.shard));
        let is_later = |replaced: Timestamp| {
            calling.charter.as_ref().is_some_and(|charter| {
                let drift = charter.first.0.spec().timing.max_clock_drift.as_millis() as u64;
                charter.at.0 > replaced.0.saturating_add(2 * drift)
            })
        };
        let is_new = !self.duties().contains_key(&shard) && self.roll.replaced.is_none_or(is_later);
        let data = match DataDir::open(&path) {
            Err(DataError::Missing(_)) if is_new => {
                DataDir::create(&path).and_then(|()| DataDir::open(&path))?
            }
            // With the application's files still there, it is for the operator to say what happened.
            Err(DataError::Missing(_))
                if path.read_dir().map_or(true, |mut it| it.next().is_none()) =>
            {
                tracing::warn!(
                    event = "shard_data_lost",
                    shard = shard.0,
                    "the shard is fetched anew"
                );
                DataDir::replace_lost(&path)?
            }
            other => other?,
        };
        if !matches!(self.duties().get(&shard), Some(Duty::Serving(own)) if own == calling) {
            self.set_duty(shard, Duty::Serving(calling.clone()))?;
        }
        Ok(data)
    }
}

fn lock(path: &Path) -> io::Result<File> {
    let directory = File::open(path)?;
    directory.try_lock().map_err(|_| io::Error::other("another process has it open"))?;
    Ok(directory)
}

fn write(path: &Path, roll: &Roll) -> io::Result<()> {
    let draft = path.join(ROLL).with_extension("new");
    let mut file = File::create(&draft)?;
    file.write_all(&pack(&(roll, Digest::of(ROLL, roll))))?;
    file.sync_all()?;
    fs::rename(draft, path.join(ROLL))?;
    File::open(path)?.sync_all()
}

fn failure(path: &Path, cause: io::Error) -> ShardHostError {
    ShardHostError::Roll { path: path.join(ROLL), cause }
}
