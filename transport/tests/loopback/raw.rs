//! A peer that writes the wire format by hand, and so can also break it.

use std::net::SocketAddr;
use std::sync::Arc;
use std::time::Duration;

use quinn::{
    ClientConfig, Connecting, Connection, Endpoint, RecvStream, SendStream, TransportConfig,
};
use rota_engine::{Committee, CommitteeSpec, Lane, PublicKey, Signer, Timestamp, WIRE_VERSION};

use crate::certificate::{Role, SessionKey};
use crate::support::*;
use crate::tls::{Identity, KeyCheck};

pub struct Raw {
    pub key: PublicKey,
    endpoint: Endpoint,
    _port: std::net::UdpSocket,
    address: String,
}

impl Raw {
    pub fn new(signer: Arc<dyn Signer>) -> Self {
        Self::with_session(SessionKey::new(Role::Peer, &*signer, Timestamp(u64::MAX)).unwrap())
    }

    pub fn with_session(session: SessionKey) -> Self {
        let (key, (_port, address)) = (session.certificate.holder, silent_port());
        let mut config = ClientConfig::new(Identity::new(session).client(anyone()));
        let mut transport = TransportConfig::default();
        transport.keep_alive_interval(Some(Duration::from_millis(100)));
        transport.stream_receive_window(quinn::VarInt::MAX);
        config.transport_config(Arc::new(transport));
        let mut endpoint = Endpoint::client(([127, 0, 0, 1], 0).into()).unwrap();
        endpoint.set_default_client_config(config);
        Self { key, endpoint, _port, address }
    }

    /// A node, a raw peer with a higher key, and their committee. The node then picks connections.
    pub fn with_node() -> (Node, Self, CommitteeSpec) {
        let (node, other) = Node::pair();
        let (raw, mut spec) = (Self::new(other.secret), spec(&[&node]));
        spec.validators.push(validator(raw.key, raw.address.clone()));
        (node, raw, spec)
    }

    pub fn dial(&self, address: SocketAddr) -> Connecting {
        self.endpoint.connect(address, "rota").unwrap()
    }

    /// Connects, and sends `hello` on the first stream.
    pub async fn greet(&self, node: &Node, hello: &[u8]) -> (Connection, SendStream) {
        let connection = soon(self.dial(node.transport.local_addr())).await.unwrap();
        let stream = say(&connection, hello).await;
        (connection, stream)
    }
}

/// The lowest and the highest wire version, with which a hello begins.
pub const VERSIONS: [u16; 2] = [2, WIRE_VERSION];

pub fn anyone() -> Arc<KeyCheck> {
    KeyCheck::new(Role::Peer, Timestamp(0), |_| true)
}

/// Opens a stream of frames. Its other half brings credit, which this peer ignores.
pub async fn open(connection: &Connection, bytes: &[u8]) -> (SendStream, RecvStream) {
    let (mut stream, limits) = soon(connection.open_bi()).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    (stream, limits)
}

/// Opens the stream of hellos.
pub async fn say(connection: &Connection, bytes: &[u8]) -> SendStream {
    let mut stream = soon(connection.open_uni()).await.unwrap();
    stream.write_all(bytes).await.unwrap();
    stream
}

/// A hello that offers the committee of `spec`, under serial 1.
pub fn hello(instance: u64, spec: &CommitteeSpec) -> Vec<u8> {
    let id = Committee::new(spec.clone()).unwrap().id();
    let offer = borsh::to_vec(&(spec.epoch, id, 1u64, true, None::<()>)).unwrap();
    let body = borsh::to_vec(&(instance, vec![(spec.shard, offer)], None::<()>)).unwrap();
    borsh::to_vec(&(VERSIONS, body)).unwrap()
}

/// The start of a stream of shard 0, between the first joins of both sides.
pub fn label(lane: Lane) -> Vec<u8> {
    borsh::to_vec(&(0u32, lane as u8, 1u64, 1u64)).unwrap()
}

pub fn frame(bytes: &[u8]) -> Vec<u8> {
    borsh::to_vec(bytes).unwrap()
}
