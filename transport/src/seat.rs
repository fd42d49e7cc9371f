//! One peer's place in one shard, which lasts for as long as the rosters list the peer.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use bytes::Bytes;
use rota_engine::{Lane, PublicKey};

use crate::limits::{Budget, LaneLimits, Room};
use crate::lock;
use crate::outbox::Outbox;
use crate::shard::{Intake, Lanes};

pub(crate) struct Seat {
    pub key: PublicKey,
    /// Whether the peer is outside the committee.
    pub follows: AtomicBool,
    /// It outlasts links, so that connecting again gains a peer no room.
    pub unread: Lanes<Budget>,
    pub intake: Arc<Intake>,
    serial: AtomicU64,
    /// News is given under this lock, so that the last news is always the truth.
    line: Mutex<Line>,
}

enum Line {
    Down,
    Up(Lanes<Arc<Outbox>>),
    /// The peer has left the roster, though its task may not have seen that yet.
    Gone,
}

impl Seat {
    pub fn new(
        key: PublicKey,
        serial: u64,
        limits: &Lanes<LaneLimits>,
        intake: Arc<Intake>,
    ) -> Self {
        Self {
            key,
            follows: AtomicBool::new(false),
            unread: limits.map(|limits| Budget::new(limits.unread)),
            intake,
            serial: AtomicU64::new(serial),
            line: Mutex::new(Line::Down),
        }
    }

    /// Names our end of the streams. A new one makes the peer open its streams again.
    pub fn serial(&self) -> u64 {
        self.serial.load(Ordering::Relaxed)
    }

    pub fn renew(&self, serial: u64) {
        self.serial.store(serial, Ordering::Relaxed);
    }

    pub fn send(&self, lane: Lane, frame: Bytes, room: Room) {
        if let Line::Up(outboxes) = &*lock(&self.line) {
            outboxes[lane as usize].push(frame, room);
        }
    }

    pub fn connect(&self, outboxes: Lanes<Arc<Outbox>>) {
        self.change(Line::Up(outboxes));
    }

    pub fn disconnect(&self) {
        self.change(Line::Down);
    }

    pub fn remove(&self) {
        self.change(Line::Gone);
    }

    fn change(&self, next: Line) {
        let mut line = lock(&self.line);
        let news = &self.intake.inboxes[Lane::Consensus as usize];
        match (&*line, &next) {
            (Line::Gone, _) => return,
            (_, Line::Up(_)) => news.announce(self.key, true),
            (Line::Up(_), _) => news.announce(self.key, false),
            (Line::Down, _) => {}
        }
        *line = next;
    }
}
