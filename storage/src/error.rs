//! Why a store cannot be opened or used.

use std::io;
use std::path::{Path, PathBuf};

use rota_engine::{MAX_CHUNK_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES};

pub(crate) type Result<T> = std::result::Result<T, StorageError>;

const RECOVERY: &str = "A running node fetches old blocks and chunks again from its peers. Only if \
    it cannot start, move the store's whole directory aside and treat it as one that lost its disk. \
    Do not cut the journal short or restore an older copy: a validator that forgets a vote may sign \
    twice";

/// Why a store cannot be opened or used. Each message is complete, its cause included.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum StorageError {
    /// The directory does not exist or holds no store, so any voting record is gone (S6).
    #[error("there is no store in {dir:?}")]
    Missing {
        /// The store's directory.
        dir: PathBuf,
    },
    /// A store cannot be created over another, or over what is left of one.
    #[error("there is already a store in {dir:?}")]
    Exists {
        /// The store's directory.
        dir: PathBuf,
    },
    /// The store is open already, in this process or another.
    #[error("the store in {dir:?} is in use: stop the other process that has it open")]
    Locked {
        /// The store's directory.
        dir: PathBuf,
    },
    /// A later release wrote the store. Nothing was changed.
    #[error(
        "the store in {dir:?} has format version {found}, and this release reads up to version \
         {supported}: run a newer release"
    )]
    NewerFormat {
        /// The store's directory.
        dir: PathBuf,
        /// The store's version.
        found: u32,
        /// The highest version that this release reads.
        supported: u32,
    },
    /// Bytes that had been synced are no longer what was written.
    #[error("{file:?} is damaged at offset {offset}. {RECOVERY}")]
    Damaged {
        /// The damaged file.
        file: PathBuf,
        /// Where the first bad record starts.
        offset: u64,
    },
    /// A sector is damaged, and nothing is lost. Only [`verify`](crate::DiskStore::verify) gives
    /// this, and only for a store that is open for reading.
    #[error(
        "{file:?} is damaged at offset {offset}, but nothing is lost: the node restores that sector \
         from its parity. Check the disk"
    )]
    Restorable {
        /// The damaged file.
        file: PathBuf,
        /// Where the sector starts.
        offset: u64,
    },
    /// Part of the journal is gone while the rest is there.
    #[error("{file:?} is missing from the store. {RECOVERY}")]
    FileLost {
        /// The file that should exist.
        file: PathBuf,
    },
    /// A record was past a limit. None of that call's records was added, and the store is usable.
    #[error(
        "cannot store a key of {key_bytes} bytes with a value of {value_bytes} bytes: keys take 1 \
         to {MAX_KEY_BYTES} bytes and values at most {MAX_VALUE_BYTES}"
    )]
    InvalidRecord {
        /// The length of the key.
        key_bytes: usize,
        /// The length of the value.
        value_bytes: usize,
    },
    /// A piece of a snapshot was past the limit. Nothing was changed, and the store is usable.
    #[error("cannot store a snapshot chunk of {bytes} bytes: the limit is {MAX_CHUNK_BYTES}")]
    InvalidChunk {
        /// The length of the piece.
        bytes: usize,
    },
    /// The operating system refused.
    #[error("cannot {action} {path:?}: {cause}")]
    Io {
        /// What was tried.
        action: &'static str,
        /// The file or directory.
        path: PathBuf,
        /// The system's answer.
        cause: io::Error,
    },
    /// An earlier write or sync failed. The store refuses everything until it is opened again.
    #[error("the store has stopped after an earlier failure: {cause}")]
    Failed {
        /// The message of that failure.
        cause: String,
    },
    /// The store was [opened for reading](crate::DiskStore::open_read_only).
    #[error("the store is open for reading only")]
    ReadOnly,
}

impl StorageError {
    /// Whether something stored could not be read, which harms no later write.
    pub(crate) fn is_unreadable(&self) -> bool {
        matches!(
            self,
            Self::Damaged { .. } | Self::FileLost { .. } | Self::Io { action: "read", .. }
        )
    }
}

/// Names the action and the file in an I/O error.
pub(crate) trait Context<T> {
    fn on(self, action: &'static str, path: &Path) -> Result<T>;
}

impl<T> Context<T> for io::Result<T> {
    fn on(self, action: &'static str, path: &Path) -> Result<T> {
        self.map_err(|cause| StorageError::Io { action, path: path.to_owned(), cause })
    }
}
