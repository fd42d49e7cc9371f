//! Stored points for the fuzzers in `integration-tests/fuzz`. Not a stable API.
//!
//! Each panics when it finds a fault. They take their messages from running replicas, so they need
//! no seed corpus, and cover a new kind of message as soon as a replica sends it.

mod committee;
mod replica;
mod resign;
mod script;
mod tap;
#[cfg(test)]
mod tests;
mod wire;

pub use replica::replica;
pub use wire::Decoder;
