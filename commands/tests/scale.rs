//! Times the library's ways to submit and to read, at a usual size and at ten times that. It prints
//! figures, and asserts nothing about them:
//!
//! ```sh
//! cargo test --release -p rota --test scale -- --ignored --nocapture
//! ```

use std::collections::{HashMap, VecDeque};
use std::net::UdpSocket;
use std::sync::{Arc, Mutex};
use std::time::Instant;

use rota::*;
use tempfile::TempDir;

const VALIDATORS: usize = 4;
const TRANSACTION_BYTES: usize = 128;
const SENDERS: u64 = 1000;
const UNDER_WAY: usize = 4000;

/// It counts each sender's transactions, if it has a policy.
struct Counter {
    height: Height,
    fees: Option<Arc<Fees>>,
}

impl Application for Counter {
    fn last_applied(&self) -> (Height, Digest) {
        (self.height, Digest::default())
    }

    fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
        self.height = block.summary.height;
        if let Some(fees) = &self.fees {
            let mut next = fees.next.lock().unwrap();
            next.extend(block.transactions().map(slot).map(|(sender, at)| (sender, at + 1)));
        }
        Ok(Applied::default())
    }

    fn policy(&self) -> Option<Arc<dyn Policy>> {
        self.fees.clone().map(|fees| fees as _)
    }
}

#[derive(Default)]
struct Fees {
    next: Mutex<HashMap<Digest, u64>>,
}

impl Policy for Fees {
    fn check(&self, transaction: Transaction<'_>) -> Result<Priority, String> {
        let (sender, sequence) = slot(transaction);
        let next = self.next.lock().unwrap().get(&sender).copied().unwrap_or(0);
        let fee = u64::from(sender.0[0]) + sequence % 7;
        Ok(Priority::new(fee).in_sequence(sender, sequence, next))
    }
}

/// A transaction's number gives its sender, and its place among that sender's.
fn slot(transaction: Transaction<'_>) -> (Digest, u64) {
    let number = u64::from_le_bytes(*transaction.bytes.first_chunk().unwrap());
    let (run, place) = (number >> 32, number & u64::from(u32::MAX));
    (Digest::of("sender", &(run, place % SENDERS)), place / SENDERS)
}

/// No two calls share a `count`, so their transactions all differ.
fn numbered(run: u64, count: u64) -> impl Iterator<Item = Vec<u8>> {
    let bytes = move |place: u64| ((run * count) << 32 | place).to_le_bytes();
    (0..count).map(move |place| bytes(place).repeat(TRANSACTION_BYTES / 8))
}

/// The validators, and then a follower.
async fn start(validators: usize, has_policy: bool, dir: &TempDir) -> Vec<(Host, Node)> {
    let keys = (0..=validators).map(|seed| Arc::new(SecretKey::from_seed([seed as u8; 32])));
    let sockets = keys.map(|key| (key, UdpSocket::bind("127.0.0.1:0").unwrap()));
    let all: Vec<_> = sockets.collect();
    let entries = all.iter().enumerate().map(|(place, (key, socket))| Validator {
        name: format!("node{place}"),
        key: key.public_key(),
        address: socket.local_addr().unwrap().to_string(),
        weight: Weight(1),
    });
    let mut entries: Vec<_> = entries.collect();
    let Validator { name, key, .. } = entries.pop().unwrap();
    let options = Options { peers: vec![Peer { name, key, address: None }], ..Options::default() };
    let committee = Committee::new(CommitteeSpec::new("scale", entries)).unwrap();
    let mut nodes = Vec::new();
    for (place, (key, socket)) in all.into_iter().enumerate() {
        let (address, path) = (socket.local_addr().unwrap(), dir.path().join(place.to_string()));
        drop(socket);
        DataDir::create(&path).unwrap();
        let (host, data) = (Host::bind(address, key).unwrap(), DataDir::open(&path).unwrap());
        let application = Counter { height: Height(0), fees: has_policy.then(Arc::default) };
        let node = host.add_shard_with(committee.clone(), data, application, options.clone());
        let node = node.await.unwrap();
        nodes.push((host, node));
    }
    nodes[validators].1.barrier().await.unwrap();
    nodes
}

async fn time<T>(what: &str, count: u64, work: impl Future<Output = T>) -> T {
    let start = Instant::now();
    let done = work.await;
    let time = start.elapsed();
    println!("{what}, {count}: {time:.1?}, or {:.1?} each", time / count as u32);
    done
}

/// Each is a submission of its own, and `UNDER_WAY` of them wait for their receipts.
async fn enqueue_singly(node: &Node, transactions: impl Iterator<Item = Vec<u8>>) {
    let mut waiting = VecDeque::new();
    for one in transactions {
        waiting.push_back(node.enqueue(Transactions::new([&one[..]]).unwrap()));
        if waiting.len() > UNDER_WAY {
            waiting.pop_front().unwrap().await.unwrap().await.unwrap();
        }
    }
    for accepted in waiting {
        accepted.await.unwrap().await.unwrap();
    }
}

async fn submitting(has_policy: bool) {
    let dir = TempDir::new().unwrap();
    let nodes = start(VALIDATORS, has_policy, &dir).await;
    let policy = if has_policy { "under a policy" } else { "with no policy" };
    for (run, place, name) in [(1, 0, "a validator"), (2, VALIDATORS, "a follower")] {
        for count in [5_000, 50_000] {
            let work = enqueue_singly(&nodes[place].1, numbered(run, count));
            time(&format!("transactions to {name} {policy}"), count, work).await;
        }
    }
    for (host, _) in nodes {
        host.shutdown().await.unwrap();
    }
}

async fn reading() {
    let dir = TempDir::new().unwrap();
    let (host, node) = start(1, false, &dir).await.swap_remove(0);
    for count in [6_000, 60_000] {
        let all: Vec<_> = numbered(1, count).collect();
        let all = Transactions::new(all.iter().map(Vec::as_slice)).unwrap();
        let (first, mut largest) = (node.barrier().await.unwrap(), (0, Height(0)));
        for height in (first.0 + 1..=node.submit(all).await.unwrap().height.0).map(Height) {
            largest =
                largest.max((node.block(height).await.unwrap().unwrap().transactions, height));
        }
        let (count, height) = largest;
        time("reading a block, transactions", count, node.transactions(height)).await.unwrap();
        let proving = node.transaction_proof(height, count - 1, Epoch(0));
        let proof = time("proving one of them", 1, proving).await.unwrap().unwrap();
        time("verifying that", 1, async { proof.verify(&node.committee()).unwrap() }).await;
        println!("the proof has {} bytes", proof.to_bytes().len());
    }
    let one = Transactions::new([&b"one"[..]]).unwrap();
    while node.submit(one.clone()).await.unwrap().height.0 < 20_000 {}
    for count in [2_000, 20_000] {
        let mut blocks = node.blocks(Height(1));
        let work = async { while blocks.next().await.unwrap().summary().height.0 < count {} };
        time("streaming blocks", count, work).await;
    }
    for count in [100, 1_000] {
        let peer = |number: u64| Peer {
            name: format!("peer{number}"),
            key: SecretKey::from_seed(Digest::of("peer", &number).0).public_key(),
            address: None,
        };
        let peers = (0..count).map(peer).collect();
        time("admitting peers", count, node.set_peers(peers)).await.unwrap();
    }
    host.shutdown().await.unwrap();
}

#[tokio::test(flavor = "multi_thread")]
#[ignore = "a benchmark"]
async fn at_ten_times_the_usual_size() {
    submitting(false).await;
    submitting(true).await;
    reading().await;
}
