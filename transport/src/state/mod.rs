//! What the public handles and the tasks share.

pub(crate) mod context;
pub(crate) mod inbound;
pub(crate) mod mailbox;
pub(crate) mod peer_handle;
pub(crate) mod registry;
pub(crate) mod shard;
pub(crate) mod shard_peer;
