//! One joined shard, as the engine sees it and as the peers' tasks do.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use rota_engine::{Committee, Incoming, Lane, Network, PublicKey};
use tokio::time::Instant;

use crate::fold::Fold;
use crate::inbox::Inbox;
use crate::limits::{Budget, LaneLimits};
use crate::outbox::Outbox;
use crate::{Transport, lock};

/// One for each of `Lane::ALL`.
pub(crate) type Lanes<T> = [T; Lane::ALL.len()];

/// This node's part in one shard.
pub(crate) struct Membership {
    pub committee: Committee,
    pub serial: u64,
    /// The peers admitted to this shard.
    pub seats: BTreeMap<PublicKey, Arc<Seat>>,
    pub limits: Lanes<LaneLimits>,
    pub inboxes: Lanes<Inbox>,
}

/// One peer's place in one shard.
pub(crate) struct Seat {
    pub name: String,
    pub address: String,
    /// `None` while there is no link.
    pub outboxes: Mutex<Option<Lanes<Arc<Outbox>>>>,
    /// It outlasts links, so that connecting again gains a peer no room.
    pub unread: Lanes<Budget>,
}

impl Membership {
    pub fn new(
        committee: &Committee,
        serial: u64,
        own_key: PublicKey,
        addresses: &BTreeMap<PublicKey, String>,
    ) -> Self {
        let limits = Lane::ALL.map(|lane| LaneLimits::new(committee, lane));
        let peers = committee.spec().validators.iter().filter(|one| one.key != own_key);
        let seats = peers.map(|peer| {
            let seat = Seat {
                name: peer.name.clone(),
                address: addresses.get(&peer.key).unwrap_or(&peer.address).clone(),
                outboxes: Mutex::new(None),
                unread: limits.map(|limits| Budget::new(limits.unread)),
            };
            (peer.key, Arc::new(seat))
        });
        Self {
            committee: committee.clone(),
            serial,
            seats: seats.collect(),
            limits,
            inboxes: Lane::ALL.map(|_| Inbox::new()),
        }
    }

    pub fn announce(&self, peer: PublicKey, up: bool) {
        self.inboxes[Lane::Consensus as usize].announce(peer, up);
    }

    pub fn close(&self) {
        self.inboxes.iter().for_each(Inbox::close);
    }
}

/// The links to the other members of one shard. Dropping it leaves the shard.
///
/// Its [`receive`](Network::receive) is cancel-safe.
pub struct ShardNetwork {
    transport: Transport,
    membership: Arc<Membership>,
    oversized: Mutex<Fold>,
}

impl ShardNetwork {
    pub(crate) fn new(transport: Transport, membership: Arc<Membership>) -> Self {
        Self { transport, membership, oversized: Mutex::default() }
    }
}

impl Network for ShardNetwork {
    fn send(&self, peer: &PublicKey, lane: Lane, frame: Bytes) {
        let (bytes, limit) = (frame.len(), self.membership.limits[lane as usize].max_frame);
        if bytes > limit {
            if let Some(repeats) = lock(&self.oversized).pass(Instant::now()) {
                let shard = self.membership.committee.spec().shard.0;
                tracing::error!(event = "frame_too_large", shard, ?lane, bytes, limit, repeats);
            }
        } else if let Some(seat) = self.membership.seats.get(peer)
            && let Some(outboxes) = &*lock(&seat.outboxes)
        {
            outboxes[lane as usize].push(frame);
        }
    }

    fn receive(&self, lane: Lane) -> impl Future<Output = Option<Incoming>> + Send {
        self.membership.inboxes[lane as usize].next()
    }
}

impl Drop for ShardNetwork {
    fn drop(&mut self) {
        self.transport.leave(self.membership.committee.spec().shard);
    }
}

impl fmt::Debug for ShardNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let shard = self.membership.committee.spec().shard;
        f.debug_struct("ShardNetwork").field("shard", &shard).finish_non_exhaustive()
    }
}
