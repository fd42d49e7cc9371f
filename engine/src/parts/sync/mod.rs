//! Sync: fetching the blocks, batches and snapshots that this node lacks, and serving others'.
//!
//! Every answer proves itself: blocks by a certificate, batches by a block that names them, and
//! chunks by their manifest. So a late answer is as good as a prompt one, and a peer that is silent
//! or wrong costs only a retry. Nothing is asked for again while it is arriving.

mod batches;
mod blocks;
mod inflow;
mod lag;
mod offers;
mod portion;
mod serve;
mod sources;
mod state;
mod state_sync;
#[cfg(test)]
mod tests;
mod throttle;
mod transfer;
mod waypoints;

pub(crate) use blocks::BlocksAnswer;
pub(crate) use serve::{serve_batches, serve_blocks};
pub(crate) use state::Syncer;
