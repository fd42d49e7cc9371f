//! Stored points for the fuzzers in `integration-tests/fuzz`. Not a stable API.
//!
//! Each panics when it finds a fault. They take their messages from running replicas, so they need
//! no seed corpus, and cover a new kind of message as soon as a replica sends it.

mod replica;
mod resign;
mod script;
mod tap;
#[cfg(test)]
mod tests;
mod wire;

pub use replica::replica;
pub use wire::Decoder;

/// The same four in every epoch, so that an index always names the same key.
const MEMBERS: [(usize, u64); 4] = [(0, 1), (1, 1), (2, 1), (3, 1)];

/// A committee that takes snapshots and prunes, so that their messages occur too.
fn setup() -> super::Setup {
    let mut setup = super::Setup::equal(MEMBERS.len());
    setup.spec.timing.snapshot_interval = std::time::Duration::from_secs(4);
    setup.options.retain = Some(std::time::Duration::ZERO);
    setup
}
