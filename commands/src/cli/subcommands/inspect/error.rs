//! Why a chain cannot be inspected.

use crate::cli::support::failure::SubcommandError;
use crate::inspect::AuditError;
use crate::kv::KvError;
use crate::{NodeError, StorageError};

#[derive(Debug, thiserror::Error)]
pub enum InspectError {
    #[error(transparent)]
    Storage(#[from] StorageError),
    #[error(transparent)]
    Read(#[from] NodeError),
    #[error(transparent)]
    Audit(#[from] AuditError),
    #[error(transparent)]
    State(KvError),
    #[error("{0}. The node will rebuild it from the chain, at once if you remove its kv directory")]
    DamagedState(KvError),
    #[error("block {0} is not committed yet")]
    NoBlock(u64),
    #[error("neither the committee nor its history has a validator called {0:?}")]
    NoValidator(String),
}

impl SubcommandError for InspectError {}

impl From<KvError> for InspectError {
    fn from(error: KvError) -> Self {
        match error {
            KvError::Damaged(_) => Self::DamagedState(error),
            _ => Self::State(error),
        }
    }
}
