//! Rosters that change, and followers.

use rota_engine::{CommitteeSpec, Epoch, Incoming, Lane, Network, Peer, Shard};

use crate::support::*;

fn undialled(node: &Node) -> Peer {
    Peer { name: node.name(), key: node.key, address: None }
}

#[tokio::test]
async fn a_follower_that_was_refused_is_linked_once_it_is_admitted() {
    let (member, follower) = Node::pair();
    let spec = spec(&[&member]);
    let (at_member, at_follower) = (member.join(&spec), follower.join(&spec));
    logged(&["peer_refused", &member.name(), "does not accept this node's key"]).await;
    let mut roster = member.roster(&spec);
    roster.peers.push(undialled(&follower));
    at_member.update(roster);
    connected((&member, &at_member), (&follower, &at_follower)).await;
}

#[tokio::test]
async fn a_changed_address_is_dialled() {
    let (a, b) = Node::pair();
    let (spec, (_port, nowhere)) = (spec(&[&a, &b]), silent_port());
    let (at_a, at_b) = (a.join_via(&spec, b.key, &nowhere), b.join_via(&spec, a.key, &nowhere));
    logged(&["dial_failed", &b.name()]).await;
    at_a.update(a.roster(&spec));
    connected((&a, &at_a), (&b, &at_b)).await;
}

#[tokio::test]
async fn a_peer_removed_and_admitted_again_at_once_gets_new_streams_on_a_shared_connection() {
    let (a, b) = Node::pair();
    let _steady = link(&a, &b, &CommitteeSpec { shard: Shard(1), ..spec(&[&a, &b]) }).await;
    let spec = spec(&[&a, &b]);
    let (at_a, at_b) = link(&a, &b, &spec).await;
    at_a.update(rota_engine::Roster { peers: Vec::new(), ..a.roster(&spec) });
    at_a.update(a.roster(&spec));
    assert_eq!(news(&at_a).await, Incoming::Disconnected(b.key));
    connected((&a, &at_a), (&b, &at_b)).await;
}

#[tokio::test]
async fn the_new_committee_is_stated_and_a_passing_conflict_heals() {
    let (a, b) = Node::pair();
    let epoch = |epoch, suspend_after| {
        let mut spec = CommitteeSpec { epoch: Epoch(epoch), ..spec(&[&a, &b]) };
        spec.suspension.suspend_after = suspend_after;
        spec
    };
    let (at_a, at_b) = (a.join(&epoch(1, 3)), b.join(&epoch(0, 2)));
    connected((&a, &at_a), (&b, &at_b)).await;
    at_b.update(b.roster(&epoch(1, 4)));
    assert_eq!(news(&at_b).await, Incoming::Disconnected(a.key));
    at_b.update(b.roster(&epoch(2, 4)));
    // How many times the link comes up depends on what each side saw.
    for (from, to, key) in [(&at_a, &at_b, b.key), (&at_b, &at_a, a.key)] {
        let pings = until(|| {
            from.send(&key, Lane::Batches, "ping".into());
            false
        });
        tokio::select! {
            () = pings => unreachable!(),
            frame = next(to, Lane::Batches) => assert!(matches!(frame, Incoming::Frame(..))),
        }
    }

    at_a.update(a.roster(&epoch(2, 5)));
    while news(&at_b).await != Incoming::Disconnected(a.key) {}
    logged(&["peer_refused", &a.name(), "suspend_after is 4 here and 5"]).await;
}

#[tokio::test]
async fn all_followers_together_get_no_further_ahead_of_a_member_than_one_peer() {
    let (a, b) = Node::pair();
    let spec = spec(&[&a, &b]);
    let (at_a, at_b) = link(&a, &b, &spec).await;
    let followers = [(); 4].map(|()| Node::new());
    let mut roster = a.roster(&spec);
    roster.peers.extend(followers.iter().map(undialled));
    at_a.update(roster);
    let mut networks = Vec::new();
    for follower in &followers {
        let network = follower.join(&spec);
        connected((&a, &at_a), (follower, &network)).await;
        (0..200).for_each(|_| network.send(&a.key, Lane::Batches, "flood".into()));
        network.send(&a.key, Lane::CatchUp, "after".into());
        next(&at_a, Lane::CatchUp).await;
        networks.push(network);
    }
    at_b.send(&a.key, Lane::Batches, "mine".into());
    at_b.send(&a.key, Lane::CatchUp, "after".into());
    next(&at_a, Lane::CatchUp).await;
    let mut ahead = 0;
    while next(&at_a, Lane::Batches).await != Incoming::Frame(b.key, "mine".into()) {
        ahead += 1;
    }
    assert!(ahead <= 64, "{ahead}");
}

#[tokio::test]
async fn a_probe_finds_a_peer_only_at_its_own_address_and_leaves_the_link_alone() {
    let (a, b) = Node::pair();
    let (at_a, at_b) = link(&a, &b, &spec(&[&a, &b])).await;
    let (_port, nowhere) = silent_port();
    for (from, to, other) in [(&at_a, &b, &a), (&at_b, &a, &b)] {
        assert!(from.probe(&to.key, &to.validator().address).await);
        assert!(!from.probe(&to.key, &other.validator().address).await);
    }
    assert!(!at_a.probe(&b.key, &nowhere).await);
    for (from, to, at_from, at_to) in [(&a, &b, &at_a, &at_b), (&b, &a, &at_b, &at_a)] {
        at_from.send(&to.key, Lane::Consensus, "next".into());
        let news = soon(at_to.receive(Lane::Consensus)).await;
        assert_eq!(news, Some(Incoming::Frame(from.key, "next".into())));
    }
}
