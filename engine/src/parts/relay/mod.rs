//! How a follower's writes reach a validator, for an application without a policy.
//!
//! The follower gives each write to one validator, once. That one says where the chain has ordered
//! it. The follower looks there in its own copy, and takes the replies from its own application, so no
//! validator can make up a receipt. A write whose fate it cannot learn is answered as unknown.

mod forwarder;
mod parts;
mod sessions;
#[cfg(test)]
mod tests;

pub(crate) use forwarder::Forwarder;
pub(crate) use sessions::Sessions;

use crate::committee::Committee;

/// The writes of one follower that may await their receipts,
const WINDOW_WRITES: u64 = 4096;
/// and their bytes, unless there is just one.
const WINDOW_BYTES: usize = 8 << 20;

/// The largest write, which has to fit in a frame.
fn max_write_bytes(committee: &Committee) -> usize {
    committee.max_batch_bytes() + (64 << 10)
}
