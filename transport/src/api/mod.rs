//! The public handles.

mod error;
mod link_stats;
mod messenger;
mod port;
pub(crate) mod setup;
mod shard_network;
mod transport;

pub use error::TransportError;
pub use link_stats::LinkStats;
pub use messenger::{Message, MessageError, Messenger};
pub use shard_network::ShardNetwork;
pub use transport::Transport;
