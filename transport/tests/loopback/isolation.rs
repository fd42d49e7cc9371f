//! Nothing slow holds up anything else, and nothing grows.

use std::sync::Arc;

use bytes::Bytes;
use rota_engine::{CommitteeSpec, Incoming, Lane, Network, Shard};

use crate::raw::{Raw, frame, hello, label, open, say};
use crate::restarts::Process;
use crate::support::*;

const MIB: usize = 1 << 20;

/// Makes frames, and counts those that the sending transport still holds.
struct Frames(Arc<[u8]>);

impl Frames {
    fn of(size: usize) -> Self {
        Self(vec![0; size].into())
    }

    fn make(&self) -> Bytes {
        Bytes::from_owner(self.0.clone())
    }

    fn held_bytes(&self) -> usize {
        (Arc::strong_count(&self.0) - 1) * self.0.len()
    }
}

#[tokio::test]
async fn unread_lanes_and_shards_hold_back_their_senders_and_nothing_else() {
    let (a, b) = Node::pair();
    let (at_a, at_b) = link(&a, &b, &spec(&[&a, &b])).await;
    let stalled = CommitteeSpec { shard: Shard(1), ..spec(&[&a, &b]) };
    let (stalled_a, _stalled_b) = link(&a, &b, &stalled).await;
    let frames = Frames::of(MIB / 2);
    for _ in 0..400 {
        at_a.send(&b.key, Lane::Batches, frames.make());
        at_a.send(&b.key, Lane::CatchUp, frames.make());
        Lane::ALL.into_iter().for_each(|lane| stalled_a.send(&b.key, lane, frames.make()));
        exchange((&a, &at_a), (&b, &at_b), Lane::Consensus).await;
    }
    // The five queues take 64 MiB, and each lane's writer holds one frame more.
    assert!((62 * MIB..=87 * MIB).contains(&frames.held_bytes()), "{}", frames.held_bytes());

    // What was kept arrives once the lane is read, and it is a small part of the 200 MiB sent.
    let mut arrived = 0;
    while next(&at_b, Lane::Batches).await != Incoming::Frame(a.key, "end".into()) {
        arrived += MIB / 2;
        at_a.send(&b.key, Lane::Batches, "end".into());
    }
    assert!((16 * MIB..=32 * MIB).contains(&arrived), "{arrived}");
    assert_eq!(news(&at_a).await, Incoming::Connected(b.key), "the loss is reported");
}

#[tokio::test]
async fn an_authors_outstanding_batches_are_all_delivered() {
    let ((a, b), (c, d)) = (Node::pair(), Node::pair());
    let (at_a, at_b) = link(&a, &b, &spec(&[&a, &b, &c, &d])).await;
    for size in [512, MIB] {
        let (count, batch) = (16 * MIB / size, |number| Bytes::from(vec![number as u8; size]));
        (0..count).for_each(|number| at_a.send(&b.key, Lane::Batches, batch(number)));
        assert!(a.transport.link_stats(&b.key).unwrap().queued_bytes >= 16 * MIB as u64);
        for number in 0..count {
            assert!(next(&at_b, Lane::Batches).await == Incoming::Frame(a.key, batch(number)));
        }
    }
    until(|| a.transport.link_stats(&b.key).unwrap().queued_bytes == 0).await;
    assert!(is_quiet(&at_a, Lane::Consensus).await, "no loss is reported");
}

#[tokio::test]
async fn a_vote_overtakes_queued_batches() {
    let (a, b) = Node::pair();
    let (at_a, at_b) = link(&a, &b, &spec(&[&a, &b])).await;
    (0..16).for_each(|_| at_a.send(&b.key, Lane::Batches, vec![0; MIB].into()));
    at_a.send(&b.key, Lane::Consensus, "vote".into());
    assert_eq!(news(&at_b).await, Incoming::Frame(a.key, "vote".into()));
    assert!(is_quiet(&at_b, Lane::Batches).await);
}

#[tokio::test]
async fn a_frozen_peer_holds_up_nobody_and_its_frames_are_let_go() {
    let ((a, b), frozen) = (Node::pair(), Process::start("127.0.0.1:0", secret()));
    let spec = spec(&[&a, &b, &frozen.node]);
    let (at_a, at_b) = link(&a, &b, &spec).await;
    let _at_frozen = frozen.node.join(&spec);
    assert_eq!(news(&at_a).await, Incoming::Connected(frozen.node.key));
    frozen.freeze();
    let frames = Frames::of(MIB);
    for _ in 0..200 {
        at_a.send(&frozen.node.key, Lane::Batches, frames.make());
        exchange((&a, &at_a), (&b, &at_b), Lane::Batches).await;
        assert!(frames.held_bytes() <= 24 * MIB, "{}", frames.held_bytes());
    }
    assert_eq!(news(&at_a).await, Incoming::Disconnected(frozen.node.key));
    until(|| frames.held_bytes() == 0).await;
}

#[tokio::test]
async fn a_peer_that_offers_an_endless_window_gets_no_more_in_flight() {
    let (node, frozen) = (Node::new(), Process::start("127.0.0.1:0", secret()));
    let spec = spec(&[&node, &frozen.node]);
    let network = node.join(&spec);
    let raw = frozen.enter(|| Raw::new(frozen.node.secret.clone()));
    let dial = frozen.enter(|| raw.dial(node.transport.local_addr()));
    let connection = soon(dial).await.unwrap();
    let _hellos = say(&connection, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    let mut lanes = Vec::new();
    for _ in Lane::ALL {
        let (mut limits, frames) = soon(connection.accept_bi()).await.unwrap();
        limits.write_all(&u64::MAX.to_le_bytes()).await.unwrap();
        lanes.push((limits, frames));
    }
    let _stream = open(&connection, &[label(Lane::Consensus), frame(b"after")].concat()).await;
    assert_eq!(news(&network).await, Incoming::Frame(raw.key, "after".into()));
    frozen.freeze();
    let frames = Frames::of(MIB);
    for _ in 0..200 {
        network.send(&raw.key, Lane::Batches, frames.make());
        tokio::task::yield_now().await;
        assert!(frames.held_bytes() <= 24 * MIB, "{}", frames.held_bytes());
    }
}

#[tokio::test]
async fn a_flood_does_not_keep_another_peers_frame_out() {
    let ((a, b), flooder) = (Node::pair(), Node::new());
    let spec = spec(&[&a, &b, &flooder]);
    let (at_a, at_b) = link(&a, &b, &spec).await;
    let at_flooder = flooder.join(&spec);
    assert_eq!(news(&at_a).await, Incoming::Connected(flooder.key));
    while news(&at_flooder).await != Incoming::Connected(a.key) {}
    (0..4000).for_each(|_| at_flooder.send(&a.key, Lane::Batches, "flood".into()));
    assert_eq!(next(&at_a, Lane::Batches).await, Incoming::Frame(flooder.key, "flood".into()));

    // The later lane's frame shows that the earlier one is there too.
    at_b.send(&a.key, Lane::Batches, "mine".into());
    at_b.send(&a.key, Lane::CatchUp, "after".into());
    next(&at_a, Lane::CatchUp).await;
    tokio::task::yield_now().await;
    let mut ahead = 0;
    while next(&at_a, Lane::Batches).await != Incoming::Frame(b.key, "mine".into()) {
        ahead += 1;
    }
    assert!(ahead <= 64, "{ahead}");
}

#[tokio::test]
async fn a_peer_that_ignores_its_credit_is_stopped_by_the_connections_window() {
    let (node, raw, spec) = Raw::with_node();
    let network = node.join(&spec);
    let (connection, _hellos) = raw.greet(&node, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    let (chunk, mut written) = (frame(&vec![0; MIB / 4]), 0);
    let mut streams = Vec::new();
    for lane in Lane::ALL {
        streams.push(open(&connection, &label(lane)).await.0);
    }
    // Until a write has waited for so long that only flow control can be the cause.
    for turn in 0..1000 {
        let write = streams[turn % Lane::ALL.len()].write_all(&chunk);
        match tokio::time::timeout(std::time::Duration::from_secs(1), write).await {
            Ok(outcome) => written += outcome.map(|()| chunk.len()).unwrap(),
            Err(_) => break,
        }
    }
    // The window is 32 MiB, and 2 MiB of each lane have been read. Streams alone would allow 96.
    assert!(written <= 48 * MIB, "{written}");
}
