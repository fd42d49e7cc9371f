//! What a transport tells of one link.

use std::time::Duration;

/// The state of the connection to one peer, from [`Transport::link_stats`](crate::Transport::link_stats).
///
/// Bytes are UDP payload, for all shards together. Totals start again with each connection.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct LinkStats {
    /// The smoothed round-trip time.
    pub round_trip: Duration,
    /// The shortest round trip on this connection. The difference is time spent in queues.
    pub min_round_trip: Duration,
    /// The share of the packets to the peer that was lost in the last period of 5 s, from 0 to 1.
    pub loss: f64,
    /// What was sent and not lost in that period.
    pub bytes_per_second: u64,
    /// Frames and messages that wait to be sent or acknowledged.
    pub queued_bytes: u64,
    /// How much congestion control lets be in flight.
    pub window_bytes: u64,
    /// All that was sent, what was sent again included.
    pub sent_bytes: u64,
    /// All that was received.
    pub received_bytes: u64,
    /// The part of `sent_bytes` that was lost.
    pub lost_bytes: u64,
}
