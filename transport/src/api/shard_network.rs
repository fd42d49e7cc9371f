//! One joined shard, as the engine sees it.

use std::fmt;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use bytes::Bytes;
use rota_engine::{Incoming, Lane, Network, PublicKey, Roster, Shard};
use tokio::time::Instant;

use crate::api::port::Port;
use crate::congestion::controller::Congestion;
use crate::peers::{dial, supervisor};
use crate::queues::limits::LaneLimits;
use crate::state::inbound::Inbound;
use crate::state::shard::JoinedShard;
use crate::util::lock;
use crate::util::throttle::Throttle;

/// How long QUIC may keep an acknowledgement back.
const ACK_DELAY: Duration = Duration::from_millis(25);

/// The links to the peers of one shard. Dropping it leaves the shard: the frames that are queued
/// get up to 500 ms to arrive, and then each peer is told `Disconnected`.
///
/// Its [`receive`](Network::receive) is cancel-safe.
pub struct ShardNetwork {
    port: Arc<Port>,
    shard: Shard,
    inbound: Arc<Inbound>,
    joined: Mutex<Arc<JoinedShard>>,
    oversized: Mutex<Throttle>,
}

impl ShardNetwork {
    pub(super) fn new(port: Arc<Port>, joined: Arc<JoinedShard>) -> Self {
        Self {
            port,
            shard: joined.shard(),
            inbound: joined.inbound.clone(),
            joined: Mutex::new(joined),
            oversized: Mutex::default(),
        }
    }
}

impl Network for ShardNetwork {
    fn send(&self, peer: &PublicKey, lane: Lane, frame: Bytes) {
        let joined = lock(&self.joined).clone();
        let LaneLimits { max_frame: limit, queued, .. } = joined.limits[lane as usize];
        if frame.len() > limit {
            if let Some(repeats) = lock(&self.oversized).pass(Instant::now()) {
                let (shard, bytes) = (self.shard.0, frame.len());
                tracing::error!(event = "frame_too_large", shard, ?lane, bytes, limit, repeats);
            }
        } else if let Some(shard_peer) = joined.peers.get(peer) {
            shard_peer.send(lane, frame, queued);
        }
    }

    fn receive(&self, lane: Lane) -> impl Future<Output = Option<Incoming>> + Send {
        self.inbound.inboxes[lane as usize].next()
    }

    fn received(&self, peer: &PublicKey, lane: Lane) -> u64 {
        let joined = lock(&self.joined);
        let peer = joined.peers.get(peer);
        peer.map_or(0, |peer| peer.received[lane as usize].load(Ordering::Relaxed))
    }

    fn distance(&self, peer: &PublicKey) -> Option<Duration> {
        let connection = self.port.context.connection(peer)?;
        // On a quiet link every recent acknowledgement may have been delayed.
        let recent = Congestion::of(&connection).pacer.distance()?.saturating_sub(ACK_DELAY);
        Some(recent.max(connection.stats().path.min_rtt))
    }

    fn probe(&self, peer: &PublicKey, address: &str) -> impl Future<Output = bool> + Send {
        dial::probe(&self.port.context, *peer, address)
    }

    /// # Panics
    /// If the roster's committee is of another shard.
    fn update(&self, roster: Roster) {
        assert_eq!(roster.committee.spec().shard, self.shard, "a network serves one shard");
        let context = &self.port.context;
        // Ours is replaced before any peer's task can see the roster, so that a frame sent in
        // answer to `Connected` finds its peer.
        supervisor::change(context, |registry| {
            let mut current = lock(&self.joined);
            let next = JoinedShard::new(roster, context.key, context.next_serial(), Some(&current));
            *current = Arc::new(next);
            registry.shards.insert(self.shard, current.clone());
        });
    }
}

impl Drop for ShardNetwork {
    fn drop(&mut self) {
        supervisor::change(&self.port.context, |registry| {
            registry.shards.remove(&self.shard).inspect(|joined| joined.close())
        });
    }
}

impl fmt::Debug for ShardNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardNetwork").field("shard", &self.shard).finish_non_exhaustive()
    }
}
