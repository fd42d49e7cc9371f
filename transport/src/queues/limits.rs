//! How much may wait.

use std::time::Duration;

use rota_engine::{Lane, Roster};

use crate::queues::budget::Capacity;

/// How long the last frames get, when a shard is left or the transport closes. The longest round
/// trip on Earth fits.
pub(crate) const FLUSH_TIME: Duration = Duration::from_millis(500);

/// The most shards that one transport serves, which bounds its hello.
pub const MAX_SHARDS: usize = 1024;

/// The longest message that a [`Messenger`](crate::Messenger) carries.
pub const MAX_MESSAGE_BYTES: usize = 1 << 20;

/// How far one peer's flood can get ahead of another's frame.
pub(crate) const UNREAD_FRAMES: usize = 64;

/// What a sender may send on a new stream before it is granted more.
pub(crate) const FIRST_CREDIT: usize = 256 * KIB;
/// It carries 70 MB/s over a round trip of 200 ms.
pub(crate) const LARGEST_STREAM_WINDOW: usize = 16 * MIB;
/// What all streams of a transport together may borrow, to enlarge their receive windows.
pub(crate) const WINDOW_POOL: usize = 128 * MIB;
/// The most of it that one peer gets, so that it cannot leave the others none.
pub(crate) const MOST_BORROWED: usize = WINDOW_POOL / 4;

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
        let (queued, frames, in_flight) = match lane {
            Lane::Consensus => {
                (share(32 * MIB, peers, 512 * KIB, 2 * MIB), 4096, least_stream_window(peers))
            }
            // It takes all that the engine may have outstanding. All peers' queues point at the
            // same batches, so room here costs little.
            Lane::Batches => (
                max_frame.saturating_mul(2).saturating_add(16 * MIB),
                1 << 16,
                share(512 * MIB, peers, 4 * MIB, LARGEST_STREAM_WINDOW),
            ),
            Lane::CatchUp => (
                share(64 * MIB, peers, MIB, 12 * MIB),
                4096,
                share(128 * MIB, peers, 4 * MIB, LARGEST_STREAM_WINDOW),
            ),
        };
        Self {
            max_frame,
            queued: Capacity { bytes: queued, frames },
            in_flight: Capacity { bytes: in_flight, frames: 1024 },
            unread: Capacity {
                bytes: share(8 * MIB, peers, 128 * KIB, 2 * MIB),
                frames: UNREAD_FRAMES,
            },
        }
    }
}

/// The receive window that each stream has without borrowing.
pub(crate) fn least_stream_window(peers: usize) -> usize {
    share(32 * MIB, peers, FIRST_CREDIT, 4 * MIB)
}

/// How many streams of frames a peer may have open: its messages, and each lane twice over, since
/// the streams of a shard that was left and joined again overlap for a moment.
pub(crate) fn stream_count(shards: usize) -> u32 {
    (1 + 2 * Lane::ALL.len() * shards) as u32
}

/// QUIC's receive window for a connection. It exceeds the windows of all its streams together by
/// more than the eighth that QUIC lets pass unannounced, so that no lane can block another.
pub(crate) fn connection_window(shards: usize, least: usize, borrowed: usize) -> u64 {
    let hellos = 1;
    (u64::from(stream_count(shards)) + hellos) * least as u64 + borrowed as u64 / 4 * 5
}

fn share(total: usize, peers: usize, least: usize, most: usize) -> usize {
    (total / peers.max(1)).clamp(least, most)
}
