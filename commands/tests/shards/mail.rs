//! Messages between shards that stay as they are.

use std::time::Duration;

use rota::shards::sim::{Failure, Network};
use rota::shards::*;
use rota::sim::{Setup, Simulation};
use rota::*;

use crate::clerk::*;

const A: Shard = Shard(0);
const B: Shard = Shard(1);
const C: Shard = Shard(2);

#[test]
fn a_message_takes_one_parcel_and_one_signature_of_each_validator_and_then_the_pair_is_silent() {
    let mut network = network(Setup::equal(7), 2);
    network.run_for(Duration::from_secs(5)).unwrap();
    assert_eq!(notes(&network), 0);
    network.submit(A, 0, transactions([send(B, "one"), send(B, "two")]));
    network.settle(LONG).unwrap();
    network.run_for(Duration::from_secs(15)).unwrap();
    for host in 0..7 {
        assert_eq!(network.application(B, host).lines(), [message(A, "one"), message(A, "two")]);
    }
    // As much again for the acknowledgement.
    assert_eq!(notes(&network), 2 * (7 + 1));
    assert_eq!(network.backlog(A), 0);
}

#[test]
fn a_pair_leaves_carriers_that_are_down_and_does_not_come_back_to_them() {
    let mut network = network(Setup::equal(4), 2);
    network.crash(A, 0);
    network.crash(B, 0);
    network.order(A, send(B, "slow"));
    network.settle(LONG).unwrap();
    network.run_for(Duration::from_secs(20)).unwrap();

    let (before, start) = (notes(&network), network.now());
    network.order(A, send(B, "quick"));
    network.settle(LONG).unwrap();
    assert!(network.now() - start < Duration::from_secs(1), "{:?}", network.now() - start);
    assert_eq!(notes(&network) - before, 2 * (3 + 1));
    assert_eq!(network.lines(B), [message(A, "slow"), message(A, "quick")]);
}

#[test]
fn large_batches_go_through_all_validators_until_one_of_those_fails() {
    let mut network = network(Setup::equal(4), 2);
    let burst = |network: &mut Network<Clerk>| {
        let start = network.now();
        network.submit(A, 0, transactions(vec![Order::Send(B, vec![0; MAX_MAIL_BYTES]); 4]));
        network.settle(LONG).unwrap();
        network.now() - start
    };
    burst(&mut network);
    assert!((0..4).all(|host| network.cost(B, host).transactions == 1));

    network.crash(B, 2);
    while !network.simulation(B).status(0).unwrap().validators[2].standing.suspended {
        network.ask(B, Order::Keep(vec![]));
    }
    let times: Vec<_> = (0..6).map(|_| burst(&mut network)).collect();
    assert_eq!(times.iter().filter(|time| time.as_secs() >= 2).count(), 1, "{times:?}");
}

#[test]
fn a_lost_acknowledgement_is_sent_again() {
    let mut network = network(Setup::equal(4), 2);
    network.order(A, send(B, "once"));
    let is_submitted = |it: &Network<Clerk>| it.cost(B, 0).transactions > 0;
    assert!(network.run_until(LONG, is_submitted).unwrap());
    network.isolate(B, true);
    network.run_for(Duration::from_secs(3)).unwrap();
    assert!(network.backlog(A) > 0 && network.lines(B).len() == 1);

    (0..4).for_each(|host| network.crash(B, host));
    network.heal();
    network.settle(LONG).unwrap();
    assert_eq!((network.backlog(A), network.lines(B)), (0, vec![message(A, "once")]));
}

#[test]
fn a_shard_that_is_down_fills_its_outbox_alone_and_the_application_hears_of_room() {
    let mut network = Network::new(Setup::equal(4), 3, |_| Clerk::<1000>::default()).unwrap();
    (0..4).for_each(|host| network.crash(B, host));
    let large = |to| Order::Send(to, vec![1; 300]);
    let replies: Vec<_> = (0..4).map(|_| network.ask(A, large(B))).collect();
    assert_eq!(replies, ["done", "done", "done", "the outbox for shard 1 is full"]);
    for _ in 0..5 {
        assert_eq!(network.ask(A, large(C)), "done");
        assert!(network.run_until(LONG, |it| it.backlog(A) < 1000).unwrap());
    }
    assert_eq!((network.lines(C).len(), network.lines(A)), (5, vec![]));

    network.heal();
    network.settle(LONG).unwrap();
    assert_eq!((network.lines(B).len(), network.lines(A)), (3, vec![Line::Room(B)]));
}

#[test]
fn what_cannot_be_sent_is_refused_with_its_reason() {
    let mut network = network(Setup::equal(1), 2);
    for (order, reason) in [
        (send(A, ""), "there is no other shard 0"),
        (send(C, ""), "there is no other shard 2"),
        (
            Order::Send(B, vec![0; MAX_MAIL_BYTES + 1]),
            "the message has 65537 bytes, and the limit is 65536",
        ),
        (Order::Send(B, vec![0; MAX_MAIL_BYTES]), "done"),
        (send(B, ""), "done"),
    ] {
        assert_eq!(network.ask(A, order), reason);
    }
    network.settle(LONG).unwrap();
    assert_eq!(network.delivered(), (2, 0));
}

#[test]
fn more_than_a_window_arrives_in_order_over_a_link_that_loses_and_reorders() {
    let mut network =
        Network::new(Setup::equal(4), 2, |_| Clerk::<{ 8 << 20 }>::default()).unwrap();
    *network.link() =
        rota::sim::Link { delay: DELAY, jitter: 8 * DELAY, loss: 0.1, duplication: 0.1 };
    for number in 0..90 {
        network.order(A, Order::Send(B, vec![number; 60_000]));
    }
    network.settle(LONG).unwrap();
    let expected: Vec<_> = (0..90).map(|number| Line::Message(A, vec![number; 8])).collect();
    assert_eq!(network.lines(B), expected);
}

#[test]
fn mail_that_waits_outlives_snapshots_pruning_and_the_loss_of_every_disk_in_turn() {
    let mut setup = Setup::equal(4);
    setup.spec.timing.snapshot_interval = Duration::from_secs(2);
    setup.options.retain = Some(Duration::from_secs(1));
    let mut network = network(setup, 2);
    network.order(B, send(A, "before"));
    network.settle(LONG).unwrap();
    network.isolate(B, true);
    network.ask(A, send(B, "waits"));
    let sent = network.simulation(A).status(3).unwrap().applied;
    let busy_until = |network: &mut Network<Clerk>, done: &dyn Fn(usize, Status) -> bool| {
        while !(0..4).all(|host| done(host, network.simulation(A).status(host).unwrap())) {
            assert!(network.now() < LONG);
            (0..4)
                .for_each(|host| _ = network.submit(A, host, transactions([Order::Keep(vec![])])));
            network.run_for(Duration::from_millis(500)).unwrap();
        }
    };
    busy_until(&mut network, &|_, status| status.oldest > sent);
    for host in 0..4 {
        network.wipe(A, host);
        network.start(A, host);
        busy_until(&mut network, &|_, status| status.signing && status.applied > sent);
    }
    network.heal();
    network.order(B, send(A, "after"));
    network.settle(LONG).unwrap();
    assert_eq!(network.lines(B), [message(A, "waits")]);
    assert_eq!(network.lines(A), [message(B, "before"), message(B, "after")]);
}

#[test]
fn mail_crosses_when_both_committees_have_been_wholly_replaced_out_of_each_others_sight() {
    let setup = Setup { strangers: 4, ..Setup::equal(2) };
    let mut network = network(setup, 2);
    network.isolate(B, true);
    for (from, to) in [(A, B), (B, A)] {
        network.ask(from, send(to, "old"));
        assert_eq!(network.ask(from, Order::Name(spec(from, 1, [2, 3]))), "done");
        let is_over = |it: &Network<Clerk>| it.simulation(from).committee().epoch() == Epoch(1);
        assert!(network.run_until(LONG, is_over).unwrap());
        network.run_for(Duration::from_secs(1)).unwrap();
        network.ask(from, send(to, "new"));
    }
    network.isolate(B, false);
    network.settle(LONG).unwrap();
    assert_eq!(network.lines(A), [message(B, "old"), message(B, "new")]);
    assert_eq!(network.lines(B), [message(A, "old"), message(A, "new")]);

    // Those who have left fall silent too.
    network.run_for(Duration::from_secs(60)).unwrap();
    let before = notes(&network);
    network.run_for(Duration::from_secs(20)).unwrap();
    assert_eq!(notes(&network), before);
}

#[test]
fn a_receiver_follows_several_epochs_after_the_first_validators_have_gone() {
    let setup = Setup { followers: 3, ..Setup::equal(1) };
    let mut network = network(setup, 2);
    network.isolate(B, true);
    for epoch in 1..=3 {
        network.ask(A, send(B, &epoch.to_string()));
        assert_eq!(network.ask(A, Order::Name(spec(A, epoch, [epoch as usize]))), "done");
        network.run_for(Duration::from_secs(3)).unwrap();
        network.crash(A, epoch as usize - 1);
    }
    network.isolate(B, false);
    network.settle(LONG).unwrap();
    assert_eq!(network.lines(B), ["1", "2", "3"].map(|text| message(A, text)));
}

#[test]
fn a_shard_hears_of_a_new_committee_through_a_third() {
    let setup = Setup { followers: 1, ..Setup::equal(1) };
    let mut network = network(setup, 3);
    let has_heard = |by| move |it: &Network<Clerk>| it.trusted(A, by).unwrap().epoch() == Epoch(1);
    network.isolate(C, true);
    network.ask(A, Order::Name(spec(A, 1, [1])));
    assert!(network.run_until(LONG, has_heard(B)).unwrap() && !has_heard(C)(&network));
    network.isolate(A, true);
    network.isolate(C, false);
    assert!(network.run_until(LONG, has_heard(C)).unwrap());
}

fn with_faulty(senders: &[usize]) -> Result<Vec<Line>, Failure> {
    let mut network = network(Setup::equal(4), 2);
    senders.iter().for_each(|host| network.corrupt(A, *host, &[]));
    network.corrupt(B, 0, &[]);
    for number in 0..10 {
        network.order(A, send(B, &number.to_string()));
        network.run_for(Duration::from_millis(300))?;
    }
    network.settle(LONG).map(|()| network.lines(B))
}

#[test]
fn faulty_carriers_on_both_sides_neither_forge_nor_stop_the_mail() {
    let expected: Vec<_> = (0..10).map(|number| message(A, &number.to_string())).collect();
    assert_eq!(with_faulty(&[0]), Ok(expected));
}

#[test]
fn the_monitor_sees_a_forgery_by_more_than_a_third() {
    let Err(Failure::Delivery(text)) = with_faulty(&[0, 1]) else { panic!("it went unseen") };
    assert!(text.contains("without having been sent"), "{text}");
}

#[test]
fn the_monitor_sees_mail_that_never_arrives() {
    let mut network = network(Setup::equal(1), 2);
    network.isolate(B, true);
    network.order(A, send(B, "lost"));
    let lost = Failure::Unsettled("1 messages from shard 0 have not reached 1".into());
    assert_eq!(network.settle(Duration::from_secs(10)), Err(lost));
}

#[test]
fn a_host_can_turn_faulty_while_votes_are_under_way() {
    for seed in 0..24 {
        // Every certificate needs every vote.
        let mut setup = Setup { seed, ..Setup::equal(3) };
        setup.link.jitter = 3 * DELAY;
        let mut simulation = Simulation::new(setup).unwrap();
        simulation.run_for(Duration::from_secs(2)).unwrap();
        let id = simulation.submit(0, Transactions::new([&b"during"[..]]).unwrap());
        simulation.run_for(DELAY / 3 * seed as u32).unwrap();
        simulation.corrupt(seed as usize % 3, &[]);
        assert!(simulation.run_until(LONG, |it| it.outcome(id).is_some()).unwrap());
    }
}
