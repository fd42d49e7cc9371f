//! Rota's network: QUIC, authenticated by committee keys.
//!
//! A [`Transport`] owns one UDP port and one connection to each peer. Each shard that it joins
//! gives a [`ShardNetwork`], which is the engine's [`Network`](rota_engine::Network). Its
//! [`Messenger`] carries the application's own messages over the same connections. A
//! [`RemoteSigner`] reaches a key that a [`SignerServer`] holds in another process.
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

// From the top layer down. Each imports only from those below it.
#[cfg(test)]
mod simulation;

#[cfg(any(test, feature = "relay"))]
pub mod relay;

mod signer;

mod api;

mod peers;

mod state;

mod wire;

mod quic;

mod congestion;

mod queues;

mod util;

pub use api::{
    LinkStats, Message, MessageError, Messenger, ShardNetwork, Transport, TransportError,
};
pub use queues::limits::{MAX_MESSAGE_BYTES, MAX_SHARDS};
pub use signer::{RemoteSigner, SignerServer};
