//! Why a transport could not start, or could not join a shard.

use std::io;
use std::net::SocketAddr;

use rota_engine::{BoxError, Shard};

use crate::queues::limits::MAX_SHARDS;

/// A failure of [`Transport::bind`](crate::Transport::bind) or
/// [`Transport::join`](crate::Transport::join).
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum TransportError {
    /// The UDP port could not be opened.
    #[error("cannot listen for peers on UDP {address}: {cause}")]
    Bind {
        /// Where it was to listen.
        address: SocketAddr,
        /// What the operating system said.
        cause: io::Error,
    },
    /// The signer failed.
    #[error("cannot sign with the validator's key: {0}")]
    Signer(BoxError),
    /// There is no tokio runtime on this thread.
    #[error("a transport must be bound inside a tokio runtime")]
    NoRuntime,
    /// An earlier [`ShardNetwork`](crate::ShardNetwork) of this shard has not been dropped.
    #[error("shard {0} is already joined")]
    AlreadyJoined(Shard),
    /// The transport already serves [`MAX_SHARDS`] shards.
    #[error("one transport serves at most {MAX_SHARDS} shards")]
    TooManyShards,
    /// The transport has been closed.
    #[error("the transport is closed")]
    Closed,
}
