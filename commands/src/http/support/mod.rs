//! What all routes share.

pub mod api;
pub mod body;
pub mod disk_space;
pub mod error;
pub mod groups;
pub mod guard;
pub mod limits;
pub mod operations;
pub mod preconditions;
pub mod request;
pub mod requests;
pub mod shard;
pub mod stalls;
