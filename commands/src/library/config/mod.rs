//! The files that describe a node: `committee.toml`, `node.toml`, its key and its HTTP token.
//!
//! Every refusal is a [`ConfigError`] that names the file, the line and the cause.

mod committee;
mod document;
mod editor;
mod error;
mod files;
mod listen;
mod node;
mod peers;
mod secrets;
mod shard;
mod values;
mod write;

pub use committee::read_committee;
pub use editor::NodeEditor;
pub use error::ConfigError;
#[cfg(feature = "cli")]
pub(crate) use listen::listen_for;
pub use node::{DEFAULT_MAX_BODY_BYTES, HttpConfig, NODE_FILE, NodeConfig};
pub use secrets::{KEY_FILE, Token, create_key, read_key};
pub use shard::{ShardConfig, data_path};
pub use values::Value;
pub use write::{
    NodeTemplate, Setting, committee_text, peer_entry, settings, validator_entry, write_committee,
};
