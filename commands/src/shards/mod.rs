//! A network of shards: messages that arrive exactly once, and shards that split and merge.
//!
//! Implement [`ShardApplication`], and start a [`ShardHost`] with the network's [`Genesis`] and a way
//! to make that application. The host runs each shard that its key is called to, now or later, and
//! carries the mail. An application with one shard needs none of this. `docs/sharding.md` is the
//! manual.
//!
//! ```
//! use rota::shards::*;
//! use rota::*;
//!
//! /// Passes each transaction on to the next shard, and counts what comes.
//! #[derive(Default)]
//! struct Greeter(u64);
//!
//! impl ShardApplication for Greeter {
//!     fn apply(
//!         &mut self,
//!         transaction: Transaction<'_>,
//!         context: &mut ShardContext<'_>,
//!     ) -> Result<Option<Bytes>, BoxError> {
//!         let sent = context.send(Shard(context.shard().0 + 1), transaction.bytes);
//!         Ok(sent.err().map(|refusal| refusal.to_string().into()))
//!     }
//!
//!     fn receive(&mut self, mail: Mail<'_>, _: &mut ShardContext<'_>) -> Result<(), BoxError> {
//!         self.0 += u64::from(matches!(mail, Mail::Message { .. }));
//!         Ok(())
//!     }
//!
//!     fn commit(&mut self, _: Height, _: Changes) -> Result<Digest, BoxError> {
//!         Ok(Digest::of("greetings", &self.0))
//!     }
//! }
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), BoxError> {
//! # let (dir, secret) = (tempfile::tempdir()?, std::sync::Arc::new(SecretKey::from_seed([7; 32])));
//! # let host = Host::bind("127.0.0.1:0".parse()?, secret.clone())?;
//! # let (key, address) = (secret.public_key(), host.transport().local_addr().to_string());
//! # let only = Validator { name: "solo".into(), key, address, weight: Weight(1) };
//! # let spec = CommitteeSpec::new("example", vec![only]);
//! # let committees = [0, 1].map(|n| Committee::new(CommitteeSpec { shard: Shard(n), ..spec.clone() }).unwrap());
//! # let path = dir.path();
//! // Once in a validator's life.
//! Home::create(path)?;
//!
//! let setup = HostSetup::new(Genesis::new(committees)?, Home::open(path)?);
//! let shards = ShardHost::start(host, secret, setup, |_, _| Ok(Greeter::default())).await?;
//! shards.nodes().get(Shard(0))?.submit(Transactions::new([&b"hello"[..]])?).await?;
//! shards.shutdown().await?;
//! # Ok(())
//! # }
//! ```

// Each folder imports only those before it: `model`, `chain`, `relay`, and then the two drivers.
mod chain;
mod host;
mod model;
mod relay;
#[cfg(feature = "sim")]
pub mod sim;

pub use chain::{
    Changes, Mail, PlanError, Records, SendError, ShardApplication, ShardContext, ShardSnapshots,
    Stored,
};
pub use host::{Home, HostSetup, ShardHost, ShardHostError};
pub use model::limits::{MAX_MAIL_BYTES, MAX_STATE_BYTES, MIN_TRANSACTION_BYTES, RESERVED_KIND};
pub use model::{Genesis, GenesisError, ShardProof, ShardProven, ShardTransactionProof};
