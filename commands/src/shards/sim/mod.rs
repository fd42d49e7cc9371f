//! A deterministic simulator of a whole network of shards.
//!
//! Each shard is a [`Simulation`](crate::sim::Simulation) of the shipped engine, and each of its
//! hosts runs the shipped relay. A [`Network`] keeps them on one clock, carries the relays' notes,
//! starts the shards that are founded, and checks that each message arrives once and in order.
//!
//! ```
//! use std::time::Duration;
//! use rota::shards::sim::Network;
//! # use rota::{shards::*, *};
//! # use rota::sim;
//! # #[derive(Default)]
//! # struct Greeter(u64);
//! # impl ShardApplication for Greeter {
//! #     fn apply(&mut self, it: Transaction<'_>, context: &mut ShardContext<'_>) -> Result<Option<Bytes>, BoxError> {
//! #         Ok(context.send(Shard(1), it.bytes).err().map(|refusal| refusal.to_string().into()))
//! #     }
//! #     fn receive(&mut self, _: Mail<'_>, _: &mut ShardContext<'_>) -> Result<(), BoxError> {
//! #         self.0 += 1;
//! #         Ok(())
//! #     }
//! #     fn commit(&mut self, _: Height, _: Changes) -> Result<Digest, BoxError> {
//! #         Ok(Digest::of("greetings", &self.0))
//! #     }
//! # }
//!
//! let mut network = Network::new(sim::Setup::equal(4), 2, |_| Greeter::default())?;
//! network.crash(Shard(1), 0);
//! network.submit(Shard(0), 2, Transactions::new([&b"hello"[..]])?);
//! network.settle(Duration::from_secs(60))?;
//! assert_eq!(network.application(Shard(1), 3).0, 1);
//! # Ok::<(), BoxError>(())
//! ```

mod dice;
mod faults;
mod forgery;
mod member;
mod monitor;
mod network;

pub use dice::Dice;
pub use member::Cost;
pub use monitor::Failure;
pub use network::Network;
