//! The handle that opens the port, joins shards and closes.

use std::net::SocketAddr;
use std::sync::atomic::Ordering;
use std::sync::{Arc, Mutex};
use std::time::Duration;
use std::{fmt, io};

use quinn::AsyncUdpSocket;
use rota_engine::{AsyncSigner, Committee, PublicKey, Roster, Signer};
use tokio::runtime::Handle;
use tokio::sync::{Semaphore, watch};

use crate::api::error::TransportError;
use crate::api::link_stats::LinkStats;
use crate::api::messenger::Messenger;
use crate::api::port::Port;
use crate::api::setup::{Credentials, World, real_world};
use crate::api::shard_network::ShardNetwork;
use crate::congestion::controller::{Common, Congestion};
use crate::peers::{accept, renewal, supervisor};
use crate::queues::limits::{MAX_SHARDS, WINDOW_POOL};
use crate::quic::certificate::Role;
use crate::quic::endpoint;
use crate::quic::tasks::Tasks;
use crate::quic::tls::{Identity, KeyCheck};
use crate::state::context::Context;
use crate::state::mailbox::Mailbox;
use crate::state::shard::JoinedShard;
use crate::util::{lock, now, time_of_day};

/// One UDP port, with one connection to each peer of the shards that it has joined.
///
/// Clones share the port. It closes by itself once all clones and all their [`ShardNetwork`]s
/// are dropped, but only [`close`](Self::close) waits for that.
#[derive(Clone)]
pub struct Transport(Arc<Port>);

impl Transport {
    /// Listens on `listen`, as the holder of `signer`'s key. `[::]` takes IPv4 as well as IPv6.
    ///
    /// Its tasks run on the current tokio runtime, which needs its I/O and time drivers. It
    /// calls `signer` twice now, and then once an hour on a thread of its own, never for a handshake.
    ///
    /// # Errors
    /// If there is no runtime, the signer fails or the port cannot be opened.
    pub fn bind(listen: SocketAddr, signer: Arc<dyn Signer>) -> Result<Self, TransportError> {
        let credentials = Credentials::sign(signer, time_of_day());
        Self::open(listen, credentials.map_err(TransportError::Signer)?, real_world(listen))
    }

    /// Like [`bind`](Self::bind), with a signer that is told what it signs.
    ///
    /// # Errors
    /// As for `bind`. If the signer fails, [`TransportError::Signer`] holds its
    /// [`SignError`](rota_engine::SignError).
    pub async fn bind_async(
        listen: SocketAddr,
        signer: Arc<dyn AsyncSigner>,
    ) -> Result<Self, TransportError> {
        let credentials = Credentials::request(signer, time_of_day()).await;
        Self::open(listen, credentials.map_err(TransportError::Signer)?, real_world(listen))
    }

    pub(crate) fn open(
        listen: SocketAddr,
        Credentials { signer, session, reset_secret }: Credentials,
        World { socket, clock, seed }: World<impl FnOnce() -> io::Result<Arc<dyn AsyncUdpSocket>>>,
    ) -> Result<Self, TransportError> {
        let runtime = Handle::try_current().map_err(|_| TransportError::NoRuntime)?;
        let tasks = Arc::new(Tasks::new(runtime));
        let (key, identity) = (signer.public_key(), Identity::new(session));
        // Each handshake gets a check of its own in place of this one.
        let nobody = KeyCheck::new(Role::Peer, clock(), |_| false);
        let server = endpoint::server_config(identity.server(nobody));
        let congestion = Common { origin: now(), redundancy: Arc::default() };
        let (local_addr, endpoint) = socket()
            .and_then(|socket| {
                let (socket, copying) = congestion.redundancy.clone().wrap(socket);
                tasks.detached(copying);
                endpoint::open(socket, &reset_secret, server.clone(), tasks.clone(), seed)
            })
            .and_then(|endpoint| Ok((endpoint.local_addr()?, endpoint)))
            .map_err(|cause| TransportError::Bind { address: listen, cause })?;
        let context = Arc::new(Context {
            key,
            identity: Mutex::new(identity),
            clock,
            local_addr,
            endpoint: Mutex::new(Some(endpoint.clone())),
            registry: watch::Sender::default(),
            tasks,
            peer_tasks: watch::Sender::default(),
            mailbox: Mailbox::new(),
            window_pool: Arc::new(Semaphore::new(WINDOW_POOL)),
            congestion,
            serials: 0.into(),
        });
        context.tasks.detached(accept::run(context.clone(), endpoint, server));
        context.tasks.detached(renewal::run(context.clone(), signer));
        Ok(Self(Arc::new(Port::new(context))))
    }

    /// Where it listens, with the port that the system chose if it was given 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.0.context.local_addr
    }

    /// Starts to serve `committee`'s shard, and dials its members at the addresses that it lists.
    /// This node need not be one of them.
    ///
    /// # Errors
    /// If the shard is joined already, [`MAX_SHARDS`] are joined, or the transport is closed.
    pub fn join(&self, committee: &Committee) -> Result<ShardNetwork, TransportError> {
        self.join_roster(Roster::of(committee, &self.0.context.key))
    }

    /// Like [`join`](Self::join), with the peers, addresses and limits of `roster`.
    ///
    /// # Errors
    /// As for `join`.
    pub fn join_roster(&self, roster: Roster) -> Result<ShardNetwork, TransportError> {
        let (context, shard) = (&self.0.context, roster.committee.spec().shard);
        let joined = supervisor::change(context, |registry| {
            if registry.shards.contains_key(&shard) {
                return Err(TransportError::AlreadyJoined(shard));
            } else if registry.shards.len() == MAX_SHARDS {
                return Err(TransportError::TooManyShards);
            }
            let joined =
                Arc::new(JoinedShard::new(roster, context.key, context.next_serial(), None));
            registry.shards.insert(shard, joined.clone());
            Ok(joined)
        });
        Ok(ShardNetwork::new(self.0.clone(), joined.ok_or(TransportError::Closed)??))
    }

    /// The handle for the application's own messages. It does not keep the port open.
    pub fn messenger(&self) -> Messenger {
        Messenger(self.0.context.clone())
    }

    /// The smoothed round-trip time to `peer`, or `None` if there is no connection.
    pub fn round_trip(&self, peer: &PublicKey) -> Option<Duration> {
        Some(self.0.context.connection(peer)?.rtt())
    }

    /// The highest wire version that both this node and `peer` speak, or `None` if there is no link.
    pub fn wire_version(&self, peer: &PublicKey) -> Option<u16> {
        let handle = self.0.context.registry.borrow().peers.get(peer)?.clone();
        let is_linked = lock(&handle.connection).is_some();
        is_linked.then(|| handle.version.load(Ordering::Relaxed))
    }

    /// The loss, rate, round trip and queue of the link to `peer`, or `None` if there is none.
    pub fn link_stats(&self, peer: &PublicKey) -> Option<LinkStats> {
        let (handle, backlog) = {
            let registry = self.0.context.registry.borrow();
            (registry.peers.get(peer)?.clone(), registry.backlog(peer))
        };
        let connection = lock(&handle.connection).clone()?;
        let (stats, recent) = (connection.stats(), *lock(&handle.recent));
        Some(LinkStats {
            round_trip: stats.path.rtt,
            min_round_trip: stats.path.min_rtt,
            loss: recent.loss,
            bytes_per_second: recent.bytes_per_second,
            queued_bytes: backlog as u64,
            window_bytes: Congestion::of(&connection).pacer.window(),
            sent_bytes: stats.udp_tx.bytes,
            received_bytes: stats.udp_rx.bytes,
            lost_bytes: stats.path.lost_bytes,
        })
    }

    /// Tells all peers, ends all its [`ShardNetwork`]s, and returns once the port is free.
    /// Frames and messages that are still queued get up to 500 ms to arrive.
    pub async fn close(&self) {
        self.0.close().await;
    }
}

impl fmt::Debug for Transport {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Transport").field("local_addr", &self.local_addr()).finish_non_exhaustive()
    }
}
