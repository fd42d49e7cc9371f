//! The handle that opens the port, joins shards and closes.

use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rota_engine::{Committee, PublicKey, Roster, Shard, Signer};
use tokio::runtime::Handle;
use tokio::sync::watch;
use tokio::time::timeout;

use crate::failure::GOODBYE;
use crate::messages::Mailbox;
use crate::registry::{Context, Registry};
use crate::shard::Membership;
use crate::tasks::Tasks;
use crate::tls::{Identity, KeyCheck};
use crate::{MAX_SHARDS, Messenger, ShardNetwork, TransportError, accept, endpoint, lock};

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
            registry: watch::Sender::default(),
            tasks,
            mailbox: Mailbox::new(),
            serials: 0.into(),
        });
        context.tasks.detached(accept::run(context.clone(), endpoint, server));
        Ok(Self(Arc::new(Owner { context, port_free: watch::Sender::new(false) })))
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
        let joined = context.change(|registry| {
            if registry.shards.contains_key(&shard) {
                return Err(TransportError::AlreadyJoined(shard));
            } else if registry.shards.len() == MAX_SHARDS {
                return Err(TransportError::TooManyShards);
            }
            let membership =
                Arc::new(Membership::new(roster, context.key, context.next_serial(), None));
            registry.shards.insert(shard, membership.clone());
            Ok(membership)
        });
        Ok(ShardNetwork::new(self.clone(), joined.ok_or(TransportError::Closed)??))
    }

    /// Sets `current` before any peer's task can see the roster, so that a frame sent in answer to
    /// `Connected` finds its seat.
    pub(crate) fn update(&self, roster: Roster, current: &Mutex<Arc<Membership>>) {
        let context = &self.0.context;
        context.change(|registry| {
            let mut current = lock(current);
            let next = Membership::new(roster, context.key, context.next_serial(), Some(&current));
            *current = Arc::new(next);
            registry.shards.insert(current.shard(), current.clone());
        });
    }

    pub(crate) fn leave(&self, shard: Shard) {
        self.0.context.change(|registry| registry.shards.remove(&shard).inspect(|it| it.close()));
    }

    /// The handle for the application's own messages. It does not keep the port open.
    pub fn messenger(&self) -> Messenger {
        Messenger(self.0.context.clone())
    }

    /// The smoothed round-trip time to `peer`, or `None` if there is no connection.
    pub fn round_trip(&self, peer: &PublicKey) -> Option<Duration> {
        let contact = self.0.context.registry.borrow().peers.get(peer)?.clone();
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
    fn start_closing(&self) {
        let Some(endpoint) = lock(&self.context.endpoint).take() else { return };
        endpoint.close(GOODBYE, &[]);
        let registry =
            self.context.registry.send_replace(Registry { closed: true, ..Registry::default() });
        registry.shards.values().for_each(|membership| membership.close());
        drop(registry);
        self.context.mailbox.close();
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
