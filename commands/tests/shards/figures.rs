//! The figures of `docs/sharding.md`. Run with `--nocapture --include-ignored` to see them all.

use std::time::Duration;

use rota::shards::sim::Network;
use rota::sim::Setup;
use rota::*;

use crate::clerk::*;

const A: Shard = Shard(0);
const B: Shard = Shard(1);

/// The time until `done`, in message delays.
fn delays(network: &mut Network<Clerk>, done: impl Fn(&Network<Clerk>) -> bool) -> f64 {
    let start = network.now();
    while !done(network) {
        assert!(network.now() - start < LONG);
        network.run_for(DELAY / 10).unwrap();
    }
    (network.now() - start).div_duration_f64(DELAY)
}

#[test]
fn a_message_takes_effect_within_eleven_delays_of_its_submission() {
    for size in [4, 10] {
        let mut network = network(Setup::equal(size), 2);
        let (mut local, mut crossing) = (0.0, 0.0);
        let on_quorum = |it: &Network<Clerk>, shard, has: &dyn Fn(&Diary) -> bool| {
            (0..size).filter(|host| has(&it.application(shard, *host).diary())).count() * 3
                > size * 2
        };
        for round in 0..size {
            network.run_for(Duration::from_millis(1013)).unwrap();
            network.submit(B, round, transactions([Order::Keep(vec![])]));
            local +=
                delays(&mut network, |it| on_quorum(it, B, &|diary| diary.kept > round as u64));
            network.run_for(Duration::from_millis(1013)).unwrap();
            network.submit(A, round, transactions([send(B, "")]));
            crossing +=
                delays(&mut network, |it| on_quorum(it, B, &|diary| diary.lines.len() > round));
        }
        let (local, crossing) = (local / size as f64, crossing / size as f64);
        println!("{size} validators: {local:.1} delays within a shard, {crossing:.1} across");
        assert!(crossing <= 11.0);
    }
}

/// The bytes that the busiest validator sends for each transaction of its shard.
fn bytes_for_each(shards: u32, crosses: bool) -> f64 {
    const ROUNDS: u32 = 12;
    const EACH: u32 = 40;
    let mut network = network(Setup::equal(4), shards);
    for _ in 0..ROUNDS {
        for (shard, host) in (0..shards).flat_map(|shard| (0..4).map(move |host| (shard, host))) {
            let order = |number: u32| match crosses {
                true => {
                    Order::Send(Shard((shard + 1 + number % (shards - 1)) % shards), vec![0; 503])
                }
                false => Order::Keep(vec![0; 507]),
            };
            network.submit(Shard(shard), host, transactions((0..EACH).map(order)));
        }
        network.run_for(2 * DELAY).unwrap();
    }
    network.settle(LONG).unwrap();
    let sent = |(shard, host)| {
        let links = (0..4).flat_map(|to| Lane::ALL.map(|lane| (to, lane)));
        let inside = links.map(|(to, lane)| network.simulation(shard).bytes_sent(host, to, lane));
        inside.sum::<u64>() + network.cost(shard, host).note_bytes
    };
    let hosts =
        network.shards().into_iter().flat_map(|shard| (0..4).map(move |host| (shard, host)));
    hosts.map(sent).max().unwrap() as f64 / f64::from(ROUNDS * EACH * 4)
}

#[test]
fn where_uplinks_are_the_limit_mail_keeps_two_fifths_of_the_rate() {
    for shards in [2, 5] {
        let (local, crossing) = (bytes_for_each(shards, false), bytes_for_each(shards, true));
        let share = 100.0 * local / crossing;
        println!("{shards} shards: {local:.0} bytes, and {crossing:.0} if all cross: {share:.0}%");
        assert!(share >= 40.0);
    }
}

#[test]
fn what_moves_in_a_split_pauses_for_one_crossing_even_with_a_member_down() {
    for down in [None, Some(0), Some(1), Some(2), Some(3)] {
        let mut network = network(Setup::equal(4), 2);
        let child = Shard(network.ask(A, Order::Found(spec(A, 0, 0..4), 1000)).parse().unwrap());
        assert!(network.run_until(LONG, |it| it.shards().contains(&child)).unwrap());
        down.into_iter().for_each(|host| network.crash(child, host));
        let waited = delays(&mut network, |it| !it.lines(A).is_empty());
        let paused = delays(&mut network, |it| it.is_open(child));
        println!("with {down:?} down: {waited:.1} delays until ready, {paused:.1} of pause");
        assert!(DELAY.mul_f64(paused) < Duration::from_secs(2));
    }
}

#[test]
#[ignore = "it takes minutes"]
fn the_cost_for_each_validator() {
    for shards in [16, 256, 1024] {
        let mut network = network(Setup::equal(4), shards);
        let mut before = [0; 4];
        let mut spent = |network: &Network<Clerk>, what: &str| {
            let hosts =
                network.shards().into_iter().flat_map(|it| (0..4).map(move |host| (it, host)));
            let costs = hosts.map(|(shard, host)| network.cost(shard, host));
            let sums = costs.fold([0; 4], |[a, b, c, d], it| {
                [a + it.notes, b + it.note_bytes, c + it.transactions, d + it.transaction_bytes]
            });
            let each =
                [0, 1, 2, 3].map(|it| (sums[it] - before[it]) as f64 / f64::from(4 * shards));
            println!("{shards} shards, {what}: notes, bytes, transactions, bytes {each:.1?}");
            before = sums;
            each[0]
        };
        network.run_for(Duration::from_secs(1)).unwrap();
        assert_eq!(spent(&network, "idle"), 0.0);

        for shard in 0..shards {
            let to = (shard + 1 + network.dice().below(shards as usize - 1) as u32) % shards;
            network.order(Shard(shard), Order::Send(Shard(to), vec![0; 100]));
        }
        network.settle(LONG).unwrap();
        assert!(spent(&network, "a message from each shard") <= 2.5);

        let own =
            |network: &Network<Clerk>| (0..4).map(|it| network.cost(A, it).note_bytes).sum::<u64>();
        let start = own(&network);
        network.submit(
            A,
            0,
            transactions((1..shards).map(|to| Order::Send(Shard(to), vec![0; 100]))),
        );
        network.settle(LONG).unwrap();
        assert!(spent(&network, "a message from one to all") <= 2.5);
        println!("  each of the sender's validators: {} bytes", (own(&network) - start) / 4);

        let start = own(&network);
        network.order(A, Order::Found(spec(A, 0, 0..4), 0));
        network.settle(LONG).unwrap();
        spent(&network, "a founding");
        println!("  each of the parent's validators: {} bytes", (own(&network) - start) / 4);
    }
}
