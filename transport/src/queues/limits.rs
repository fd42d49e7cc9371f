//! How much may wait.

use rota_engine::{Lane, Roster};

use crate::queues::budget::Capacity;

/// The most shards that one transport serves, which bounds its hello.
pub const MAX_SHARDS: usize = 1024;

/// The longest message that a [`Messenger`] carries.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// How far one peer's flood can get ahead of another's frame.
pub(crate) const UNREAD_FRAMES: usize = 64;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// The bounds of the application's messages, for each peer.
pub(crate) const MESSAGES: LaneLimits = LaneLimits {
    max_frame: MAX_MESSAGE_BYTES,
    queued: Capacity { bytes: 4 * MIB, frames: 4096 },
    in_flight: Capacity { bytes: MIB, frames: 1024 },
    unread: Capacity { bytes: MIB, frames: UNREAD_FRAMES },
};

/// One for each of `Lane::ALL`.
pub(crate) type Lanes<T> = [T; Lane::ALL.len()];

/// The bounds of one lane, for each peer of a shard.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LaneLimits {
    pub max_frame: usize,
    /// Sent by the engine, and not yet handed to QUIC.
    pub queued: Capacity,
    /// Handed to QUIC, and not yet acknowledged.
    pub in_flight: Capacity,
    /// Received, and not yet taken by the engine.
    pub unread: Capacity,
}

impl LaneLimits {
    /// Only members count, so that followers take no room from them.
    pub fn new(roster: &Roster, lane: Lane) -> Self {
        let peers = roster.committee.size() - 1;
        let max_frame = roster.max_frame_bytes[lane as usize];
        let queued = match lane {
            Lane::Consensus => share(32 * MIB, peers, 512 * KIB, 2 * MIB),
            // All peers' queues point at the same batches, so room here costs little.
            Lane::Batches => {
                share(96 * MIB, peers, 4 * MIB, 16 * MIB).max(max_frame.saturating_mul(2))
            }
            Lane::CatchUp => share(64 * MIB, peers, MIB, 12 * MIB),
        };
        Self {
            max_frame,
            queued: Capacity { bytes: queued, frames: 4096 },
            in_flight: Capacity { bytes: stream_window(peers), frames: 1024 },
            unread: Capacity {
                bytes: share(8 * MIB, peers, 128 * KIB, 2 * MIB),
                frames: UNREAD_FRAMES,
            },
        }
    }
}

/// QUIC's receive window for each stream. The largest carries 40 MB/s over a 100 ms round trip.
pub(crate) fn stream_window(peers: usize) -> usize {
    share(32 * MIB, peers, 256 * KIB, 4 * MIB)
}

/// How many streams a peer may have open: its hellos, its messages, and each lane twice over, since
/// the streams of a shard that was left and joined again overlap for a moment.
pub(crate) fn stream_count(shards: usize) -> u32 {
    (2 + 2 * Lane::ALL.len() * shards) as u32
}

fn share(total: usize, peers: usize, least: usize, most: usize) -> usize {
    (total / peers.max(1)).clamp(least, most)
}
