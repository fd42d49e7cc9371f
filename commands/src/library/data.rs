//! One shard's data directory. Creating one and opening one are separate acts (S6).

use std::path::{Path, PathBuf};

use rota_engine::{BoxError, PublicKey, Store, first_record, store_owner};
use rota_storage::{DiskStore, StorageError};

/// An open data directory, which no other process can open meanwhile.
///
/// The engine keeps its voting record and the chain in `consensus` within it. The application may
/// keep its own files beside that. Creating or opening the directory gives it mode 0700.
pub struct DataDir {
    pub(crate) store: DiskStore,
}

/// Why a data directory cannot be created or opened.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum DataError {
    /// The directory was never created, or is gone.
    #[error(
        "the voting record is missing: there is no store in {}. If the directory was moved or its \
         disk is not mounted, put it back; do not restore an older copy",
        .0.display()
    )]
    Missing(PathBuf),
    /// The store exists already, is in use, or cannot be read or written.
    #[error(transparent)]
    Storage(StorageError),
    /// The first voting record cannot be written.
    #[error(transparent)]
    Record(BoxError),
}

impl DataDir {
    /// Makes the first voting record, for a key that has never signed in this shard.
    ///
    /// Never fall back on this when [`open`](Self::open) fails: with a blank record, a validator
    /// may vote again in a view that it has voted in. That case is for
    /// [`replace_lost`](Self::replace_lost).
    ///
    /// # Errors
    /// If there is a store already, or it cannot be written.
    pub fn create(path: impl AsRef<Path>) -> Result<(), DataError> {
        let Self { store } = Self::empty(path.as_ref())?;
        store.append(&[first_record()]).and_then(|()| store.sync()).map_err(DataError::Record)
    }

    /// Makes and opens an empty store with no voting record, in place of one that is gone.
    ///
    /// A node on it fetches the chain, and signs nothing until that is safe (S6). Its application
    /// must start empty too.
    ///
    /// # Errors
    /// If there is a store, or part of one, or it cannot be written.
    pub fn replace_lost(path: impl AsRef<Path>) -> Result<Self, DataError> {
        Self::empty(path.as_ref())
    }

    /// Opens a directory that was made earlier.
    ///
    /// # Errors
    /// If its store is gone, damaged, in use, or from a later release.
    pub fn open(path: impl AsRef<Path>) -> Result<Self, DataError> {
        match DiskStore::open(&Self::store_path(&path)) {
            Ok(store) => Self::private(path.as_ref(), store),
            Err(StorageError::Missing { dir }) => Err(DataError::Missing(dir)),
            Err(error) => Err(DataError::Storage(error)),
        }
    }

    /// The key that it is kept for, once a node has run on it. That changes when a node first starts
    /// under a key that has [taken the old one's place](crate::Node::key_replaced).
    pub fn owner(&self) -> Option<PublicKey> {
        store_owner(&self.store)
    }

    /// Where the engine's store lies in the data directory at `path`.
    pub fn store_path(path: impl AsRef<Path>) -> PathBuf {
        path.as_ref().join("consensus")
    }

    fn empty(path: &Path) -> Result<Self, DataError> {
        Self::private(path, DiskStore::create(&Self::store_path(path)).map_err(DataError::Storage)?)
    }

    fn private(path: &Path, store: DiskStore) -> Result<Self, DataError> {
        make_private(path)?;
        Ok(Self { store })
    }
}

/// Closes `dir` to other users.
pub(crate) fn make_private(dir: &Path) -> Result<(), DataError> {
    rota_storage::create_private_dir(dir).map_err(|cause| {
        let (action, path) = ("restrict access to", dir.into());
        DataError::Storage(StorageError::Io { action, path, cause })
    })
}
