//! Why a signer does not start, or stops.

use std::io;
use std::path::PathBuf;

use crate::cli::support::failure::SubcommandError;
use crate::{PublicKey, TransportError};

#[derive(Debug, thiserror::Error)]
pub enum SignerError {
    #[error(
        "{} is missing. For a new signer, run `rota signer init`. If it was moved, put it back; do \
         not restore an older copy", .0.display()
    )]
    Missing(PathBuf),
    #[error("{} exists, and an empty record in its place could make the key sign twice", .0.display())]
    Exists(PathBuf),
    #[error(
        "{} is damaged, and nothing is signed without it. Do not restore an older copy: the manual \
         says how to start a new record safely", .0.display()
    )]
    Damaged(PathBuf),
    #[error("{} is of format {}, which this release cannot read", .0.display(), .1)]
    Format(PathBuf, u16),
    #[error("another signer is using {}", .0.display())]
    InUse(PathBuf),
    #[error("the record is of another key than node.key: {0}")]
    OtherKey(PublicKey),
    #[error("cannot use {}: {}", .0.display(), .1)]
    Io(PathBuf, io::Error),
    #[error("the thread that keeps the record has panicked")]
    Panicked,
    #[error(transparent)]
    Transport(TransportError),
}

impl SubcommandError for SignerError {}
