//! What each fuzz target does with an input. Each panics when it finds a fault.

mod journal;
#[cfg(test)]
mod tests;

use std::sync::LazyLock;

pub use journal::journal;
use rota_engine::sim::fuzz;

/// The wire decoder.
pub fn wire(input: &[u8]) {
    static DECODER: LazyLock<fuzz::Decoder> = LazyLock::new(fuzz::Decoder::default);
    DECODER.check(input);
}

/// The replica's message handler.
pub fn replica(input: &[u8]) {
    fuzz::replica(input);
}
