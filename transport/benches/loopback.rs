//! The CPU that four validators spend on loopback, each on a thread and a runtime of its own.
//!
//! Linux only, since it reads the threads' CPU time from `/proc`.

use std::sync::{Arc, Barrier, Mutex};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rota_engine::{
    Committee, CommitteeSpec, Incoming, Lane, Network, PublicKey, SecretKey, Signer, Validator,
    Weight,
};
use rota_transport::{ShardNetwork, Transport};

const NODES: usize = 4;

/// Rounds in which every node sends `frames` to every other, and waits for as many from each.
struct Load {
    name: &'static str,
    lane: Lane,
    bytes: usize,
    frames: usize,
    rounds: usize,
}

const LOADS: [Load; 3] = [
    Load { name: "votes", lane: Lane::Consensus, bytes: 200, frames: 1, rounds: 20_000 },
    Load { name: "small batches", lane: Lane::Batches, bytes: 16 << 10, frames: 1, rounds: 5000 },
    Load { name: "full batches", lane: Lane::Batches, bytes: 512 << 10, frames: 4, rounds: 150 },
];
const IDLE: Duration = Duration::from_secs(5);

fn cpu_seconds() -> f64 {
    let stat = std::fs::read_to_string("/proc/thread-self/schedstat").expect("Linux");
    stat.split(' ').next().and_then(|ns| ns.parse::<f64>().ok()).expect("nanoseconds") / 1e9
}

async fn run(network: &ShardNetwork, peers: &[PublicKey], load: &Load) {
    let frame = Bytes::from(vec![7; load.bytes]);
    for _ in 0..load.rounds {
        for peer in peers.iter().cycle().take(peers.len() * load.frames) {
            network.send(peer, load.lane, frame.clone());
        }
        for _ in 0..peers.len() * load.frames {
            assert!(matches!(network.receive(load.lane).await, Some(Incoming::Frame(..))));
        }
    }
}

async fn node(number: usize, validators: &Mutex<Vec<Validator>>, bound: &Barrier) -> Vec<[f64; 2]> {
    let secret = Arc::new(SecretKey::from_seed([number as u8; 32]));
    let key = secret.public_key();
    let transport = Transport::bind(([127, 0, 0, 1], 0).into(), secret).expect("a port");
    let (name, address) = (format!("node{number}"), transport.local_addr().to_string());
    validators.lock().unwrap().push(Validator { name, key, address, weight: Weight(1) });
    bound.wait();
    let spec = CommitteeSpec::new("bench", validators.lock().unwrap().clone());
    let peers: Vec<_> = spec.validators.iter().map(|one| one.key).filter(|k| *k != key).collect();
    let network = transport.join(&Committee::new(spec).expect("a committee")).expect("a shard");
    for _ in &peers {
        assert!(matches!(network.receive(Lane::Consensus).await, Some(Incoming::Connected(_))));
    }
    tokio::time::sleep(Duration::from_secs(1)).await;

    let mut costs = Vec::new();
    for load in LOADS.iter().map(Some).chain([None]) {
        let (cpu, start) = (cpu_seconds(), Instant::now());
        match load {
            Some(load) => run(&network, &peers, load).await,
            None => tokio::time::sleep(IDLE).await,
        }
        costs.push([cpu_seconds() - cpu, start.elapsed().as_secs_f64()]);
    }
    transport.close().await;
    costs
}

fn main() {
    let (validators, bound) = (&Mutex::default(), &Barrier::new(NODES));
    let costs = std::thread::scope(|scope| {
        let threads: [_; NODES] = std::array::from_fn(|number| {
            scope.spawn(move || {
                let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
                runtime.expect("a runtime").block_on(node(number, validators, bound))
            })
        });
        threads.map(|thread| thread.join().expect("no panic"))
    });
    let cpu = |phase: usize| costs.iter().map(|node| node[phase][0]).sum::<f64>();
    for (phase, load) in LOADS.iter().enumerate() {
        let frames = (NODES * (NODES - 1) * load.frames * load.rounds) as f64;
        println!(
            "{:14} {:7.1} µs of CPU a frame, {:6.2} CPU-seconds a GiB, {:7.0} rounds a second",
            load.name,
            cpu(phase) / frames * 1e6,
            cpu(phase) / (frames * load.bytes as f64) * f64::from(1 << 30),
            load.rounds as f64 / costs[0][phase][1],
        );
    }
    let idle = cpu(LOADS.len()) / NODES as f64 / IDLE.as_secs_f64();
    println!("{:14} {:7.3}% of a core a node", "idle", idle * 100.0);
}
