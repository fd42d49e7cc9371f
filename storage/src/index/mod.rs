//! Finds the latest record under a key, in three layers from newest to oldest: a map in memory for
//! the segment being written, the key lists of segments that sled does not cover yet, and sled,
//! which says which one of the other key lists to search.

pub mod indexer;
mod key_list;
mod layers;
mod query;
mod ranges;
mod tree;

pub use layers::Index;
pub use query::{Entry, Query};
