//! Nothing slow holds up anything else, and nothing grows.

use std::sync::Arc;

use bytes::Bytes;
use rota_engine::{CommitteeSpec, Incoming, Lane, Network, Shard};

use crate::raw::{Raw, hello};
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
    // The five queues take 58 MiB, and each lane has at most 4 MiB more in QUIC's hands.
    assert!((58 * MIB..=81 * MIB).contains(&frames.held_bytes()), "{}", frames.held_bytes());

    // What was kept arrives once the lane is read, and it is a small part of the 200 MiB sent.
    let mut arrived = 0;
    while next(&at_b, Lane::Batches).await != Incoming::Frame(a.key, "end".into()) {
        arrived += MIB / 2;
        at_a.send(&b.key, Lane::Batches, "end".into());
    }
    assert!((16 * MIB..=24 * MIB).contains(&arrived), "{arrived}");
}

#[tokio::test]
async fn an_authors_outstanding_batches_are_all_delivered() {
    let ((a, b), (c, d)) = (Node::pair(), Node::pair());
    let (at_a, at_b) = link(&a, &b, &spec(&[&a, &b, &c, &d])).await;
    let batch = |number: usize| Bytes::from(vec![number as u8; 8 << 10]);
    (0..1024).for_each(|number| at_a.send(&b.key, Lane::Batches, batch(number)));
    for number in 0..1024 {
        assert!(next(&at_b, Lane::Batches).await == Incoming::Frame(a.key, batch(number)));
    }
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
        assert!(frames.held_bytes() <= 21 * MIB, "{}", frames.held_bytes());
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
    let _hellos = crate::raw::open(&connection, &hello(1, &spec)).await;
    assert_eq!(news(&network).await, Incoming::Connected(raw.key));
    frozen.freeze();
    let frames = Frames::of(MIB);
    for _ in 0..200 {
        network.send(&raw.key, Lane::Batches, frames.make());
        tokio::task::yield_now().await;
        assert!(frames.held_bytes() <= 21 * MIB, "{}", frames.held_bytes());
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
