//! The ledger's nonces, fees, stakes and slashing, in the simulator.

use std::time::Duration;

use rota::shards::sim::Network;
use rota::sim::{Setup, Tactic, secret_key};
use rota::*;

use crate::application::Ledger;
use crate::ledger_rules::*;
use crate::staking::UNBONDING_MILLIS;
use crate::transaction::*;

const A: Shard = Shard(0);
const B: Shard = Shard(1);

fn gold(network: &Network<Ledger>, key: &impl Signer) -> u64 {
    accounts(network).get(&key.public_key()).map_or(0, |(_, account)| account.balances[0])
}

fn weights(committee: &Committee) -> Vec<u64> {
    committee.spec().validators.iter().map(|member| member.weight.0).collect()
}

#[test]
fn payments_go_by_nonce_and_fee_and_once_however_many_validators_get_them() {
    let (mut network, ann, bob) = (network(Setup::equal(4)), seed_in(0), seed_in(1));
    let (cheap, dear) = (transfer(ann, 1, 1, bob, 20), transfer(ann, 1, 5, bob, 30));
    let replaced = submit(&mut network, A, 0, &cheap);
    network.run_for(Duration::from_millis(200)).unwrap();
    let waiting = [0, 1, 2, 3].map(|host| submit(&mut network, A, host, &dear));
    network.run_for(Duration::from_millis(200)).unwrap();
    assert_eq!(ask(&mut network, A, transfer(ann, 0, 2, bob, 10)), "done");

    let simulation = network.simulation(A);
    let outcome = |id| simulation.outcome(id).unwrap().1.clone();
    assert!(outcome(replaced).unwrap_err().to_string().contains("has replaced it"));
    let Receipt { height, replies } = outcome(waiting[0]).unwrap();
    assert!(replies[&0] == "done" && waiting.iter().all(|id| outcome(*id) == outcome(waiting[0])));
    let id = ledger(&network, A).book.id(borsh::to_vec(&dear).unwrap()[..].into());
    let applied = TransactionStatus::Applied { height, reply: Some("done".into()) };
    assert_eq!(simulation.transaction_status(2, id), applied);
    assert_eq!(ask(&mut network, A, cheap), "the next nonce is 2");

    // The next block pays out the last fees.
    assert_eq!(ask(&mut network, A, transfer(ann, 2, 0, ann, 1)), "done");
    assert_eq!([ann, bob].map(|seed| gold(&network, &key(seed))), [53, 140]);
    assert_eq!((0..4).map(|host| gold(&network, &secret_key(host))).sum::<u64>(), 7);
}

#[test]
fn a_stake_adds_to_a_weight_until_it_ends_and_comes_back_after_the_unbonding() {
    let (mut network, ann) = (network(Setup::weighted([100; 2])), seed_in(0));
    assert_eq!(ask(&mut network, A, stake(ann, 0, 30, 1, 100)), "done");
    let has = |wanted: [u64; 2]| {
        move |it: &Network<Ledger>| weights(&it.trusted(A, B).unwrap()) == wanted
    };
    assert!(network.run_until(Duration::from_secs(10), has([100, 130])).unwrap());
    assert!(network.run_until(LONG, has([100, 100])).unwrap());
    assert!(network.now() > Duration::from_secs(100));

    let unbonding = Duration::from_millis(UNBONDING_MILLIS);
    network.run_for(unbonding + Duration::from_secs(99) - network.now()).unwrap();
    assert_eq!(gold(&network, &key(ann)), 70);
    assert!(network.run_until(LONG, |it| gold(it, &key(ann)) == 100).unwrap());
    assert_eq!(money(&network), ALL_MONEY);
}

#[test]
fn a_merge_pays_the_stakes_back() {
    let (mut network, ann) = (network(Setup::equal(1)), seed_in(0));
    assert_eq!(ask(&mut network, A, stake(ann, 0, 30, 0, 100)), "done");
    assert_eq!(ask(&mut network, A, edict(255, A, 0, Action::MergeInto(B))), "done");
    assert_eq!((gold(&network, &key(ann)), money(&network)), (100, ALL_MONEY));
}

#[test]
fn a_validator_that_signs_twice_loses_its_seat_and_all_that_was_staked_on_it() {
    let (mut network, ann) = (network(Setup::weighted([1000; 4])), seed_in(0));
    assert_eq!(ask(&mut network, A, stake(ann, 0, 30, 3, 1000)), "done");
    assert_eq!(ask(&mut network, A, stake(ann, 1, 20, 1, 1000)), "done");
    let has = |wanted: &'static [u64]| {
        move |it: &Network<Ledger>| weights(&it.trusted(A, B).unwrap()) == wanted
    };
    assert!(network.run_until(LONG, has(&[1000, 1020, 1000, 1030])).unwrap());

    network.corrupt(A, 3, &[Tactic::DoubleProposals, Tactic::DoubleVotes]);
    let is_out = (2..40).any(|nonce| {
        assert_eq!(ask(&mut network, A, transfer(ann, nonce, 0, ann, 1)), "done");
        has(&[1000, 1020, 1000])(&network)
    });
    network.settle(LONG).unwrap();
    assert!(is_out);
    assert_eq!([ann, 255].map(|seed| gold(&network, &key(seed))), [50, 30]);
    assert_eq!(money(&network), ALL_MONEY);
    let nonce = accounts(&network)[&key(ann).public_key()].1.nonce;
    assert!(ask(&mut network, A, stake(ann, nonce, 1, 3, 1)).contains("has not been slashed"));
}
