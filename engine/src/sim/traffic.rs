//! What the caller can see of the messages on the virtual network, and do to them.

use std::time::Duration;

use crate::io::Message;

/// Decides a message's fate by its sender's host, its receiver's host and its content: `None`
/// drops it, and a duration is added to its delay.
pub(crate) type Filter = Box<dyn FnMut(usize, usize, &Message) -> Option<Duration>>;

/// What has been sent, counted once for each receiver.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Traffic {
    /// All messages.
    pub messages: u64,
    /// The NEWVIEWs among them.
    pub newviews: u64,
    /// The size of their frames. It is counted only with [`Signatures::Real`](crate::sim::Signatures::Real).
    pub bytes: u64,
}
