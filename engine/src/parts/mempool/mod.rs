//! The mempool: how transactions get from clients into blocks. There is one for each epoch.
//!
//! X1: each validator packs its own clients' transactions into signed, numbered batches, and streams
//! them to all. A block names batches by digest, each author's in order.

mod batcher;
mod pool;
mod state;
mod submissions;

pub(crate) use pool::Pool;
pub(crate) use state::Mempool;
