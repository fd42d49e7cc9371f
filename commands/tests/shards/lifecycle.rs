//! Shards that are founded and closed.

use std::time::Duration;

use rota::shards::sim::Network;
use rota::shards::*;
use rota::sim::Setup;
use rota::*;

use crate::clerk::*;

const A: Shard = Shard(0);
const B: Shard = Shard(1);
const C: Shard = Shard(2);

/// Returns once the child has been planned and started.
fn found(network: &mut Network<Clerk>, parent: Shard, size: usize, state: u32) -> Shard {
    let child =
        Shard(network.ask(parent, Order::Found(spec(A, 0, 0..size), state)).parse().unwrap());
    assert!(network.run_until(LONG, |it| it.shards().contains(&child)).unwrap());
    child
}

#[test]
fn a_parent_gives_nothing_up_until_a_quorum_of_the_child_runs() {
    let mut network = network(Setup::equal(4), 2);
    let child = found(&mut network, A, 4, 3 << 20);
    network.crash(child, 0);
    network.crash(child, 1);
    network.run_for(Duration::from_secs(10)).unwrap();
    assert_eq!(network.lines(A), []);
    assert_eq!(network.ask(A, send(child, "")), format!("there is no other shard {child}"));
    assert_eq!(network.ask(A, Order::Close(B)), "a founding or a closing is under way");

    network.start(child, 1);
    network.settle(LONG).unwrap();
    assert_eq!(network.lines(A), [Line::HandedOver(child)]);
    for (from, to) in [(B, child), (child, B)] {
        assert_eq!(network.ask(from, send(to, "hello")), "done");
    }
    network.settle(LONG).unwrap();
    assert_eq!(network.lines(child), [Line::State(A, 3 << 20), message(B, "hello")]);
    assert_eq!(network.lines(B), [message(child, "hello")]);
}

#[test]
fn a_founding_that_is_called_off_leaves_room_for_another() {
    let mut network = network(Setup::equal(1), 2);
    let dead = found(&mut network, A, 1, 5);
    network.crash(dead, 0);
    assert_eq!(network.ask(A, Order::CallOff), format!("{:?}", Some(dead)));
    let child = found(&mut network, A, 1, 5);
    network.heal();
    network.settle(LONG).unwrap();
    assert_eq!(network.lines(A), [Line::HandedOver(child)]);
    assert_eq!(network.ask(dead, send(A, "")), "the shard has yet to get its first state");
}

#[test]
fn children_that_are_founded_at_once_come_to_know_each_other_though_a_parent_closes() {
    let mut network = network(Setup::equal(1), 3);
    network.isolate(B, true);
    let (first, second) = (found(&mut network, A, 1, 1), found(&mut network, B, 1, 1));
    assert!(network.run_until(LONG, |it| it.is_open(first)).unwrap());
    network.ask(A, Order::Close(C));
    assert!(network.run_until(LONG, |it| !it.is_open(A)).unwrap());
    network.isolate(B, false);
    network.isolate(A, true);
    assert!(network.run_until(LONG, |it| it.is_open(second)).unwrap());
    network.heal();
    network.settle(LONG).unwrap();
    for (from, to) in [(first, second), (second, first)] {
        assert_eq!(network.ask(from, send(to, "cousin")), "done");
        assert_eq!(
            network.ask(from, send(A, "")),
            "shard 0 has closed, and shard 2 answers for it"
        );
    }
    network.settle(LONG).unwrap();
    assert_eq!(network.lines(first).last(), Some(&message(second, "cousin")));
}

#[test]
fn mail_for_a_shard_that_has_closed_comes_back_once() {
    let mut network = network(Setup::equal(4), 3);
    network.order(C, send(A, "in time"));
    network.settle(LONG).unwrap();
    network.isolate(C, true);
    network.ask(C, send(A, "late"));
    network.ask(A, send(C, "parting"));
    network.ask(A, Order::Close(B));
    assert!(network.run_until(LONG, |it| it.lines(B) == [Line::State(A, 0)]).unwrap());
    assert_eq!(network.ask(A, send(B, "")), "the shard has closed into shard 1");
    assert_eq!(network.ask(B, Order::Close(C)), "shard 0 is closing into this one");

    network.isolate(C, false);
    network.settle(LONG).unwrap();
    assert_eq!(network.lines(A), [message(C, "in time"), Line::HandedOver(B)]);
    let lines = network.lines(C);
    assert!(
        lines.contains(&message(A, "parting"))
            && lines.contains(&Line::Returned(C, A, "late".into()))
    );
    assert_eq!(lines.len(), 2);
    assert_eq!(network.ask(B, Order::Close(C)), "done");
}

#[test]
fn mail_that_comes_back_to_a_closed_shard_goes_to_its_heir() {
    let (mut network, heir) = (network(Setup::equal(1), 4), Shard(3));
    network.isolate(C, true);
    network.ask(A, send(C, "orphan"));
    network.ask(A, Order::Close(B));
    assert!(network.run_until(LONG, |it| !it.is_open(A)).unwrap());
    network.isolate(A, true);
    network.isolate(C, false);
    network.ask(C, Order::Close(heir));
    assert!(network.run_until(LONG, |it| !it.is_open(C)).unwrap());
    network.heal();
    network.settle(LONG).unwrap();
    assert_eq!(network.lines(B), [Line::State(A, 0), Line::Returned(A, C, "orphan".into())]);
}

#[test]
fn two_shards_that_would_close_into_each_other_both_stay() {
    let mut network = network(Setup::equal(1), 2);
    network.order(A, Order::Close(B));
    network.order(B, Order::Close(A));
    network.settle(LONG).unwrap();
    assert_eq!(
        (network.lines(A), network.lines(B)),
        (vec![Line::CalledOff(B)], vec![Line::CalledOff(A)])
    );
}

#[test]
fn one_committee_verifies_a_result_of_a_grandchild_whose_ancestors_have_changed_and_closed() {
    let setup = Setup { followers: 1, ..Setup::equal(1) };
    let mut network = network(setup, 2);
    let descend = |network: &mut Network<Clerk>, parent| {
        assert_eq!(network.ask(parent, Order::Name(spec(parent, 1, [1]))), "done");
        network.run_for(Duration::from_secs(3)).unwrap();
        let child = found(network, parent, 1, 1);
        network.settle(LONG).unwrap();
        network.ask(parent, Order::Close(B));
        network.settle(LONG).unwrap();
        child
    };
    let child = descend(&mut network, A);
    let last = descend(&mut network, child);
    network.ask(last, Order::Keep(vec![1]));
    let height = network.simulation(last).status(0).unwrap().applied;
    assert!(network.run_until(LONG, |it| it.proof(last, 0, height, true).is_some()).unwrap());

    let bytes = network.proof(last, 0, height, true).unwrap().to_bytes();
    let verify = |bytes: &[u8], trusted| ShardProof::from_bytes(bytes)?.verify(trusted);
    let genesis = network.genesis().committees();
    let shown = verify(&bytes, &genesis[&A]).unwrap();
    assert_eq!(shown.proven.committee.spec().shard, last);
    let root = network.application(last, 0).clone().commit(height, Changes::new()).unwrap();
    assert_eq!(shown.root, Some(root));
    verify(&bytes, network.simulation(child).committee()).unwrap();
    assert!(matches!(verify(&bytes, &genesis[&B]), Err(ProofError::Untrusted { .. })));

    // A change is refused, or is to a name, an address or a timeout, which no proof covers.
    for place in (0..bytes.len()).step_by(23) {
        let mut altered = bytes.clone();
        altered[place] ^= 1;
        if let Ok(other) = verify(&altered, &genesis[&A]) {
            assert_eq!((other.root, &other.proven.fact), (shown.root, &shown.proven.fact));
            assert_eq!(other.proven.committee.id(), shown.proven.committee.id());
        }
    }
    // The child's own keys cannot stand in for its parent's.
    let stranger = Committee::new(spec(A, 1, [0])).unwrap();
    assert_eq!(verify(&bytes, &stranger).unwrap_err(), ProofError::FalseCertificate);
}
