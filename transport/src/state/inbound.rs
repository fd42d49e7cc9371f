//! Where a shard's frames arrive.

use std::sync::atomic::AtomicUsize;
use std::sync::{Arc, OnceLock};

use rota_engine::Lane;
use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::queues::inbox::Inbox;
use crate::queues::limits::{Lanes, UNREAD_FRAMES};

/// It outlasts rosters.
pub(crate) struct Inbound {
    pub inboxes: Lanes<Inbox>,
    pub max_frame: Lanes<AtomicUsize>,
    /// All followers together get as many places in an inbox as one member.
    pub follower_places: Lanes<Arc<Semaphore>>,
    /// When this node left the shard.
    pub left: OnceLock<Instant>,
}

impl Inbound {
    pub fn new() -> Self {
        Self {
            inboxes: Lane::ALL.map(|_| Inbox::new()),
            left: OnceLock::new(),
            max_frame: Lanes::default(),
            follower_places: Lane::ALL.map(|_| Arc::new(Semaphore::new(UNREAD_FRAMES))),
        }
    }
}
