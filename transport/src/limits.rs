//! How much may wait, and for how long.

use std::sync::Arc;
use std::time::Duration;

use rota_engine::{Lane, Roster};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// The most shards that one transport serves, which bounds its hello.
pub const MAX_SHARDS: usize = 1024;

/// How long the first hello may take, and the handshake of a connection that a peer dialled.
pub(crate) const GREETING_TIMEOUT: Duration = Duration::from_secs(3);

/// How far one peer's flood can get ahead of another's frame.
pub(crate) const UNREAD_FRAMES: usize = 64;

const KIB: usize = 1 << 10;
const MIB: usize = 1 << 20;

/// A bound on a queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Room {
    pub bytes: usize,
    pub frames: usize,
}

/// The bounds of one lane, for each peer of a shard.
#[derive(Clone, Copy, Debug)]
pub(crate) struct LaneLimits {
    pub max_frame: usize,
    /// Sent by the engine, and not yet handed to QUIC.
    pub queued: Room,
    /// Handed to QUIC, and not yet acknowledged.
    pub in_flight: Room,
    /// Received, and not yet taken by the engine.
    pub unread: Room,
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
            queued: Room { bytes: queued, frames: 4096 },
            in_flight: Room { bytes: stream_window(peers), frames: 1024 },
            unread: Room {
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

/// A [`Room`] that makes its users wait.
#[derive(Clone)]
pub(crate) struct Budget {
    room: Room,
    free: Arc<Semaphore>,
}

impl Budget {
    pub fn new(room: Room) -> Self {
        Self { room, free: Arc::new(Semaphore::new(room.bytes)) }
    }

    /// Takes room for one frame until the permit is dropped. A frame larger than the whole room
    /// takes all of it.
    pub async fn take(&self, bytes: usize) -> OwnedSemaphorePermit {
        let permit = self.free.clone().acquire_many_owned(self.cost(bytes)).await;
        permit.expect("the semaphore is never closed")
    }

    /// Like `take`, but gives up if it would have to wait.
    pub fn try_take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_many_owned(self.cost(bytes)).ok()
    }

    fn cost(&self, bytes: usize) -> u32 {
        bytes.clamp(self.room.bytes / self.room.frames, self.room.bytes) as u32
    }
}
