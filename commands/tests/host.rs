//! A node wired up by an embedder.

use std::sync::Arc;

use rota::*;
use tempfile::TempDir;

/// Replies to each transaction with how many there have been. A restart replays the chain.
#[derive(Default)]
struct Counter {
    height: Height,
    count: u8,
}

impl Application for Counter {
    fn last_applied(&self) -> (Height, Digest) {
        (self.height, Digest::of("counter", &self.count))
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        _: &mut rota::Context<'_>,
    ) -> Result<Applied, BoxError> {
        if block.transactions().any(|transaction| transaction.bytes == b"poison") {
            return Err("poisoned".into());
        }
        self.height = block.summary.height;
        let replies = block.transactions().enumerate().map(|(position, _)| {
            self.count += 1;
            (position, vec![self.count].into())
        });
        Ok(Applied { replies: replies.collect(), root: self.last_applied().1 })
    }
}

fn host(seed: u8) -> Host {
    Host::bind("127.0.0.1:0".parse().unwrap(), Arc::new(SecretKey::from_seed([seed; 32]))).unwrap()
}

/// Adds a shard whose only member has the key of seed 1.
async fn add(host: &Host, shard: u32, dir: &TempDir) -> Result<Node, HostError> {
    add_with(host, shard, dir, &[1]).await
}

async fn add_with(host: &Host, shard: u32, dir: &TempDir, seeds: &[u8]) -> Result<Node, HostError> {
    let member = |&seed: &u8| Validator {
        name: format!("v{seed}"),
        key: SecretKey::from_seed([seed; 32]).public_key(),
        address: format!("127.0.0.1:{seed}"),
        weight: Weight(1),
    };
    let members = seeds.iter().map(member).collect();
    let spec = CommitteeSpec { shard: Shard(shard), ..CommitteeSpec::new("test", members) };
    let data = DataDir::open(dir).unwrap();
    host.add_shard(Committee::new(spec).unwrap(), data, Counter::default()).await
}

fn data() -> TempDir {
    let dir = TempDir::new().unwrap();
    DataDir::create(&dir).unwrap();
    dir
}

async fn count(node: &Node) -> u8 {
    node.submit(Transactions::new([&b"x"[..]]).unwrap()).await.unwrap().replies[&0][0]
}

#[test]
fn creating_and_opening_are_separate_acts() {
    let dir = TempDir::new().unwrap();
    assert!(matches!(DataDir::open(&dir), Err(DataError::Missing(_))));
    DataDir::create(&dir).unwrap();
    assert!(matches!(DataDir::create(&dir), Err(DataError::Storage(StorageError::Exists { .. }))));
    let _open = DataDir::open(&dir).unwrap();
    assert!(matches!(DataDir::open(&dir), Err(DataError::Storage(StorageError::Locked { .. }))));
}

#[tokio::test]
async fn the_directory_is_free_after_a_refusal_or_a_shutdown_and_keeps_the_chain() {
    let dir = data();
    for expected in 1..=2 {
        let host = host(1);
        assert_eq!(count(&add(&host, 0, &dir).await.unwrap()).await, expected);
        host.remove_shard(Shard(0)).await.unwrap();
        let foreign = add(&host, 1, &dir).await;
        assert!(matches!(foreign, Err(HostError::Node { shard: Shard(1), .. })));
        add(&host, 0, &dir).await.unwrap();
        host.shutdown().await.unwrap();
    }
}

#[tokio::test]
async fn a_failing_shard_stops_alone_with_its_error() {
    let (host, dirs) = (host(1), [data(), data(), data()]);
    let steady = add(&host, 0, &dirs[0]).await.unwrap();
    let failing = add(&host, 1, &dirs[1]).await.unwrap();
    let twice = add(&host, 0, &dirs[2]).await;
    assert!(matches!(twice, Err(HostError::Transport(TransportError::AlreadyJoined(_)))));
    assert_eq!([count(&steady).await, count(&failing).await], [1, 1]);

    failing.submit(Transactions::new([&b"poison"[..]]).unwrap()).await.unwrap_err();
    assert!(matches!(failing.stopped().await, Err(NodeError::Application { .. })));
    assert_eq!(count(&host.nodes().get(Shard(0)).unwrap()).await, 2);
    let error = host.remove_shard(Shard(1)).await.unwrap_err().to_string();
    assert!(error.starts_with("shard 1: ") && error.contains("poisoned"), "{error}");
    assert!(matches!(host.remove_shard(Shard(1)).await, Err(HostError::Shard(_))));
    assert_eq!(count(&host.nodes().get(None).unwrap()).await, 3);
    host.shutdown().await.unwrap();
}

#[tokio::test]
async fn stalled_shards_share_the_room_for_submissions_and_leave_some_to_another() {
    let (host, dirs) = (host(1), [data(), data(), data(), data()]);
    let megabyte = Transactions::new([&vec![0; 1 << 20][..]]).unwrap();
    let mut taken = Vec::new();
    for (shard, dir) in (0..3).zip(&dirs) {
        // The other member never comes, so nothing is ordered.
        let node = add_with(&host, shard, dir, &[1, 2]).await.unwrap();
        let mut queued = 0;
        for _ in 0..20 {
            // One that is taken stays queued when its future is dropped.
            tokio::select! {
                biased;
                outcome = node.submit(megabyte.clone()) => assert_eq!(outcome, Err(SubmitError::QueueFull)),
                _ = node.status() => queued += 1,
            }
        }
        taken.push(queued);
    }
    assert_eq!(taken, [16, 8, 4]);
    assert_eq!(count(&add(&host, 3, &dirs[3]).await.unwrap()).await, 1);
    host.shutdown().await.unwrap();
}

#[tokio::test]
async fn a_validator_signs_through_a_remote_signer_and_outlasts_its_outage() {
    let ([key, client], listen) =
        ([1, 3].map(|seed| SecretKey::from_seed([seed; 32])), "127.0.0.1:0".parse().unwrap());
    let serve = |listen| {
        let holder = Arc::new(ThreadedSigner::new(Arc::new(key.clone())).unwrap());
        SignerServer::bind(listen, &key, [client.public_key()], holder).unwrap()
    };
    let (server, dir) = (serve(listen), data());
    let address = server.local_addr();
    let remote = RemoteSigner::new(address.to_string(), key.public_key(), &client).unwrap();
    let host = Host::bind_async(listen, Arc::new(remote)).await.unwrap();
    let node = add(&host, 0, &dir).await.unwrap();
    assert_eq!(count(&node).await, 1);

    let mut events = node.events();
    server.close().await;
    let waiting = tokio::spawn({
        let node = node.clone();
        async move { count(&node).await }
    });
    while !matches!(events.recv().await, Ok(Event::SignerFailed(SignError::Unavailable(_)))) {}
    assert!(!node.status().await.unwrap().healthy && !waiting.is_finished());
    let _server = serve(address);
    assert_eq!(waiting.await.unwrap(), 2);
    host.shutdown().await.unwrap();
}

#[tokio::test]
async fn peers_come_and_go_by_calls_within_their_limit() {
    let (validator, follower, dirs) = (host(1), host(2), [data(), data()]);
    let key = |seed| SecretKey::from_seed([seed; 32]).public_key();
    let peer = |key| Peer { name: "guest".into(), key, address: None };
    let (node, guest) =
        (add(&validator, 0, &dirs[0]).await.unwrap(), add(&follower, 0, &dirs[1]).await.unwrap());
    let mut events = guest.events();
    let address = Some(validator.transport().local_addr().to_string());
    guest.add_peer(Peer { address, ..peer(key(1)) }).await.unwrap();
    node.add_peer(peer(key(2))).await.unwrap();
    guest.barrier().await.unwrap();

    let weak = node.set_peers(vec![peer(PublicKey([0; 32]))]).await;
    assert!(matches!(weak, Err(NodeError::WeakKey(_))));
    let crowd = node.set_peers(vec![peer(key(3)); 10 * MAX_PEERS]).await;
    assert!(matches!(crowd, Err(NodeError::TooManyPeers(_))));
    assert_eq!(count(&guest).await, 1);

    node.remove_peer(key(2)).await.unwrap();
    let height = node.submit(Transactions::new([&b"x"[..]]).unwrap()).await.unwrap().height;
    while !matches!(events.recv().await, Ok(Event::PeerLost(_))) {}
    assert!(guest.status().await.unwrap().height < height);

    node.set_peers(vec![peer(key(3)); MAX_PEERS]).await.unwrap();
    assert!(matches!(node.add_peer(peer(key(2))).await, Err(NodeError::TooManyPeers(_))));
}
