//! One joined shard, as the engine sees it and as the peers' tasks do.

use std::collections::BTreeMap;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use rota_engine::{Incoming, Lane, Network, PublicKey, Roster, Shard};
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::fold::Fold;
use crate::inbox::Inbox;
use crate::limits::{LaneLimits, UNREAD_FRAMES};
use crate::seat::Seat;
use crate::{Transport, lock};

/// One for each of `Lane::ALL`.
pub(crate) type Lanes<T> = [T; Lane::ALL.len()];

/// This node's part in one shard, under one roster.
pub(crate) struct Membership {
    pub roster: Roster,
    /// The peers admitted to this shard.
    pub seats: BTreeMap<PublicKey, Arc<Seat>>,
    pub limits: Lanes<LaneLimits>,
    pub intake: Arc<Intake>,
}

/// Where a shard's frames arrive. It outlasts rosters.
pub(crate) struct Intake {
    pub inboxes: Lanes<Inbox>,
    pub max_frame: Lanes<AtomicUsize>,
    /// All followers together get as many places in an inbox as one member.
    pub follower_places: Lanes<Arc<Semaphore>>,
}

impl Membership {
    /// Takes over from `earlier`: peers that stay keep their seats, and new seats get `serial`.
    pub fn new(roster: Roster, me: PublicKey, serial: u64, earlier: Option<&Self>) -> Self {
        let limits = Lane::ALL.map(|lane| LaneLimits::new(&roster, lane));
        let intake = earlier.map_or_else(|| Arc::new(Intake::new()), |it| it.intake.clone());
        for (max_frame, limits) in intake.max_frame.iter().zip(limits) {
            max_frame.store(limits.max_frame, Ordering::Relaxed);
        }
        let keys = roster.peers.iter().map(|peer| peer.key).filter(|key| *key != me);
        let seats = keys.map(|key| {
            let kept = earlier.and_then(|earlier| earlier.seats.get(&key).cloned());
            let seat =
                kept.unwrap_or_else(|| Arc::new(Seat::new(key, serial, &limits, intake.clone())));
            seat.follows.store(roster.committee.index_of(&key).is_none(), Ordering::Relaxed);
            (key, seat)
        });
        let seats: BTreeMap<_, _> = seats.collect();
        let before = earlier.iter().flat_map(|earlier| earlier.seats.values());
        before.filter(|seat| !seats.contains_key(&seat.key)).for_each(|seat| seat.remove());
        Self { roster, seats, limits, intake }
    }

    pub fn shard(&self) -> Shard {
        self.roster.committee.spec().shard
    }

    pub fn close(&self) {
        self.intake.inboxes.iter().for_each(Inbox::close);
    }
}

impl Intake {
    fn new() -> Self {
        Self {
            inboxes: Lane::ALL.map(|_| Inbox::new()),
            max_frame: Lanes::default(),
            follower_places: Lane::ALL.map(|_| Arc::new(Semaphore::new(UNREAD_FRAMES))),
        }
    }
}

/// The links to the peers of one shard. Dropping it leaves the shard.
///
/// Its [`receive`](Network::receive) is cancel-safe.
pub struct ShardNetwork {
    transport: Transport,
    shard: Shard,
    intake: Arc<Intake>,
    membership: Mutex<Arc<Membership>>,
    oversized: Mutex<Fold>,
}

impl ShardNetwork {
    pub(crate) fn new(transport: Transport, membership: Arc<Membership>) -> Self {
        Self {
            transport,
            shard: membership.shard(),
            intake: membership.intake.clone(),
            membership: Mutex::new(membership),
            oversized: Mutex::default(),
        }
    }
}

impl Network for ShardNetwork {
    fn send(&self, peer: &PublicKey, lane: Lane, frame: Bytes) {
        let membership = lock(&self.membership).clone();
        let LaneLimits { max_frame: limit, queued, .. } = membership.limits[lane as usize];
        if frame.len() > limit {
            if let Some(repeats) = lock(&self.oversized).pass(Instant::now()) {
                let (shard, bytes) = (self.shard.0, frame.len());
                tracing::error!(event = "frame_too_large", shard, ?lane, bytes, limit, repeats);
            }
        } else if let Some(seat) = membership.seats.get(peer) {
            seat.send(lane, frame, queued);
        }
    }

    fn receive(&self, lane: Lane) -> impl Future<Output = Option<Incoming>> + Send {
        self.intake.inboxes[lane as usize].next()
    }

    /// # Panics
    /// If the roster's committee is of another shard.
    fn update(&self, roster: Roster) {
        assert_eq!(roster.committee.spec().shard, self.shard, "a network serves one shard");
        self.transport.update(roster, &self.membership);
    }
}

impl Drop for ShardNetwork {
    fn drop(&mut self) {
        self.transport.leave(self.shard);
    }
}

impl fmt::Debug for ShardNetwork {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("ShardNetwork").field("shard", &self.shard).finish_non_exhaustive()
    }
}
