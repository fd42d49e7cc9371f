//! What a peer's task shares with the rest.

use std::net::SocketAddr;
use std::sync::atomic::AtomicU16;
use std::sync::{Arc, Mutex};

use quinn::Connection;
use tokio::sync::mpsc;

use crate::queues::budget::Budget;
use crate::queues::limits::MESSAGES;
use crate::queues::outbox::Outbox;

pub(crate) struct PeerHandle {
    /// Takes the connections that the peer dialled.
    pub accepted: mpsc::Sender<Connection>,
    /// The connection in use.
    pub connection: Mutex<Option<Connection>>,
    /// The wire version of that connection.
    pub version: AtomicU16,
    /// What the peer's addresses last resolved to.
    pub resolved: Mutex<Vec<SocketAddr>>,
    /// The application's messages for the peer, or `None` while there is no link.
    pub outgoing_messages: Mutex<Option<Arc<Outbox>>>,
    pub unread_messages: Budget,
    pub recent: Mutex<Recent>,
}

/// How the link did in its last period.
#[derive(Clone, Copy, Default)]
pub(crate) struct Recent {
    pub loss: f64,
    pub bytes_per_second: u64,
}

impl PeerHandle {
    pub fn new(accepted: mpsc::Sender<Connection>) -> Self {
        Self {
            accepted,
            connection: Mutex::default(),
            version: AtomicU16::new(0),
            resolved: Mutex::default(),
            recent: Mutex::default(),
            outgoing_messages: Mutex::default(),
            unread_messages: Budget::new(MESSAGES.unread),
        }
    }
}
