//! What an embedder uses: a host for its shards, their data directories, and the config files.
//!
//! The crate's root exports all of it. It needs none of `kv`, `http` and `cli`.

pub mod config;
pub mod data;
pub mod host;
pub mod nodes;
