//! The sharded ledger as its users run it.

use std::fs;

use rota::{Committee, CommitteeSpec, Epoch, Shard, Signer, Validator, Weight, config};
use rota_integration_tests::wait_until;
use serde_json::{Value, json};

use crate::ports::Ports;
use crate::process::{Process, output};

const LEDGER: &str = env!("CARGO_BIN_EXE_ledger");

/// The demo fails by itself if a balance is wrong, or if it needs 45 seconds.
#[test]
fn the_demo_splits_and_merges_under_load_with_a_validator_killed() {
    let dir = tempfile::tempdir().unwrap();
    let text = output(LEDGER, dir.path(), "demo");
    println!("{text}");
    assert!(text.contains("The money adds up: 25000000 gold and 25000000 silver"));
}

#[test]
fn money_that_is_under_way_outlives_a_kill_a_new_committee_and_a_restart_of_all() {
    let (dir, ports) = (tempfile::tempdir().unwrap(), Ports::reserve(3));
    let dir = dir.path();
    let validators = [0, 1, 2].map(|number| {
        let key = output(LEDGER, dir, &format!("init v{number}")).trim().parse().unwrap();
        let address = format!("127.0.0.1:{}", ports.base() + number);
        Validator { name: format!("v{number}"), key, address, weight: Weight(1) }
    });
    for (file, shard, epoch, member) in
        [("committee-0", 0, 0, 0), ("committee-1", 1, 0, 1), ("next", 0, 1, 2)]
    {
        let spec = CommitteeSpec::new("ledger", vec![validators[member].clone()]);
        let spec = CommitteeSpec { shard: Shard(shard), epoch: Epoch(epoch), ..spec };
        config::write_committee(dir.join(format!("{file}.toml")), &Committee::new(spec).unwrap())
            .unwrap();
    }
    let [governor, ann, bob] = [("governor", 0), ("ann", 0), ("bob", 1)].map(|(name, shard)| {
        loop {
            let path = dir.join(format!("{name}.key"));
            let key = config::create_key(&path).unwrap().public_key();
            if key.0[0] / 128 == shard {
                break key.to_string();
            }
            fs::remove_file(path).unwrap();
        }
    });
    let genesis = json!({ "governor": governor, "balances": { &ann: [100, 0], &bob: [0, 100] } });
    fs::write(dir.join("genesis.json"), genesis.to_string()).unwrap();
    let start = |number: usize| {
        Process::start(LEDGER, dir, &format!("run v{number} . {}", validators[number].address))
    };
    let ask = |node: &Process, line: &str| serde_json::from_str::<Value>(&node.ask(line)).unwrap();
    let holds = |node: &Process, shard: &str, account: &str, balances: [u64; 2]| {
        wait_until(&format!("{balances:?} in shard {shard}"), || {
            let shown = &ask(node, "show")[shard];
            shown["accounts"][account]["balances"] == json!(balances) && shown["backlog"] == 0
        });
    };

    // Shard 1 is down.
    let first = start(0);
    assert_eq!(ask(&first, &format!("transfer ann.key 0 2 10 gold {bob}")), "done");
    assert_eq!(
        ask(&first, &format!("swap ann.key 1 0 20 gold bob.key 5 silver {}", u64::MAX)),
        "done"
    );
    assert!(ask(&first, "transfer").get("error").is_some());
    first.finish();
    let (first, heir) = (start(0), start(2));
    assert_eq!(ask(&first, "show")["0"]["accounts"][&ann]["nonce"], 2);
    assert_eq!(ask(&first, "handover governor.key 0 next.toml"), "done");
    wait_until("the new committee", || ask(&heir, "show")["0"]["epoch"] == 1);
    drop(heir);

    let (other, heir) = (start(1), start(2));
    holds(&heir, "0", &ann, [68, 5]);
    holds(&other, "1", &bob, [30, 95]);
    [first, other, heir].into_iter().for_each(Process::finish);
    let (other, heir) = (start(1), start(2));
    assert_eq!(ask(&other, &format!("transfer bob.key 0 0 1 silver {ann}")), "done");
    holds(&heir, "0", &ann, [68, 6]);
}
