//! The application's messages that wait to be read, from all peers.

use crate::queues::budget::Budget;
use crate::queues::inbox::Inbox;
use crate::queues::limits::MESSAGES;

pub(crate) struct Mailbox {
    pub inbox: Inbox,
    /// For what this node sends to itself.
    pub own: Budget,
}

impl Mailbox {
    pub fn new() -> Self {
        Self { inbox: Inbox::new(), own: Budget::new(MESSAGES.queued) }
    }

    pub fn close(&self) {
        self.inbox.close();
    }
}
