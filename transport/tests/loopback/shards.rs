//! Several shards on one port.

use rota_engine::{CommitteeSpec, Epoch, Incoming, Lane, Network, Shard};

use crate::support::*;

fn shard(number: u32, nodes: &[&Node]) -> CommitteeSpec {
    CommitteeSpec { shard: Shard(number), ..spec(nodes) }
}

#[tokio::test]
async fn shards_come_and_go_on_one_connection_and_keep_their_frames_apart() {
    let (a, b) = Node::pair();
    let (steady_a, steady_b) = link(&a, &b, &shard(0, &[&a, &b])).await;
    // With no address that works, only the first shard's connection can carry the others.
    let (_port, nowhere) = silent_port();
    let mut others = Vec::new();
    for number in 1..40 {
        let spec = shard(number, &[&a, &b]);
        let (at_a, at_b) = (a.join_via(&spec, b.key, &nowhere), b.join_via(&spec, a.key, &nowhere));
        connected((&a, &at_a), (&b, &at_b)).await;
        at_a.send(&b.key, Lane::CatchUp, number.to_string().into());
        others.push((number, at_a, at_b));
    }
    for (number, at_a, at_b) in others {
        let expected = Incoming::Frame(a.key, number.to_string().into());
        assert_eq!(next(&at_b, Lane::CatchUp).await, expected);
        drop(at_a);
        assert_eq!(news(&at_b).await, Incoming::Disconnected(a.key));
    }
    exchange((&a, &steady_a), (&b, &steady_b), Lane::Consensus).await;
}

#[tokio::test(flavor = "multi_thread", worker_threads = 3)]
async fn a_shard_left_in_the_middle_of_frames_is_joined_again_without_blame() {
    let (a, b) = Node::pair();
    let (steady_a, steady_b) = link(&a, &b, &shard(0, &[&a, &b])).await;
    let mut spec = shard(1, &[&a, &b]);
    let (mut at_a, at_b) = link(&a, &b, &spec).await;
    for epoch in 1..30 {
        (0..8).for_each(|_| at_a.send(&b.key, Lane::Batches, vec![0; 1 << 20].into()));
        assert!(matches!(next(&at_b, Lane::Batches).await, Incoming::Frame(..)));
        drop(at_a);
        spec.epoch = Epoch(epoch);
        at_a = a.join(&spec);
        reconnected(&at_b, a.key).await;
        assert_eq!(news(&at_a).await, Incoming::Connected(b.key));
        at_a.send(&b.key, Lane::Batches, "end".into());
        loop {
            match next(&at_b, Lane::Batches).await {
                Incoming::Frame(_, frame) if frame == "end" => break,
                Incoming::Frame(..) => {}
                other => panic!("{other:?}"),
            }
        }
    }
    exchange((&a, &steady_a), (&b, &steady_b), Lane::Consensus).await;
}

#[tokio::test]
async fn a_conflict_refuses_its_own_shard_alone_until_it_is_mended() {
    let (a, b) = Node::pair();
    let (steady_a, steady_b) = link(&a, &b, &shard(0, &[&a, &b])).await;
    let (at_a, wrong) = (a.join(&shard(7, &[&a, &b])), b.join(&shard(7, &[&b])));
    logged(&["peer_refused", &b.name(), "shard=7", "listed only here"]).await;
    logged(&["peer_refused", &a.name(), "shard=7", "listed only there"]).await;
    exchange((&a, &steady_a), (&b, &steady_b), Lane::Consensus).await;
    drop(wrong);
    connected((&a, &at_a), (&b, &b.join(&shard(7, &[&a, &b])))).await;
}

#[tokio::test]
async fn a_member_of_one_shard_has_no_way_into_another() {
    let (a, b) = Node::pair();
    let _steady = link(&a, &b, &shard(0, &[&a, &b])).await;
    let at_a = a.join(&shard(1, &[&a]));
    let at_b = b.join(&CommitteeSpec { epoch: Epoch(1), ..shard(1, &[&a, &b]) });
    logged(&["peer_refused", &a.name(), "shard=1", "not in its committee"]).await;
    assert!(is_quiet(&at_a, Lane::Consensus).await && is_quiet(&at_b, Lane::Consensus).await);
}
