//! One peer's queues in one shard, which last for as long as the rosters list the peer.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use rota_engine::{Lane, PublicKey};

use crate::queues::budget::{Budget, Capacity};
use crate::queues::limits::{LaneLimits, Lanes};
use crate::queues::outbox::Outbox;
use crate::state::inbound::Inbound;
use crate::util::lock;

pub(crate) struct ShardPeer {
    pub key: PublicKey,
    /// Whether the peer is outside the committee.
    pub follows: AtomicBool,
    /// It outlasts links, so that connecting again gains a peer no room.
    pub unread: Lanes<Budget>,
    /// The bytes that have arrived on each lane, over all links.
    pub received: Lanes<AtomicU64>,
    pub inbound: Arc<Inbound>,
    serial: AtomicU64,
    /// News is given under this lock, so that the last news is always the truth.
    link: Mutex<LinkState>,
}

enum LinkState {
    Down,
    Up(Lanes<Arc<Outbox>>),
    /// The peer has left the roster, though its task may not have seen that yet.
    Gone,
}

impl ShardPeer {
    pub fn new(
        key: PublicKey,
        serial: u64,
        limits: &Lanes<LaneLimits>,
        inbound: Arc<Inbound>,
    ) -> Self {
        Self {
            key,
            follows: AtomicBool::new(false),
            unread: limits.map(|limits| Budget::new(limits.unread)),
            received: Lanes::default(),
            inbound,
            serial: AtomicU64::new(serial),
            link: Mutex::new(LinkState::Down),
        }
    }

    /// Names our end of the streams. A new one makes the peer open its streams again.
    pub fn serial(&self) -> u64 {
        self.serial.load(Ordering::Relaxed)
    }

    pub fn renew(&self, serial: u64) {
        self.serial.store(serial, Ordering::Relaxed);
    }

    pub fn send(&self, lane: Lane, frame: Bytes, room: Capacity) {
        if let LinkState::Up(outboxes) = &*lock(&self.link) {
            outboxes[lane as usize].push(frame, room);
        }
    }

    pub fn backlog(&self) -> usize {
        let LinkState::Up(outboxes) = &*lock(&self.link) else { return 0 };
        outboxes.iter().map(|outbox| outbox.backlog()).sum()
    }

    /// Tells the engine that frames were lost on a link that is still up, as a new link would.
    pub fn report_loss(&self) {
        if let LinkState::Up(_) = &*lock(&self.link) {
            self.inbound.inboxes[Lane::Consensus as usize].announce(self.key, true);
        }
    }

    pub fn connect(&self, outboxes: Lanes<Arc<Outbox>>) {
        self.change(LinkState::Up(outboxes));
    }

    pub fn disconnect(&self) {
        self.change(LinkState::Down);
    }

    pub fn remove(&self) {
        self.change(LinkState::Gone);
    }

    fn change(&self, next: LinkState) {
        let mut link = lock(&self.link);
        let news = &self.inbound.inboxes[Lane::Consensus as usize];
        match (&*link, &next) {
            (LinkState::Gone, _) => return,
            (_, LinkState::Up(_)) => news.announce(self.key, true),
            (LinkState::Up(_), _) => news.announce(self.key, false),
            (LinkState::Down, _) => {}
        }
        *link = next;
    }
}
