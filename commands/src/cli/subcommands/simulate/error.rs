//! Why a simulation was refused, or failed.

use std::path::PathBuf;

use crate::cli::support::failure::SubcommandError;
use crate::sim::Violation;

#[derive(Debug, thiserror::Error)]
pub enum SimulateError {
    #[error("--delay, or the median of --delays, must be at least 1ms")]
    NoDelay,
    #[error("{}: {cause}", .path.display())]
    Table { path: PathBuf, cause: String },
    #[error("the committee has no validator called {0:?}")]
    NoValidator(String),
    #[error("two outages of {0} overlap")]
    Overlap(String),
    #[error("an outage of {0} reaches past --duration")]
    TooLate(String),
    #[error(
        "that is too many blocks to keep in memory: give a --duration of at most {0}s, or a longer --delay"
    )]
    TooLong(u128),
    #[error("--size is above the committee's max_transaction_bytes, which is {0}")]
    TooLarge(u64),
    #[error("--rate times --size must be at most 1 GB a second")]
    TooFast,
    #[error(
        "that is too many transactions to keep in memory: give a --duration of at most {0}ms, or a lower --rate"
    )]
    TooMuch(u128),
    #[error("the engine broke a promise, which is a bug to report: {0}")]
    Violation(#[from] Violation),
}

impl SubcommandError for SimulateError {}
