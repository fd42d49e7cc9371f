//! One joined shard, and the peers that it admits.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use rota_engine::{Lane, PublicKey, Roster, Shard};
use tokio::time::Instant;

use crate::queues::inbox::Inbox;
use crate::queues::limits::{LaneLimits, Lanes};
use crate::state::inbound::Inbound;
use crate::state::shard_peer::ShardPeer;

/// This node's part in one shard, under one roster.
pub(crate) struct JoinedShard {
    pub roster: Roster,
    /// The peers admitted to this shard.
    pub peers: BTreeMap<PublicKey, Arc<ShardPeer>>,
    pub limits: Lanes<LaneLimits>,
    pub inbound: Arc<Inbound>,
}

impl JoinedShard {
    /// Takes over from `earlier`: peers that stay keep their queues, and new ones get `serial`.
    pub fn new(roster: Roster, me: PublicKey, serial: u64, earlier: Option<&Self>) -> Self {
        let limits = Lane::ALL.map(|lane| LaneLimits::new(&roster, lane));
        let inbound = earlier.map_or_else(|| Arc::new(Inbound::new()), |it| it.inbound.clone());
        for (max_frame, limits) in inbound.max_frame.iter().zip(limits) {
            max_frame.store(limits.max_frame, Ordering::Relaxed);
        }
        let keys = roster.peers.iter().map(|peer| peer.key).filter(|key| *key != me);
        let peers = keys.map(|key| {
            let kept = earlier.and_then(|earlier| earlier.peers.get(&key).cloned());
            let shard_peer = kept
                .unwrap_or_else(|| Arc::new(ShardPeer::new(key, serial, &limits, inbound.clone())));
            shard_peer.follows.store(roster.committee.index_of(&key).is_none(), Ordering::Relaxed);
            (key, shard_peer)
        });
        let peers: BTreeMap<_, _> = peers.collect();
        let before = earlier.iter().flat_map(|earlier| earlier.peers.values());
        before
            .filter(|shard_peer| !peers.contains_key(&shard_peer.key))
            .for_each(|shard_peer| shard_peer.remove());
        Self { roster, peers, limits, inbound }
    }

    pub fn shard(&self) -> Shard {
        self.roster.committee.spec().shard
    }

    pub fn close(&self) {
        self.inbound.left.get_or_init(Instant::now);
        self.inbound.inboxes.iter().for_each(Inbox::close);
    }
}
