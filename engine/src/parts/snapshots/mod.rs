//! Snapshots: taking, endorsing, keeping and offering them, and pruning the blocks that they cover.

mod draft;
mod endorsements;
mod incoming;
mod pruning;
mod schedule;
mod shelf;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use state::{SavedSnapshots, SnapshotStore};
