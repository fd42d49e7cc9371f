//! The mempool: how transactions get from clients into blocks. There is one for each epoch.
//!
//! X1: each validator packs its own clients' transactions into signed, numbered batches, and streams
//! them to all. A block names batches by digest, each author's in order.

mod batcher;
mod courier;
mod doubts;
mod meter;
mod payload;
mod peak_rate;
mod pool;
mod state;
mod stream;
mod streams;
mod submissions;
#[cfg(test)]
mod tests;

pub(crate) use pool::Pool;
pub(crate) use state::Mempool;
