//! Why a backup cannot be made or used.

use std::io;
use std::path::{Path, PathBuf};

use rota_engine::{BoxError, CommitteeError, Digest, Epoch};

use super::format::{Fault, VERSION};

/// Why a [`Backup`](super::Backup) cannot be made or used.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum BackupError {
    /// The file cannot be read.
    #[error("cannot read {}: {error}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        error: io::Error,
    },
    /// The file cannot be written, or the state cannot be exported. Nothing is left under its name.
    #[error("cannot write {}: {error}", path.display())]
    Write {
        /// The file.
        path: PathBuf,
        /// What failed.
        error: BoxError,
    },
    /// The name is taken.
    #[error("{} already exists, and nothing is overwritten", .0.display())]
    Exists(PathBuf),
    /// The file is something else.
    #[error("{} is not a Rota backup, or its start is damaged", .0.display())]
    Foreign(PathBuf),
    /// A later release wrote the file.
    #[error("{} is a backup of format {found}, and this release reads format {VERSION}", path.display())]
    Version {
        /// The file.
        path: PathBuf,
        /// Its format.
        found: u32,
    },
    /// The file is not as it was written.
    #[error("the backup {} is damaged: {cause}", path.display())]
    Damaged {
        /// The file.
        path: PathBuf,
        /// How that showed.
        cause: &'static str,
    },
    /// The application does not take the state.
    #[error("the state in {} cannot be restored: {error}", path.display())]
    State {
        /// The file.
        path: PathBuf,
        /// What the application said.
        error: BoxError,
    },
    /// The committee is of the network that the backup was taken from.
    #[error(
        "the backup is of the network {0:?}, and a chain that is restored from it needs another \
         name: change network in the new committee"
    )]
    SameNetwork(String),
    /// The committee cannot begin a chain.
    #[error("a restored chain begins at epoch 0, and the new committee is for epoch {0}")]
    LaterEpoch(Epoch),
    /// The committee's chain began from another backup.
    #[error("the committee's chain began from the backup {wanted}, and this one is {found}")]
    OtherBackup {
        /// The id in the network's name.
        wanted: Digest,
        /// This backup's.
        found: Digest,
    },
    /// The network's name leaves no room for the backup's id.
    #[error("with the backup's id at the end of the network's name, {0}")]
    Committee(#[from] CommitteeError),
}

impl BackupError {
    pub(super) fn of(fault: Fault, path: &Path) -> Self {
        let path = path.into();
        match fault {
            Fault::Foreign => Self::Foreign(path),
            Fault::Version(found) => Self::Version { path, found },
            Fault::Damaged(cause) => Self::Damaged { path, cause },
            Fault::Io(error) => Self::Read { path, error },
            Fault::State(error) => Self::State { path, error },
        }
    }
}
