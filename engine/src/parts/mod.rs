//! The parts of a replica. Each owns its state, takes inputs and returns values. None imports
//! another: they share only what is in [`common`], and the replica routes between them.

pub(crate) mod common;
pub(crate) mod consensus;
pub(crate) mod execution;
pub(crate) mod health;
pub(crate) mod membership;
pub(crate) mod mempool;
pub(crate) mod queue;
pub(crate) mod relay;
pub(crate) mod repair;
pub(crate) mod reports;
pub(crate) mod snapshots;
pub(crate) mod sync;
