//! Why a command failed. Each message is complete, its cause included.

use std::io;
use std::net::SocketAddr;
use std::path::PathBuf;
use std::process::ExitStatus;

use super::client::ClientError;
use crate::config::ConfigError;
use crate::kv::KvError;
use crate::{BoxError, CommitteeError, DataError, HostError, Shard, ShardError};

pub type Result<T = (), E = Failure> = std::result::Result<T, E>;

#[derive(Debug, thiserror::Error)]
pub enum Failure {
    #[error(transparent)]
    Config(#[from] ConfigError),
    #[error(transparent)]
    Committee(#[from] CommitteeError),
    #[error(transparent)]
    Data(#[from] DataError),
    #[error(transparent)]
    Kv(#[from] KvError),
    #[error(transparent)]
    Start(#[from] HostError),
    #[error("{0} (as in --shard N)")]
    ShardOption(ShardError),
    #[error(
        "this key has already been set up for shard {0}, and a second voting record could make it \
         sign twice"
    )]
    ShardKnown(Shard),
    #[error("{} is for shard {found}, not for shard {wanted}", .file.display())]
    OtherShard { file: PathBuf, found: Shard, wanted: Shard },
    #[error("node.toml lists {} already", .0.display())]
    Listed(PathBuf),
    #[error("--shard-size must be from {least} to {most}, so that every validator serves a shard")]
    ShardSize { least: u16, most: u16 },
    #[error(
        "the voting record and the chain are missing from {0}, but the key-value store is there. \
         If they were moved, put them back; do not restore an older copy. If they are lost, remove \
         {0} and start again: the node then fetches the chain from its peers. If none has it, \
         save what is left with rota backup first"
    )]
    PartlyLost(PathBuf),
    #[error("{0}. The HTTP API needs a token: if the home is read-only, set http.token_file")]
    NoToken(ConfigError),
    #[error("node.toml no longer names the key in use, and only a restart can change that")]
    OtherKey,
    #[error(transparent)]
    Client(#[from] ClientError),
    /// One that only a single subcommand knows.
    #[error(transparent)]
    Subcommand(BoxError),
    #[error("cannot {action}: {error}")]
    Io { action: String, error: io::Error },
    #[error("{} already exists, and nothing is overwritten: choose another directory", .0.display())]
    Exists(PathBuf),
    #[error("{} is not UTF-8, so it cannot go in a config file", .0.display())]
    NotText(PathBuf),
    #[error(
        "{count} validators from port {base} would need ports past 65535: give a --base-port of \
         at most {}", u16::MAX - (count - 1)
    )]
    PortRange { base: u16, count: u16 },
    #[error("the node at {address} is {found:?}, not {expected:?} of this home's network")]
    OtherNode { address: SocketAddr, expected: String, found: String },
    #[error("found no {0} free ports in a row on 127.0.0.1")]
    NoFreePorts(u16),
    #[error("{name} stopped by itself ({status}): {last_words}")]
    Exited { name: String, status: ExitStatus, last_words: String },
    #[error("gave up waiting for {0}")]
    GaveUp(String),
    #[error("the validators disagree: {0}")]
    Disagreement(String),
    #[error("interrupted")]
    Interrupted,
}

/// The error type of one subcommand, which `?` turns into a [`Failure`].
pub trait SubcommandError: std::error::Error + Send + Sync + 'static {}

impl<E: SubcommandError> From<E> for Failure {
    fn from(error: E) -> Self {
        Self::Subcommand(error.into())
    }
}

/// Says what was being done when the system refused.
pub trait Attempt<T> {
    fn to(self, action: impl Into<String>) -> Result<T>;
}

impl<T> Attempt<T> for io::Result<T> {
    fn to(self, action: impl Into<String>) -> Result<T> {
        self.map_err(|error| Failure::Io { action: action.into(), error })
    }
}
