//! Nodes, committees and waiting.

use std::net::UdpSocket;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, Once};
use std::time::Duration;

use bytes::Bytes;
use rota_engine::{
    Committee, CommitteeSpec, Incoming, Lane, Network, PublicKey, Roster, SecretKey, Signer,
    Validator, Weight,
};
use rota_transport::{ShardNetwork, Transport};

/// A key that no other test has.
pub fn secret() -> Arc<SecretKey> {
    static NEXT: AtomicU64 = AtomicU64::new(0);
    let number = NEXT.fetch_add(1, Ordering::Relaxed);
    Arc::new(SecretKey::from_seed(blake3::hash(&number.to_le_bytes()).into()))
}

pub struct Node {
    pub secret: Arc<SecretKey>,
    pub key: PublicKey,
    pub transport: Transport,
}

impl Node {
    pub fn new() -> Self {
        Self::at("127.0.0.1:0", secret())
    }

    pub fn at(address: &str, secret: Arc<SecretKey>) -> Self {
        capture_logs();
        let transport = Transport::bind(address.parse().unwrap(), secret.clone()).unwrap();
        Self { key: secret.public_key(), secret, transport }
    }

    /// Two nodes, the one with the lower key first.
    pub fn pair() -> (Self, Self) {
        let (a, b) = (Self::new(), Self::new());
        if a.key < b.key { (a, b) } else { (b, a) }
    }

    pub fn name(&self) -> String {
        name(self.key)
    }

    pub fn validator(&self) -> Validator {
        validator(self.key, self.transport.local_addr().to_string())
    }

    pub fn join(&self, spec: &CommitteeSpec) -> ShardNetwork {
        self.transport.join(&Committee::new(spec.clone()).unwrap()).unwrap()
    }

    /// Joins with `address` in place of `peer`'s own.
    pub fn join_via(&self, spec: &CommitteeSpec, peer: PublicKey, address: &str) -> ShardNetwork {
        let mut roster = self.roster(spec);
        roster.peers.iter_mut().find(|one| one.key == peer).unwrap().address = Some(address.into());
        self.transport.join_roster(roster).unwrap()
    }

    pub fn roster(&self, spec: &CommitteeSpec) -> Roster {
        Roster::of(&Committee::new(spec.clone()).unwrap(), &self.key)
    }
}

pub fn name(key: PublicKey) -> String {
    format!("node-{key:?}")
}

pub fn validator(key: PublicKey, address: String) -> Validator {
    Validator { name: name(key), key, address, weight: Weight(1) }
}

pub fn spec(nodes: &[&Node]) -> CommitteeSpec {
    CommitteeSpec::new("test", nodes.iter().map(|node| node.validator()).collect())
}

/// A port that takes datagrams and never answers, and its address.
pub fn silent_port() -> (UdpSocket, String) {
    let socket = UdpSocket::bind("127.0.0.1:0").unwrap();
    let address = socket.local_addr().unwrap().to_string();
    (socket, address)
}

pub async fn soon<T>(work: impl Future<Output = T>) -> T {
    tokio::time::timeout(Duration::from_secs(60), work).await.expect("gave up waiting")
}

pub async fn until(mut holds: impl FnMut() -> bool) {
    soon(async {
        while !holds() {
            tokio::time::sleep(Duration::from_millis(5)).await;
        }
    })
    .await;
}

pub async fn next(network: &ShardNetwork, lane: Lane) -> Incoming {
    soon(network.receive(lane)).await.expect("the network is open")
}

pub async fn news(network: &ShardNetwork) -> Incoming {
    next(network, Lane::Consensus).await
}

/// Whether nothing at all waits on `lane`.
pub async fn is_quiet(network: &ShardNetwork, lane: Lane) -> bool {
    tokio::select! {
        biased;
        _ = network.receive(lane) => false,
        () = std::future::ready(()) => true,
    }
}

/// Joins two nodes, and waits for their link.
pub async fn link(a: &Node, b: &Node, spec: &CommitteeSpec) -> (ShardNetwork, ShardNetwork) {
    let (at_a, at_b) = (a.join(spec), b.join(spec));
    connected((a, &at_a), (b, &at_b)).await;
    (at_a, at_b)
}

pub type End<'a> = (&'a Node, &'a ShardNetwork);

/// The next news on both sides is of their link, and it works.
pub async fn connected(a: End<'_>, b: End<'_>) {
    assert_eq!(news(a.1).await, Incoming::Connected(b.0.key));
    assert_eq!(news(b.1).await, Incoming::Connected(a.0.key));
    exchange(a, b, Lane::Consensus).await;
}

/// A new link to `peer` comes up, whether or not the loss of the old one was noticed first.
pub async fn reconnected(network: &ShardNetwork, peer: PublicKey) {
    let mut latest = news(network).await;
    if latest == Incoming::Disconnected(peer) {
        latest = news(network).await;
    }
    assert_eq!(latest, Incoming::Connected(peer));
}

/// One frame goes each way, and nothing comes before it.
pub async fn exchange(a: End<'_>, b: End<'_>, lane: Lane) {
    for (from, to) in [(a, b), (b, a)] {
        from.1.send(&to.0.key, lane, Bytes::from("ping"));
        assert_eq!(next(to.1, lane).await, Incoming::Frame(from.0.key, Bytes::from("ping")));
    }
}

/// The lines of all tests, which tell their own by names and keys.
static LOG: Mutex<Vec<String>> = Mutex::new(Vec::new());

struct Capture;

impl std::io::Write for Capture {
    fn write(&mut self, line: &[u8]) -> std::io::Result<usize> {
        LOG.lock().unwrap().push(String::from_utf8_lossy(line).into());
        Ok(line.len())
    }

    fn flush(&mut self) -> std::io::Result<()> {
        Ok(())
    }
}

pub fn capture_logs() {
    static ONCE: Once = Once::new();
    ONCE.call_once(|| tracing_subscriber::fmt().with_ansi(false).with_writer(|| Capture).init());
}

pub fn lines_with(parts: &[&str]) -> Vec<String> {
    let log = LOG.lock().unwrap();
    log.iter().filter(|line| parts.iter().all(|part| line.contains(part))).cloned().collect()
}

pub async fn logged(parts: &[&str]) {
    until(|| !lines_with(parts).is_empty()).await;
}
