//! Why a chain cannot be inspected.

use crate::cli::support::failure::SubcommandError;
use crate::inspect::AuditError;
use crate::{NodeError, StorageError};

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Read(#[from] NodeError),
    #[error(transparent)]
    Audit(#[from] AuditError),
    #[error("{0}: stop the node first, since only a store at rest can be checked")]
    Running(StorageError),
    #[error("block {0} is not committed yet")]
    NoBlock(u64),
    #[error("neither the committee nor its history has a validator called {0:?}")]
    NoValidator(String),
}

impl SubcommandError for InspectError {}
