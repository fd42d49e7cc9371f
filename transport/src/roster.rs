//! The shards that are joined and the peers that they admit, which all tasks watch.

use std::collections::BTreeMap;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};

use quinn::{Connection, Endpoint};
use rota_engine::{PublicKey, Shard};
use tokio::sync::{mpsc, watch};

use crate::lock;
use crate::shard::Membership;
use crate::tasks::Tasks;
use crate::tls::Identity;

pub(crate) type Shards = BTreeMap<Shard, Arc<Membership>>;

#[derive(Default)]
pub(crate) struct Roster {
    pub shards: Shards,
    /// Every key that has a seat in some shard. No other gets through a handshake.
    pub peers: BTreeMap<PublicKey, Arc<Contact>>,
    /// How many joins there have been.
    pub joins: u64,
    pub closed: bool,
}

/// What a peer's task shares with the rest.
pub(crate) struct Contact {
    /// Takes the connections that the peer dialled.
    pub accepted: mpsc::Sender<Connection>,
    /// The connection in use.
    pub connection: Mutex<Option<Connection>>,
    /// What the peer's addresses last resolved to.
    pub resolved: Mutex<Vec<SocketAddr>>,
}

/// What the tasks of one transport share.
pub(crate) struct Context {
    pub key: PublicKey,
    pub identity: Identity,
    pub local_addr: SocketAddr,
    /// `None` once closed, since the port stays taken while a copy of it lives.
    pub endpoint: Mutex<Option<Endpoint>>,
    pub roster: watch::Sender<Roster>,
    pub tasks: Arc<Tasks>,
}

impl Roster {
    pub fn has_peer_at(&self, address: SocketAddr) -> bool {
        self.peers.values().any(|peer| lock(&peer.resolved).contains(&canonical(address)))
    }
}

/// A socket that listens on both IP versions shows IPv4 addresses in an IPv6 form.
pub(crate) fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}
