//! The shards that are joined and the peers that they admit, which all tasks watch.

use std::collections::{BTreeMap, BTreeSet};
use std::net::SocketAddr;
use std::sync::Arc;

use rota_engine::{PublicKey, Roster, Shard};

use crate::quic::socket::canonical;
use crate::state::peer_handle::PeerHandle;
use crate::state::shard::JoinedShard;
use crate::util::lock;

pub(crate) type Shards = BTreeMap<Shard, Arc<JoinedShard>>;

#[derive(Default)]
pub(crate) struct Registry {
    pub shards: Shards,
    /// The committees that are known only for the application's messages.
    pub contacts: BTreeMap<Shard, Roster>,
    /// Every key that some roster lists. No other gets through a handshake.
    pub peers: BTreeMap<PublicKey, Arc<PeerHandle>>,
    /// How many of the peers are in a committee.
    pub members: usize,
    pub closed: bool,
}

impl Registry {
    /// Those of the joined shards first.
    pub fn rosters(&self) -> impl Iterator<Item = &Roster> {
        self.shards.values().map(|joined| &joined.roster).chain(self.contacts.values())
    }

    /// The first name that the rosters give `key`, and all its addresses.
    pub fn listing(&self, key: &PublicKey) -> (String, BTreeSet<String>) {
        let entries = self.rosters().flat_map(|roster| &roster.peers);
        let entries: Vec<_> = entries.filter(|peer| peer.key == *key).collect();
        let name = entries.first().map(|peer| peer.name.clone()).unwrap_or_default();
        (name, entries.iter().filter_map(|peer| peer.address.clone()).collect())
    }

    /// The bytes that wait for the peer with this key, in all shards and as messages.
    pub fn backlog(&self, key: &PublicKey) -> usize {
        let messages = self.peers.get(key).and_then(|peer| lock(&peer.outgoing_messages).clone());
        let frames = self.shards.values().filter_map(|shard| shard.peers.get(key));
        frames.map(|peer| peer.backlog()).chain(messages.map(|outbox| outbox.backlog())).sum()
    }

    pub fn has_peer_at(&self, address: SocketAddr) -> bool {
        self.peers.values().any(|peer| lock(&peer.resolved).contains(&canonical(address)))
    }
}
