//! Carries one shard's mail for one validator. It has no clock, socket, key or randomness, and nothing
//! that it holds needs to outlive a crash.
//!
//! Usually each validator sends its signature of a block's leaves to the receiver's carrier, and the
//! sender's carrier adds the batches. The receiver's carrier submits both. If no acknowledgement
//! comes, every validator sends its signature to all, and the batches to one after the other.

mod collector;
mod incoming;
mod note;
mod outgoing;
mod sender;
mod signatures;
mod state;

#[cfg(feature = "sim")]
pub(super) use note::Share;
pub(super) use note::{Note, Output, Wanted};
pub(super) use state::Relay;
