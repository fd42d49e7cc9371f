//! Where a shard's frames arrive.

use std::sync::Arc;
use std::sync::atomic::AtomicUsize;

use rota_engine::Lane;
use tokio::sync::Semaphore;

use crate::queues::inbox::Inbox;
use crate::queues::limits::{Lanes, UNREAD_FRAMES};

/// It outlasts rosters.
pub(crate) struct Inbound {
    pub inboxes: Lanes<Inbox>,
    pub max_frame: Lanes<AtomicUsize>,
    /// All followers together get as many places in an inbox as one member.
    pub follower_places: Lanes<Arc<Semaphore>>,
}

impl Inbound {
    pub fn new() -> Self {
        Self {
            inboxes: Lane::ALL.map(|_| Inbox::new()),
            max_frame: Lanes::default(),
            follower_places: Lane::ALL.map(|_| Arc::new(Semaphore::new(UNREAD_FRAMES))),
        }
    }
}
