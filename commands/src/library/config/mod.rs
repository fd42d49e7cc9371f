//! The files that describe a node: `committee.toml`, `node.toml`, its key, its HTTP token, and
//! the [`Backup`] that its chain may begin from.
//!
//! Every refusal of a config file is a [`ConfigError`] that names the file, the line and the cause.

pub(crate) mod backup;
mod committee;
mod document;
mod editor;
mod error;
mod files;
mod http;
mod keys;
mod listen;
mod node;
mod peers;
mod secrets;
mod shard;
mod values;
mod write;

pub use backup::{Backup, BackupError};
pub use committee::read_committee;
pub use editor::NodeEditor;
pub use error::ConfigError;
pub use http::{DEFAULT_MAX_BODY_BYTES, HttpAccess, HttpConfig};
pub use keys::{KeyConfig, NEXT_KEY_FILE};
#[cfg(feature = "cli")]
pub(crate) use listen::listen_for;
pub use node::{NODE_FILE, NodeConfig};
pub use secrets::{KEY_FILE, TOKEN_FILE, Token, create_key, read_key};
#[cfg(feature = "cli")]
pub(crate) use shard::DATA_DIR;
pub use shard::{ShardConfig, data_path};
pub use values::Value;
pub use write::{
    NodeTemplate, Setting, committee_text, peer_entry, settings, validator_entry, write_committee,
};
