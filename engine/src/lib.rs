//! The consensus engine.
#![allow(dead_code)]

mod committee;
mod crypto;
mod encoding;
mod network;
mod store;
mod types;

pub use committee::*;
pub use crypto::*;
pub use network::*;
pub use store::*;
pub use types::*;

/// An error from a store, a signer or an application.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
