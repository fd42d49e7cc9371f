//! The shards that are joined and the peers that they admit, which all tasks watch.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex};

use quinn::{Connection, Endpoint};
use rota_engine::{PublicKey, Roster, Shard};
use tokio::sync::{mpsc, watch};

use crate::lock;
use crate::messages::{Mailbox, Route};
use crate::peer::Peer;
use crate::shard::Membership;
use crate::tasks::Tasks;
use crate::tls::Identity;

pub(crate) type Shards = BTreeMap<Shard, Arc<Membership>>;

#[derive(Default)]
pub(crate) struct Registry {
    pub shards: Shards,
    /// The committees that are known only for the application's messages.
    pub contacts: BTreeMap<Shard, Roster>,
    /// Every key that some roster lists. No other gets through a handshake.
    pub peers: BTreeMap<PublicKey, Arc<Contact>>,
    /// How many of the peers are in a committee.
    pub members: usize,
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
    pub route: Route,
}

/// What the tasks of one transport share.
pub(crate) struct Context {
    pub key: PublicKey,
    pub identity: Identity,
    pub local_addr: SocketAddr,
    /// `None` once closed, since the port stays taken while a copy of it lives.
    pub endpoint: Mutex<Option<Endpoint>>,
    pub registry: watch::Sender<Registry>,
    pub tasks: Arc<Tasks>,
    pub mailbox: Mailbox,
    /// How many serials have been given out.
    pub serials: AtomicU64,
}

impl Context {
    pub fn next_serial(&self) -> u64 {
        self.serials.fetch_add(1, Ordering::Relaxed) + 1
    }

    /// Applies `change` unless the transport is closed, and then starts and ends the peers' tasks
    /// to match the rosters.
    pub fn change<T>(self: &Arc<Self>, change: impl FnOnce(&mut Registry) -> T) -> Option<T> {
        // Connections are dropped outside the registry's lock, which handshakes take inside QUIC's.
        let (mut result, mut gone, mut new) = (None, Vec::new(), Vec::new());
        self.registry.send_modify(|registry| {
            if registry.closed {
                return;
            }
            result = Some(change(registry));
            let mut listed = BTreeMap::new();
            for roster in registry.rosters() {
                for peer in roster.peers.iter().filter(|peer| peer.key != self.key) {
                    *listed.entry(peer.key).or_insert(false) |=
                        roster.committee.index_of(&peer.key).is_some();
                }
            }
            registry.members = listed.values().filter(|member| **member).count();
            gone.extend(registry.peers.extract_if(.., |key, _| !listed.contains_key(key)));
            for key in listed.into_keys() {
                registry.peers.entry(key).or_insert_with(|| {
                    let (contact, task) = Peer::create(self.clone(), key);
                    new.push(task);
                    contact
                });
            }
        });
        new.into_iter().for_each(|task| self.tasks.detached(task));
        result
    }
}

impl Registry {
    /// Those of the joined shards first.
    pub fn rosters(&self) -> impl Iterator<Item = &Roster> {
        self.shards.values().map(|membership| &membership.roster).chain(self.contacts.values())
    }

    /// The first name that the rosters give `key`, and all its addresses.
    pub fn listing(&self, key: &PublicKey) -> (String, BTreeSet<String>) {
        let entries = self.rosters().flat_map(|roster| &roster.peers);
        let entries: Vec<_> = entries.filter(|peer| peer.key == *key).collect();
        let name = entries.first().map(|peer| peer.name.clone()).unwrap_or_default();
        (name, entries.iter().filter_map(|peer| peer.address.clone()).collect())
    }

    pub fn has_peer_at(&self, address: SocketAddr) -> bool {
        self.peers.values().any(|peer| lock(&peer.resolved).contains(&canonical(address)))
    }
}

/// A socket that listens on both IP versions shows IPv4 addresses in an IPv6 form.
pub(crate) fn canonical(mut address: SocketAddr) -> SocketAddr {
    address.set_ip(address.ip().to_canonical());
    address
}
