//! Random runs: mail through foundings, closings and new committees, under every fault.
//!
//! `SHARD_SEEDS=100..200` runs other seeds.

use std::time::Duration;

use rota::shards::sim::{Failure, Network};
use rota::sim::Setup;

use crate::clerk::*;

/// How many messages arrived and came back, and how many shards were founded and closed.
fn run(seed: u64) -> Result<[u64; 4], Failure> {
    let has_epochs = seed.is_multiple_of(4);
    let mut setup = Setup { seed, followers: has_epochs.into(), ..Setup::equal(4) };
    setup.spec.timing.snapshot_interval = Duration::from_secs(4);
    setup.options.retain = Some(Duration::from_secs(2));
    let mut network = Network::new(setup.clone(), 3, move |_| Clerk::<4000>::new(seed % 5 < 2))?;
    if !seed.is_multiple_of(3) {
        network.corrupt_all();
    }
    for step in 0..40u32 {
        network.shake();
        for turn in 0..3 {
            let mut shards = network.shards();
            // One order in three may be for a shard that has closed or has yet to open.
            if turn > 0 && shards.iter().any(|shard| network.is_open(*shard)) {
                shards.retain(|shard| network.is_open(*shard));
            }
            let [shard, other] = [(); 2].map(|()| shards[network.dice().below(shards.len())]);
            let order = match network.dice().below(30) {
                0 | 6 if network.shards().len() < 7 => Order::Found(setup.spec.clone(), 100_000),
                1 | 2 => Order::Close(other),
                3 if turn == 0 => Order::CallOff,
                4 | 5 if has_epochs => {
                    let absent = network.dice().below(5);
                    let epoch = network.simulation(shard).committee().epoch().0 + 1;
                    Order::Name(spec(shard, epoch, (0..5).filter(|host| *host != absent)))
                }
                _ => Order::Send(other, [step.to_le_bytes(), [turn; 4]].concat().repeat(100)),
            };
            let host = network.dice().below(4);
            if !network.is_faulty(shard, host) {
                network.submit(shard, host, transactions([order]));
            }
            network.run_for(Duration::from_millis(130))?;
        }
    }
    network.heal();
    network.settle(LONG)?;
    let count = |is: fn(&Line) -> bool| {
        network.shards().into_iter().flat_map(|shard| network.lines(shard)).filter(is).count()
            as u64
    };
    let (arrived, returned) = network.delivered();
    let founded = count(|line| matches!(line, Line::State(_, 100_000)));
    Ok([arrived, returned, founded, count(|line| matches!(line, Line::State(_, 0)))])
}

#[test]
fn all_mail_arrives_once_and_in_order_or_comes_back() {
    let seeds = std::env::var("SHARD_SEEDS").unwrap_or("0..6".into());
    let (first, end) = seeds.split_once("..").expect("SHARD_SEEDS is a range");
    let mut sums = [0; 4];
    for seed in first.parse().unwrap()..end.parse().unwrap() {
        let counts = run(seed).unwrap_or_else(|failure| panic!("seed {seed}: {failure}"));
        sums.iter_mut().zip(counts).for_each(|(sum, count)| *sum += count);
    }
    println!("arrived, returned, founded, closed: {sums:?}");
    assert!(sums.iter().all(|sum| *sum > 0), "the runs missed something: {sums:?}");
}
