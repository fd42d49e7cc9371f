//! The sharded ledger on six processes.

use std::fs;
use std::time::Duration;

use rota::{Committee, CommitteeSpec, Epoch, PublicKey, Shard, Signer, Validator, Weight, config};
use rota_integration_tests::wait_until;
use serde_json::{Map, Value, json};
use tempfile::TempDir;

use crate::ports::Ports;
use crate::process::{Process, output};
use crate::transaction::shard_of;

const LEDGER: &str = env!("CARGO_BIN_EXE_ledger");
const COMMITTEES: [[usize; 4]; 3] = [[0, 1, 2, 3], [2, 3, 4, 5], [4, 5, 0, 1]];
/// Shard 2's second committee.
const SUCCESSORS: [usize; 4] = [4, 5, 0, 2];
/// The shards of each node.
const SERVED: [&str; 6] = ["0 2", "0 2", "0 1 2", "0 1", "1 2", "1 2"];
/// For each shard, a member that stays throughout.
const STEADY: [usize; 3] = [0, 4, 5];
const VICTIM: usize = 3;
const OPENING_BALANCE: u64 = 1000;

struct Network {
    nodes: Vec<Option<Process>>,
    validators: Vec<Validator>,
    /// Account `i` is in shard `i % 3`.
    accounts: Vec<Account>,
    dir: TempDir,
    _ports: Ports,
}

/// What the account should hold once everything has arrived.
struct Account {
    key: PublicKey,
    balance: u64,
    nonce: u64,
}

impl Network {
    fn new() -> Self {
        let (dir, ports) = (TempDir::new().unwrap(), Ports::reserve(6));
        let validator = |node| {
            let key = output(LEDGER, dir.path(), &format!("init n{node} {}", SERVED[node]));
            let address = format!("127.0.0.1:{}", ports.base() + node as u16);
            let (name, key) = (format!("n{node}"), key.trim().parse().unwrap());
            Validator { name, key, address, weight: Weight(1) }
        };
        let account = |number: u32| loop {
            let path = dir.path().join(format!("{number}.key"));
            let key = config::create_key(&path).unwrap().public_key();
            if shard_of(&key) == Shard(number % 3) {
                break Account { key, balance: OPENING_BALANCE, nonce: 0 };
            }
            fs::remove_file(path).unwrap();
        };
        let (validators, accounts) = ((0..6).map(validator).collect(), (0..6).map(account));
        let accounts: Vec<_> = accounts.collect();
        let governor = config::create_key(dir.path().join("governor.key")).unwrap().public_key();
        let balances = accounts.iter().map(|one| (one.key.to_string(), one.balance.into()));
        let balances: Map<_, _> = balances.collect();
        let genesis = json!({ "governor": governor.to_string(), "balances": balances });
        fs::write(dir.path().join("genesis.json"), genesis.to_string()).unwrap();

        let mut network = Self { nodes: vec![], validators, accounts, dir, _ports: ports };
        for (shard, members) in (0..).zip(COMMITTEES) {
            network.write_committee(&format!("committee-{shard}.toml"), shard, 0, members);
        }
        network.write_committee("next.toml", 2, 1, SUCCESSORS);
        network.nodes = (0..6).map(|node| Some(network.start(node))).collect();
        network
    }

    fn write_committee(&self, file: &str, shard: u32, epoch: u64, members: [usize; 4]) {
        let members = members.map(|node| self.validators[node].clone());
        let mut spec = CommitteeSpec::new("ledger", members.into());
        (spec.shard, spec.epoch) = (Shard(shard), Epoch(epoch));
        spec.timing.idle_interval = Duration::from_millis(150);
        config::write_committee(self.dir.path().join(file), &Committee::new(spec).unwrap())
            .unwrap();
    }

    fn start(&self, node: usize) -> Process {
        let args = format!("run n{node} . {} {}", self.validators[node].address, SERVED[node]);
        Process::start(LEDGER, self.dir.path(), &args)
    }

    fn ask(&self, node: usize, line: &str) -> Value {
        serde_json::from_str(&self.nodes[node].as_ref().unwrap().ask(line)).unwrap()
    }

    fn show(&self, shard: usize) -> Value {
        self.ask(STEADY[shard], &format!("show {shard}"))
    }

    /// Tells all running nodes how often deliveries arrive, and adds up one of their counters.
    fn copies(&self, pattern: &str, counter: &str) -> u64 {
        let running = (0..6).filter(|node| self.nodes[*node].is_some());
        let answers = running.map(|node| self.ask(node, &format!("copies {pattern}")));
        answers.map(|answer| answer[counter].as_u64().unwrap()).sum()
    }

    /// Pays from each shard to each shard, itself included. No two amounts are the same.
    fn pay_round(&mut self, round: u64) {
        for (from, to) in (0..3).flat_map(|from| (3..6).map(move |to| (from, to))) {
            let amount = 10 * round + (3 * from + to) as u64;
            let (nonce, key) = (self.accounts[from].nonce, self.accounts[to].key);
            let line = format!("transfer {from}.key {nonce} {key} {amount}");
            assert_eq!(self.ask(STEADY[from], &line), "done");
            self.accounts[from].nonce += 1;
            self.accounts[from].balance -= amount;
            self.accounts[to].balance += amount;
        }
    }

    fn total(&self) -> u64 {
        let shards = (0..3).map(|shard| self.show(shard)["accounts"].as_object().unwrap().clone());
        shards.flatten().map(|(_, account)| account["balance"].as_u64().unwrap()).sum()
    }

    /// Waits until `node` has credited `rounds` payments from each other shard, and checks every
    /// account of `shard` there.
    fn settle(&self, node: usize, shard: usize, rounds: u64) {
        let show = || self.ask(node, &format!("show {shard}"));
        wait_until(&format!("{rounds} rounds to arrive in shard {shard} on n{node}"), || {
            show()["neighbours"].as_object().unwrap().values().all(|one| {
                assert!(one["received"].as_u64().unwrap() <= rounds, "credited twice");
                one["received"] == rounds && one["sent"] == rounds
            })
        });
        let expected = self.accounts.iter().skip(shard).step_by(3).map(|one| {
            (one.key.to_string(), json!({ "balance": one.balance, "nonce": one.nonce }))
        });
        assert_eq!(show()["accounts"], Value::Object(expected.collect()));
    }

    fn wait_for_victim(&self, suspended: bool) {
        for shard in [0, 1] {
            wait_until(&format!("shard {shard} to show suspended = {suspended}"), || {
                let name = json!(self.validators[VICTIM].name);
                self.show(shard)["suspended"].as_array().unwrap().contains(&name) == suspended
            });
        }
    }
}

#[test]
fn every_transfer_arrives_once_through_a_kill_lost_and_repeated_proofs_and_a_new_committee() {
    let mut network = Network::new();

    // While every proof is lost, money leaves and does not arrive.
    network.copies("0", "lost");
    network.pay_round(1);
    wait_until("proofs to be lost", || network.copies("0", "lost") >= 24);
    let under_way = [14, 15, 16, 18, 19, 20].iter().sum::<u64>();
    assert_eq!(network.total(), 6 * OPENING_BALANCE - under_way);

    // Shard 2's payments so far must now be proved across its change of committee.
    network.nodes[VICTIM] = None;
    assert_eq!(network.ask(STEADY[2], "handover governor.key next.toml"), "done");
    wait_until("the new committee", || network.show(2)["epoch"] == 1);
    network.wait_for_victim(true);
    assert_eq!(network.show(0)["neighbours"]["2"]["trusted_epoch"], 0);

    network.copies("3 0 0 2", "lost");
    network.pay_round(2);
    (0..3).for_each(|shard| network.settle(STEADY[shard], shard, 2));

    network.nodes[VICTIM] = Some(network.start(VICTIM));
    network.pay_round(3);
    network.wait_for_victim(false);
    for (shard, members) in [COMMITTEES[0], COMMITTEES[1], SUCCESSORS].into_iter().enumerate() {
        members.into_iter().for_each(|node| network.settle(node, shard, 3));
    }
    assert_eq!(network.total(), 6 * OPENING_BALANCE);
    assert!(network.copies("1", "in_vain") > 0, "no repeat got as far as the chain");
    for shard in [0, 1] {
        assert_eq!(network.show(shard)["neighbours"]["2"]["trusted_epoch"], 1);
    }
}
