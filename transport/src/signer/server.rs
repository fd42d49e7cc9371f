//! A signer's end of the links to its clients.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::fmt;
use std::net::SocketAddr;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use quinn::{
    Connection, Endpoint, Incoming, RecvStream, Runtime, SendStream, ServerConfig, TokioRuntime,
};
use rota_engine::{AsyncSigner, PublicKey, SecretKey, SignError, Signer};
use tokio::runtime::Handle;
use tokio::time::{Instant, timeout};

use crate::api::TransportError;
use crate::quic::certificate::{Role, encode};
use crate::quic::endpoint;
use crate::quic::gate::{Gate, Slot};
use crate::quic::socket::canonical;
use crate::quic::tasks::Tasks;
use crate::quic::tls::Identity;
use crate::signer::protocol::{self, Answer, MAX_REQUEST_BYTES};
use crate::util::lock;
use crate::util::throttle::Throttle;
use crate::wire::failure::{Failure, GOODBYE};

/// For a handshake, and for a request to arrive, be judged and be answered.
const TIME_LIMIT: Duration = Duration::from_secs(3);
/// For each client key. A further connection replaces the oldest.
const MAX_CONNECTIONS: usize = 8;
/// Its signature is the secret behind this port's stateless resets. No request gives this text.
const SECRET_LABEL: &[u8] = b"rota transport: the secret behind a signer's stateless resets";

/// Answers the requests of [`RemoteSigner`](crate::RemoteSigner)s on a UDP port.
///
/// It checks who asks, and leaves it to an [`AsyncSigner`] to judge what is asked. Dropping it ends
/// its links, but only [`close`](Self::close) waits until the port is free.
pub struct SignerServer {
    endpoint: Endpoint,
    local_addr: SocketAddr,
    tasks: Arc<Tasks>,
}

struct Service {
    identity: Identity,
    config: ServerConfig,
    clients: Arc<BTreeSet<PublicKey>>,
    signer: Arc<dyn AsyncSigner>,
    /// The latest of each client, open or not.
    connections: Mutex<BTreeMap<PublicKey, VecDeque<Connection>>>,
    log: Mutex<Throttle>,
}

impl SignerServer {
    /// Listens on `listen`, proves that it holds `key`, and passes the requests of `clients` on to
    /// `signer`. A client whose key is not [strong](PublicKey::is_strong) is never admitted. Its tasks
    /// run on the current tokio runtime.
    ///
    /// # Errors
    /// If there is no runtime, or the port cannot be opened.
    pub fn bind(
        listen: SocketAddr,
        key: &SecretKey,
        clients: impl IntoIterator<Item = PublicKey>,
        signer: Arc<dyn AsyncSigner>,
    ) -> Result<Self, TransportError> {
        let runtime = Handle::try_current().map_err(|_| TransportError::NoRuntime)?;
        let (tasks, identity) =
            (Arc::new(Tasks::new(runtime)), protocol::identity(Role::Signer, key)?);
        let secret = key.sign(SECRET_LABEL).map_err(TransportError::Signer)?;
        // Each handshake gets a check of its own in place of this one.
        let mut config = endpoint::server_config(
            identity.server(protocol::check(Role::SignerClient, |_| false)),
        );
        config.transport_config(protocol::connection_config(Role::Signer));
        let (local_addr, endpoint) = crate::quic::socket::bind(listen)
            .and_then(|socket| TokioRuntime.wrap_udp_socket(socket))
            .and_then(|socket| endpoint::open(socket, &secret, config.clone(), tasks.clone(), None))
            .and_then(|endpoint| Ok((endpoint.local_addr()?, endpoint)))
            .map_err(|cause| TransportError::Bind { address: listen, cause })?;
        let clients = Arc::new(clients.into_iter().collect());
        let (connections, log) = Default::default();
        let service = Arc::new(Service { identity, config, clients, signer, connections, log });
        tasks.detached(service.accept(endpoint.clone(), tasks.clone()));
        Ok(Self { endpoint, local_addr, tasks })
    }

    /// Where it listens, with the port that the system chose if it was given 0.
    pub fn local_addr(&self) -> SocketAddr {
        self.local_addr
    }

    /// Tells all clients, and returns once the port is free.
    pub async fn close(self) {
        self.endpoint.close(GOODBYE, &[]);
        let _ = timeout(Duration::from_millis(500), self.endpoint.wait_idle()).await;
        self.tasks.stop().await;
    }
}

impl Drop for SignerServer {
    fn drop(&mut self) {
        self.endpoint.close(GOODBYE, &[]);
    }
}

impl fmt::Debug for SignerServer {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("SignerServer").field("local_addr", &self.local_addr).finish_non_exhaustive()
    }
}

impl Service {
    async fn accept(self: Arc<Self>, endpoint: Endpoint, tasks: Arc<Tasks>) {
        let gate = Gate::default();
        while let Some(incoming) = endpoint.accept().await {
            // A client dials from a new port each time, and so is known by its host.
            let host = incoming.remote_address().ip();
            let is_known = incoming.remote_address_validated()
                && lock(&self.connections)
                    .values()
                    .flatten()
                    .any(|it| it.remote_address().ip() == host);
            if let Some((incoming, slot)) =
                gate.screen(incoming, is_known.then_some((host, 0).into()))
            {
                tasks.detached(self.clone().admit(incoming, slot));
            }
            tokio::task::coop::consume_budget().await;
        }
    }

    async fn admit(self: Arc<Self>, incoming: Incoming, slot: Slot) {
        let address = canonical(incoming.remote_address()).to_string();
        let outcome = timeout(TIME_LIMIT, self.handshake(incoming)).await;
        let serve = async {
            match outcome.unwrap_or(Err(Failure::Silent)) {
                Ok((client, connection)) => {
                    tracing::info!(event = "client_connected", client = %client, address);
                    self.serve(client, connection).await;
                }
                Err(failure) if failure.is_refusal() => self.report(&address, &failure),
                Err(_) => {}
            }
        };
        tokio::join!(slot.release(), serve);
    }

    async fn handshake(&self, incoming: Incoming) -> Result<(PublicKey, Connection), Failure> {
        let (mut config, clients) = (self.config.clone(), self.clients.clone());
        let check = protocol::check(Role::SignerClient, move |key| clients.contains(key));
        config.crypto = self.identity.server(check.clone());
        let connection = incoming
            .accept_with(Arc::new(config))?
            .await
            .map_err(|error| check.refused().map_or_else(|| error.into(), Failure::Stranger))?;
        Ok((check.proven().ok_or(Failure::Closed)?, connection))
    }

    fn report(&self, address: &str, failure: &Failure) {
        let Some(repeats) = lock(&self.log).pass(Instant::now()) else { return };
        let reason = match failure {
            Failure::Stranger(key) => format!("its key {key} is not admitted"),
            Failure::KeyRefused => "it expects a signer with another key".into(),
            other => other.to_string(),
        };
        tracing::warn!(event = "client_refused", address, reason, repeats);
    }

    async fn serve(&self, client: PublicKey, connection: Connection) {
        self.remember(client, connection.clone());
        // QUIC's limit on streams does not count those that the client has reset.
        let mut open = FuturesUnordered::new();
        loop {
            tokio::select! {
                streams = connection.accept_bi(), if open.len() < protocol::MAX_STREAMS as usize => {
                    let Ok((outgoing, incoming)) = streams else { return };
                    open.push(timeout(TIME_LIMIT, self.answer(outgoing, incoming)));
                }
                Some(_) = open.next() => {}
            }
        }
    }

    fn remember(&self, client: PublicKey, connection: Connection) {
        let mut all = lock(&self.connections);
        let own = all.entry(client).or_default();
        own.retain(|earlier| earlier.close_reason().is_none());
        own.push_back(connection);
        if let Some(oldest) = own.len().gt(&MAX_CONNECTIONS).then(|| own.pop_front()).flatten() {
            oldest.close(GOODBYE, &[]);
        }
    }

    async fn answer(&self, mut outgoing: SendStream, mut incoming: RecvStream) {
        let too_long =
            |_| SignError::Unavailable("the request is over 32 KiB, or was cut off".into());
        let request = incoming.read_to_end(MAX_REQUEST_BYTES).await.map_err(too_long);
        let answer: Answer = match request.and_then(|bytes| protocol::decode_request(&bytes)) {
            Ok(request) => self.signer.sign(request).await,
            Err(error) => Err(error),
        };
        let _ = outgoing.write_all(&encode(&answer)).await;
    }
}
