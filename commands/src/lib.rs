//! Byzantine fault tolerant consensus that suspends leaders who miss their turns.
//!
//! Implement [`Application`], [bind](Host::bind) a [`Host`] with a key, and [add](Host::add_shard) a
//! shard with its committee and its [`DataDir`]. The [`config`] module reads keys and committees
//! from files. With `default-features = false` the crate leaves out the `rota` binary, its
//! HTTP API and its key-value store.
//!
//! ```
//! use std::sync::Arc;
//!
//! use rota::*;
//!
//! /// Counts transactions. It keeps nothing on disk, so a restart replays the chain.
//! #[derive(Default)]
//! struct Counter {
//!     height: Height,
//!     count: u64,
//! }
//!
//! impl Application for Counter {
//!     fn last_applied(&self) -> (Height, Digest) {
//!         (self.height, Digest::of("counter", &self.count))
//!     }
//!
//!     fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
//!         self.height = block.summary.height;
//!         self.count += block.summary.transactions;
//!         Ok(Applied { root: self.last_applied().1, replies: Default::default() })
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), BoxError> {
//! # let home = tempfile::tempdir()?;
//! # let home = home.path();
//! // Once in a validator's life.
//! let key = config::create_key(home.join("node.key"))?;
//! DataDir::create(home.join("data"))?;
//!
//! // On every start.
//! let address = "127.0.0.1:7000".to_owned();
//! let only = Validator { name: "solo".into(), key: key.public_key(), address, weight: Weight(1) };
//! let committee = Committee::new(CommitteeSpec::new("example", vec![only]))?;
//! let listen = "127.0.0.1:7000".parse()?;
//! # let listen = std::net::SocketAddr::new(std::net::SocketAddr::ip(&listen), 0);
//! let host = Host::bind(listen, Arc::new(key))?;
//! let data = DataDir::open(home.join("data"))?;
//! let node = host.add_shard(committee, data, Counter::default()).await?;
//!
//! let receipt = node.submit(Transactions::new([&b"hello"[..]])?).await?;
//! assert!(receipt.height >= Height(1));
//! host.shutdown().await?;
//! # Ok(())
//! # }
//! ```

#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
pub mod config;
mod data;
mod host;
#[cfg(feature = "cli")]
pub mod http;
#[cfg(feature = "cli")]
pub mod kv;
mod shards;

pub use data::{DataDir, DataError};
pub use host::{Host, HostError};
pub use rota_engine::*;
pub use rota_storage::{DiskStore, StorageError};
pub use rota_transport::{
    MAX_MESSAGE_BYTES, MAX_SHARDS, Message, MessageError, Messenger, ShardNetwork, Transport,
    TransportError,
};
pub use shards::{Nodes, ShardError};
