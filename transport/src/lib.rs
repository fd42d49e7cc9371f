//! Rota's network: QUIC, authenticated by committee keys.
//!
//! A [`Transport`] owns one UDP port and one connection to each peer. Each shard that it joins
//! gives a [`ShardNetwork`], which is the engine's [`Network`](rota_engine::Network). Its
//! [`Messenger`] carries the application's own messages over the same connections.
//!
//! ```
//! use std::sync::Arc;
//!
//! use rota_engine::{Committee, CommitteeSpec, SecretKey, Signer, Validator, Weight};
//! use rota_transport::Transport;
//!
//! # #[tokio::main(flavor = "current_thread")]
//! # async fn main() -> Result<(), Box<dyn std::error::Error>> {
//! let key = Arc::new(SecretKey::from_seed([7; 32]));
//! let transport = Transport::bind("127.0.0.1:0".parse()?, key.clone())?;
//! let validator = Validator {
//!     name: "node0".into(),
//!     key: key.public_key(),
//!     address: transport.local_addr().to_string(),
//!     weight: Weight(1),
//! };
//! let network = transport.join(&Committee::new(CommitteeSpec::new("docs", vec![validator]))?)?;
//! // Hand `network` to the engine.
//! transport.close().await;
//! # Ok(())
//! # }
//! ```

mod accept;
mod dial;
mod endpoint;
mod error;
mod failure;
mod fold;
mod frames;
mod hello;
mod inbox;
mod limits;
mod link;
mod messages;
mod outbox;
mod peer;
mod registry;
mod seat;
mod session;
mod shard;
mod tasks;
mod terms;
mod tls;
mod transport;

use std::sync::{Mutex, MutexGuard, PoisonError};

pub use error::TransportError;
pub use limits::MAX_SHARDS;
pub use messages::{MAX_MESSAGE_BYTES, Message, MessageError, Messenger};
pub use shard::ShardNetwork;
pub use transport::Transport;

/// Ignores poison, since destructors take these locks and must not panic.
fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}
