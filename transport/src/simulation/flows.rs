//! Nodes that send timed frames, and what arrives of them.

use std::cell::Cell;
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use std::time::Duration;

use rota_engine::{
    Committee, CommitteeSpec, Incoming, Lane, Network, PublicKey, SecretKey, Signer, Timestamp,
    Validator, Weight,
};
use tokio::task::JoinSet;
use tokio::time::{Instant, interval, sleep};

use crate::api::setup::{Credentials, World};
use crate::api::{LinkStats, ShardNetwork, Transport};
use crate::relay::Conditions;
use crate::simulation::log;
use crate::simulation::network::{Net, address};
use crate::util::lock;

thread_local! {
    /// The time of day of the test that runs on this thread.
    pub static CLOCK: Cell<Timestamp> = const { Cell::new(Timestamp(0)) };
}

/// A sender, a receiver and a lane.
pub type Flow = (u16, u16, Lane);

pub struct Cluster {
    pub net: Net,
    keys: Vec<PublicKey>,
    nodes: Vec<(Transport, Arc<ShardNetwork>)>,
    start: Instant,
    tasks: Mutex<JoinSet<()>>,
    arrivals: Arc<Mutex<HashMap<Flow, Arrivals>>>,
}

#[derive(Clone, Debug, Default)]
pub struct Arrivals {
    pub bytes: usize,
    delays: Vec<Duration>,
}

impl Arrivals {
    /// In milliseconds.
    pub fn delay(&self, percentile: usize) -> u128 {
        let mut delays = self.delays.clone();
        delays.sort();
        delays[(delays.len() - 1) * percentile / 100].as_millis()
    }
}

impl Cluster {
    /// One node behind each uplink, in a committee of `size` whose other members are absent.
    pub async fn start(uplinks: &[Conditions], size: usize) -> Self {
        Self::start_with(uplinks, size, 0, |key| key).await
    }

    /// `seed` decides QUIC's random choices, and `signer` makes each node's signer of its key.
    pub async fn start_with(
        uplinks: &[Conditions],
        size: usize,
        seed: u8,
        signer: impl Fn(Arc<dyn Signer>) -> Arc<dyn Signer>,
    ) -> Self {
        log::capture();
        let secret = |node: u16| Arc::new(SecretKey::from_seed([node as u8; 32]));
        let validators = (0..size as u16).map(|node| Validator {
            name: format!("node{node}"),
            key: secret(node).public_key(),
            address: address(node).to_string(),
            weight: Weight(1),
        });
        let committee = Committee::new(CommitteeSpec::new("test", validators.collect())).unwrap();
        let keys: Vec<_> = committee.spec().validators.iter().map(|one| one.key).collect();
        let (net, mut nodes) = (Net::default(), Vec::new());
        for (node, uplink) in (0..).zip(uplinks) {
            let socket = || Ok(net.socket(node, *uplink));
            let seed = Some(blake3::hash(&[seed, node as u8]).into());
            let world = World { socket, clock: || CLOCK.get(), seed };
            let credentials = Credentials::sign(signer(secret(node)), CLOCK.get()).unwrap();
            let transport = Transport::open(address(node), credentials, world).unwrap();
            let mut roster = rota_engine::Roster::of(&committee, &keys[usize::from(node)]);
            roster.peers[uplinks.len() - 1..].iter_mut().for_each(|absent| absent.address = None);
            let network = Arc::new(transport.join_roster(roster).unwrap());
            nodes.push((transport, network));
        }
        for (_, network) in nodes.iter().flat_map(|node| std::iter::repeat_n(node, nodes.len() - 1))
        {
            assert!(matches!(network.receive(Lane::Consensus).await, Some(Incoming::Connected(_))));
        }
        let cluster = Self {
            net,
            keys,
            nodes,
            start: Instant::now(),
            tasks: Mutex::default(),
            arrivals: Arc::default(),
        };
        for node in 0..uplinks.len() as u16 {
            Lane::ALL.into_iter().for_each(|lane| cluster.receive(node, lane));
        }
        cluster
    }

    fn receive(&self, to: u16, lane: Lane) {
        let (network, keys) = (self.nodes[usize::from(to)].1.clone(), self.keys.clone());
        let (arrivals, start) = (self.arrivals.clone(), self.start);
        lock(&self.tasks).spawn(async move {
            while let Some(incoming) = network.receive(lane).await {
                // Anything else is counted as a frame from the node itself.
                let (from, frame) = match incoming {
                    Incoming::Frame(from, frame) => (from, frame),
                    _ => (keys[usize::from(to)], vec![0; 8].into()),
                };
                let from = keys.iter().position(|key| *key == from).unwrap() as u16;
                let sent =
                    Duration::from_micros(u64::from_le_bytes(frame[..8].try_into().unwrap()));
                let mut arrivals = lock(&arrivals);
                let arrivals = arrivals.entry((from, to, lane)).or_default();
                arrivals.bytes += frame.len();
                arrivals.delays.push(start.elapsed() - sent);
            }
        });
    }

    /// Sends a frame of `bytes` every `millis`.
    pub fn offer(&self, flow: Flow, bytes: usize, millis: u64) {
        self.send(flow, bytes, millis, || 1);
    }

    /// Keeps `backlog` bytes waiting.
    pub fn saturate(&self, flow: Flow, backlog: usize) {
        const FRAME_BYTES: usize = 16 << 10;
        let (arrivals, mut sent) = (self.arrivals.clone(), 0);
        self.send(flow, FRAME_BYTES, 5, move || {
            let arrived = lock(&arrivals).get(&flow).map_or(0, |arrivals| arrivals.bytes);
            let frames = (arrived + backlog) / FRAME_BYTES - sent;
            sent += frames;
            frames
        });
    }

    fn send(
        &self,
        (from, to, lane): Flow,
        bytes: usize,
        millis: u64,
        mut frames: impl FnMut() -> usize + Send + 'static,
    ) {
        let (network, key) = (self.nodes[usize::from(from)].1.clone(), self.keys[usize::from(to)]);
        let (mut ticks, start) = (interval(Duration::from_millis(millis)), self.start);
        lock(&self.tasks).spawn(async move {
            loop {
                ticks.tick().await;
                for _ in 0..frames() {
                    let mut frame = vec![0; bytes];
                    frame[..8].copy_from_slice(&(start.elapsed().as_micros() as u64).to_le_bytes());
                    network.send(&key, lane, frame.into());
                }
            }
        });
    }

    /// What arrives in the next `seconds`. No link may break and no frame be dropped meanwhile.
    pub async fn measure(&self, seconds: f64) -> HashMap<Flow, Arrivals> {
        let before = lock(&self.arrivals).clone();
        sleep(Duration::from_secs_f64(seconds)).await;
        let mut after = lock(&self.arrivals).clone();
        assert!(after.keys().all(|(from, to, _)| from != to), "news of a link");
        for (flow, before) in before {
            let after = after.get_mut(&flow).unwrap();
            after.bytes -= before.bytes;
            after.delays.drain(..before.delays.len());
        }
        after
    }

    pub fn is_linked(&self, from: u16, to: u16) -> bool {
        self.nodes[usize::from(from)].0.round_trip(&self.keys[usize::from(to)]).is_some()
    }

    pub async fn close(&self, node: u16) {
        self.nodes[usize::from(node)].0.close().await;
    }

    pub fn arrived_bytes(&self, flow: Flow) -> usize {
        lock(&self.arrivals).get(&flow).map_or(0, |arrivals| arrivals.bytes)
    }

    pub fn stats(&self, from: u16, to: u16) -> LinkStats {
        self.nodes[usize::from(from)].0.link_stats(&self.keys[usize::from(to)]).unwrap()
    }
}
