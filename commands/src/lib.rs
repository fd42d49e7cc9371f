//! Byzantine fault tolerant consensus that suspends leaders who miss their turns.
//!
//! Implement [`Application`], [bind](Host::bind) a [`Host`] with a key, and [add](Host::add_shard) a
//! shard with its committee and its [`DataDir`]. The [`config`] module reads keys and committees
//! from files. With `default-features = false` the crate leaves out the `rota` binary, its
//! HTTP API and its key-value store. The [`shards`] module joins several shards into one network.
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

// Each layer imports only those after it in this list: `cli` (the binary), `http` (its server), `kv`
// (its application), `shards` (a network of shards), `library` (what an embedder uses) and `system`
// (figures of the machine).
#[cfg(feature = "cli")]
#[doc(hidden)]
pub mod cli;
#[cfg(feature = "cli")]
pub mod http;
#[cfg(feature = "cli")]
pub mod kv;
mod library;
pub mod shards;
#[cfg(feature = "cli")]
mod system;

pub use bytes::Bytes;
pub use library::config;
pub use library::data::{DataDir, DataError};
pub use library::host::{Host, HostError};
pub use library::nodes::{Nodes, ShardError};
/// What [`Host::add_shard`] gives.
///
/// ```
/// # use rota::*;
/// # #[derive(Default)]
/// # struct Idle(Height);
/// # impl Application for Idle {
/// #     fn last_applied(&self) -> (Height, Digest) { (self.0, Digest::default()) }
/// #     fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
/// #         self.0 = block.summary.height;
/// #         Ok(Applied::default())
/// #     }
/// # }
/// # #[tokio::main(flavor = "current_thread")]
/// # async fn main() -> Result<(), BoxError> {
/// # let (dir, secret) = (tempfile::tempdir()?, std::sync::Arc::new(SecretKey::from_seed([7; 32])));
/// # let host = Host::bind("127.0.0.1:0".parse()?, secret.clone())?;
/// # let (key, address) = (secret.public_key(), host.transport().local_addr().to_string());
/// # let only = Validator { name: "solo".into(), key, address, weight: Weight(1) };
/// # let committee = Committee::new(CommitteeSpec::new("example", vec![only]))?;
/// # DataDir::create(&dir)?;
/// let node = host.add_shard(committee.clone(), DataDir::open(&dir)?, Idle::default()).await?;
/// let mut events = node.events();
///
/// let height = node.submit(Transactions::new(["hello".as_bytes()])?).await?.height;
/// assert_eq!(node.block(height).await?.ok_or("not committed")?.transactions, 1);
/// assert!(node.barrier().await? >= height);
/// assert!(!node.status().await?.validators[0].standing.suspended);
/// assert!(node.history(Height(1), 10).await?.is_empty());
///
/// // Whoever trusts the first committee can check a proof, with no node.
/// let bytes = node.proof(height, Epoch(0)).await?.ok_or("not committed")?.to_bytes();
/// let proven = Proof::from_bytes(&bytes)?.verify(&committee)?;
/// assert!(matches!(proven.fact, Fact::Committed(header) if header.height() == height));
///
/// // A block's result is certified a few blocks later.
/// let proof = loop {
///     match node.result_proof(height, Epoch(0)).await? {
///         Some(proof) => break proof,
///         None => node.barrier().await?,
///     };
/// };
/// let fact = proof.verify(&committee)?.fact;
/// assert!(matches!(fact, Fact::Certified(result) if result.height >= height));
///
/// node.shutdown().await?;
/// while let Ok(event) = events.recv().await {
///     println!("{event:?}");
/// }
/// # Ok(())
/// # }
/// ```
#[doc(inline)]
pub use rota_engine::Node;
pub use rota_engine::*;
pub use rota_storage::{DiskStore, StorageError};
pub use rota_transport::{
    LinkStats, MAX_MESSAGE_BYTES, MAX_SHARDS, Message, MessageError, Messenger, RemoteSigner,
    ShardNetwork, SignerServer, Transport, TransportError,
};
