//! Mail to a shard whose application has a policy.

use rota::shards::sim::Network;
use rota::sim::Setup;
use rota::*;

use crate::clerk::*;

const A: Shard = Shard(0);
const B: Shard = Shard(1);

fn keep(number: u32, size: usize, rank: u64) -> Order {
    Order::Keep([&number.to_le_bytes()[..], &vec![0; size], &rank.to_le_bytes()].concat())
}

/// How long each of `count` messages takes to arrive.
fn delays(network: &mut Network<Clerk>, count: usize) -> Vec<u32> {
    let one = |number: usize| {
        network.ask(A, send(B, &number.to_string()));
        let start = network.now();
        assert!(network.run_until(LONG, |it| it.lines(B).len() > number).unwrap());
        (network.now() - start).div_duration_f32(DELAY).round() as u32
    };
    (0..count).map(one).collect()
}

#[test]
fn the_carrier_orders_mail_itself_so_a_policy_adds_no_delay() {
    let [plain, ranked] = [false, true].map(|has_policy| {
        let make = move |shard| Clerk::new(has_policy && shard == B);
        delays(&mut Network::new(Setup::equal(4), 2, make).unwrap(), 8)
    });
    assert_eq!(ranked, plain);
}

#[test]
fn mail_passes_a_queue_that_is_full_of_the_highest_fees() {
    let mut network = Network::new(Setup::equal(1), 2, |shard| Clerk::new(shard == B)).unwrap();
    network.simulation_mut(B).machine(0).sync = 4 * DELAY;
    assert!(network.ask(B, keep(0, 0, u64::MAX)).contains("the highest rank is reserved"));
    // The small ones take up what the large ones leave.
    let sizes = [(200, 200_000), (400, 0)].into_iter().flat_map(|(count, size)| vec![size; count]);
    let submit =
        |(number, size)| network.submit(B, 0, transactions([keep(number, size, u64::MAX - 1)]));
    let last = (0..).zip(sizes).map(submit).last().unwrap();
    delays(&mut network, 1);
    assert_eq!(network.simulation(B).outcome(last).unwrap().1, Err(SubmitError::QueueFull));
    let kept = network.application(B, 0).diary().kept;
    assert!(kept < 50, "the mail came after {kept} others");
}
