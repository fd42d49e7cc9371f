//! What the tasks of one transport share.

use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use quinn::Endpoint;
use rota_engine::{PublicKey, Timestamp};
use tokio::sync::{Semaphore, watch};

use crate::congestion::controller::Common;
use crate::quic::endpoint::leisure;
use crate::quic::tasks::Tasks;
use crate::quic::tls::Identity;
use crate::state::mailbox::Mailbox;
use crate::state::registry::Registry;
use crate::util::lock;

pub(crate) struct Context {
    pub key: PublicKey,
    pub identity: Mutex<Identity>,
    /// The time of day, by which session keys expire.
    pub clock: fn() -> Timestamp,
    pub local_addr: SocketAddr,
    /// `None` once closed, since the port stays taken while a copy of it lives.
    pub endpoint: Mutex<Option<Endpoint>>,
    pub registry: watch::Sender<Registry>,
    pub tasks: Arc<Tasks>,
    /// Each peer's task holds a receiver, so that closing can wait for their last frames.
    pub peer_tasks: watch::Sender<()>,
    pub mailbox: Mailbox,
    /// The bytes by which receive windows may still grow.
    pub window_pool: Arc<Semaphore>,
    pub congestion: Common,
    /// How many serials have been given out.
    pub serials: AtomicU64,
}

impl Context {
    pub fn leisure(&self) -> u32 {
        leisure(self.registry.borrow().members)
    }

    pub fn connection(&self, peer: &PublicKey) -> Option<quinn::Connection> {
        let handle = self.registry.borrow().peers.get(peer)?.clone();
        lock(&handle.connection).clone()
    }

    pub fn identity(&self) -> Identity {
        lock(&self.identity).clone()
    }

    pub fn next_serial(&self) -> u64 {
        self.serials.fetch_add(1, Ordering::Relaxed) + 1
    }
}
