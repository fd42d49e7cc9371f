//! The handle that opens the port, joins shards and closes.

use std::collections::BTreeMap;
use std::collections::btree_map::Entry;
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rota_engine::{Committee, PublicKey, Shard, Signer};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::failure::GOODBYE;
use crate::peer::Peer;
use crate::roster::{Context, Roster};
use crate::shard::Membership;
use crate::tasks::Tasks;
use crate::tls::{Identity, KeyCheck};
use crate::{MAX_SHARDS, ShardNetwork, TransportError, accept, endpoint, lock};

/// How long closing waits for QUIC to see its goodbyes through.
const LINGER: Duration = Duration::from_millis(500);

/// One UDP port, with one connection to each peer of the shards that it has joined.
///
/// Clones share the port. It closes by itself once all clones and all their [`ShardNetwork`]s
/// are dropped, but only [`close`](Self::close) waits for that.
#[derive(Clone)]
pub struct Transport(Arc<Owner>);

/// Kept apart from the context, which the tasks hold too.
struct Owner {
    context: Arc<Context>,
    port_free: watch::Sender<bool>,
}

impl Transport {
    /// Listens on `listen`, as the holder of `signer`'s key. `[::]` takes IPv4 as well as IPv6.
    ///
    /// Its tasks run on the current tokio runtime, which needs its I/O and time drivers.
    ///
    /// # Errors
    /// If there is no runtime, the signer fails or the port cannot be opened.
    pub fn bind(listen: SocketAddr, signer: Arc<dyn Signer>) -> Result<Self, TransportError> {
        let runtime = Handle::try_current().map_err(|_| TransportError::NoRuntime)?;
        let tasks = Arc::new(Tasks::new(runtime));
        let secret = signer.sign(endpoint::SECRET_LABEL).map_err(TransportError::Signer)?;
        let (key, identity) = (signer.public_key(), Identity::new(signer));
        // Each handshake gets a check of its own in place of this one.
        let server = endpoint::server_config(identity.server(KeyCheck::new(|_| false)));
        let (local_addr, endpoint) = endpoint::open(listen, &secret, server.clone(), tasks.clone())
            .and_then(|endpoint| Ok((endpoint.local_addr()?, endpoint)))
            .map_err(|cause| TransportError::Bind { address: listen, cause })?;
        let context = Arc::new(Context {
            key,
            identity,
            local_addr,
            endpoint: Mutex::new(Some(endpoint.clone())),
            roster: watch::Sender::default(),
            tasks,
        });
        context.tasks.detached(accept::run(context.clone(), endpoint, server));
        Ok(Self(Arc::new(Owner { context, port_free: watch::Sender::new(false) })))
    }

    /// Where it listens, with the port that the system chose if it was given 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.0.context.local_addr
    }

    /// Starts to serve `committee`'s shard, and dials its members at the addresses that it lists.
    ///
    /// # Errors
    /// If this node is not a member, the shard is joined already, [`MAX_SHARDS`] are joined, or
    /// the transport is closed.
    pub fn join(&self, committee: &Committee) -> Result<ShardNetwork, TransportError> {
        self.join_with_addresses(committee, &BTreeMap::new())
    }

    /// Like [`join`](Self::join), but dials the members in `addresses` at the `host:port` given
    /// there and not at the committee's.
    ///
    /// # Errors
    /// As for `join`, and if `addresses` has a key that is not a member's.
    pub fn join_with_addresses(
        &self,
        committee: &Committee,
        addresses: &BTreeMap<PublicKey, String>,
    ) -> Result<ShardNetwork, TransportError> {
        let (context, shard) = (&self.0.context, committee.spec().shard);
        if committee.index_of(&context.key).is_none() {
            return Err(TransportError::NotAMember(context.key));
        }
        if let Some(key) = addresses.keys().find(|key| committee.index_of(key).is_none()) {
            return Err(TransportError::UnknownPeer(*key));
        }
        let mut new_peers = Vec::new();
        let membership = self.0.change_roster(|roster| {
            if roster.closed {
                return Err(TransportError::Closed);
            } else if roster.shards.contains_key(&shard) {
                return Err(TransportError::AlreadyJoined(shard));
            } else if roster.shards.len() == MAX_SHARDS {
                return Err(TransportError::TooManyShards);
            }
            roster.joins += 1;
            let membership =
                Arc::new(Membership::new(committee, roster.joins, context.key, addresses));
            for key in membership.seats.keys() {
                if let Entry::Vacant(entry) = roster.peers.entry(*key) {
                    let (contact, task) = Peer::create(context.clone(), *key);
                    entry.insert(contact);
                    new_peers.push(task);
                }
            }
            roster.shards.insert(shard, membership.clone());
            Ok(membership)
        })?;
        new_peers.into_iter().for_each(|task| context.tasks.detached(task));
        Ok(ShardNetwork::new(self.clone(), membership))
    }

    pub(crate) fn leave(&self, shard: Shard) {
        // Connections are dropped outside the roster's lock, which handshakes take inside QUIC's.
        let _gone: Vec<_> = self.0.change_roster(|Roster { shards, peers, .. }| {
            if let Some(membership) = shards.remove(&shard) {
                membership.close();
            }
            let seated = |key: &PublicKey| shards.values().any(|one| one.seats.contains_key(key));
            peers.extract_if(.., |key, _| !seated(key)).collect()
        });
    }

    /// The smoothed round-trip time to `peer`, or `None` if there is no connection.
    pub fn round_trip(&self, peer: &PublicKey) -> Option<Duration> {
        let contact = self.0.context.roster.borrow().peers.get(peer)?.clone();
        let connection = lock(&contact.connection).clone()?;
        Some(connection.rtt())
    }

    /// Tells all peers, ends all its [`ShardNetwork`]s, and returns once the port is free.
    /// Frames that are still queued are lost.
    pub async fn close(&self) {
        self.0.start_closing();
        let _ = self.0.port_free.subscribe().wait_for(|free| *free).await;
    }
}

impl Owner {
    fn change_roster<T>(&self, change: impl FnOnce(&mut Roster) -> T) -> T {
        let mut result = None;
        self.context.roster.send_modify(|roster| result = Some(change(roster)));
        result.expect("send_modify calls its closure")
    }

    fn start_closing(&self) {
        let Some(endpoint) = lock(&self.context.endpoint).take() else { return };
        endpoint.close(GOODBYE, &[]);
        let roster = self.context.roster.send_replace(Roster { closed: true, ..Roster::default() });
        roster.shards.values().for_each(|membership| membership.close());
        drop(roster);
        // A task of its own, so that closing ends even if nobody waits for it.
        let (tasks, port_free) = (self.context.tasks.clone(), SetOnDrop(self.port_free.clone()));
        self.context.tasks.runtime.spawn(async move {
            let _ = timeout(LINGER, endpoint.wait_idle()).await;
            drop(endpoint);
            tasks.stop().await;
            drop(port_free);
        });
    }
}

/// Also sets the flag if the runtime has shut down, and has dropped every task by itself.
struct SetOnDrop(watch::Sender<bool>);

impl Drop for SetOnDrop {
    fn drop(&mut self) {
        self.0.send_replace(true);
    }
}

impl Drop for Owner {
    fn drop(&mut self) {
        self.start_closing();
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").field("local_addr", &self.local_addr()).finish_non_exhaustive()
    }
}
