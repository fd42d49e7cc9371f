//! The tests that a replacement for one of the engine's parts must pass. Call them from a test.

#[cfg(feature = "conformance")]
mod network;
mod store;

#[cfg(feature = "conformance")]
pub use network::{NetworkHarness, check_network};
pub use store::{StoreHarness, check_store};
