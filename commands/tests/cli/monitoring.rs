//! Metrics, the log level, `status --watch` and `inspect`, on real nodes.

use std::fs;
use std::io::{BufRead, BufReader};
use std::process::Stdio;

use rustix::process::Signal;
use serde_json::Value;

use crate::support::{Dir, http, sample, wait_for};

#[test]
fn a_dead_validator_shows_in_metrics_and_status_and_in_inspect_running_or_stopped() {
    let (dir, port) = Dir::testnet(4);
    dir.edit("committee.toml", "\"node3\"", r#"'東京 "3" \'"#);
    dir.edit("committee.toml", "idle_interval = \"1m\"", "idle_interval = \"50ms\"");
    let dead = r#"東京 "3" \"#;
    let mut nodes =
        [0, 1, 2].map(|node| dir.spawn(&mut dir.command(&format!("run --home node{node}"))));
    dir.wait_for_commit();
    assert_eq!(http(port, "PUT", "/v1/kv/a", "", "1").0, 200);
    wait_for(|| {
        (dir.json("status --home node0 --json")["validators"][3]["suspended"] == true).then_some(())
    });

    let page = http(port, "GET", "/metrics", "", "").1;
    let label = r#"validator="東京 \"3\" \\""#;
    assert_eq!(sample(&page, &format!("rota_validator_suspended{{shard=\"0\",{label}}}")), 1.0);
    assert_eq!(sample(&page, "rota_transactions_total{shard=\"0\"}"), 1.0);
    assert!(
        sample(&page, "rota_validator_round_trip_seconds{shard=\"0\",validator=\"node1\"}") > 0.0
    );
    assert!(sample(&page, "rota_link_sent_bytes_total{validator=\"node1\",key=") > 1000.0);
    assert!(!page.contains(&format!("rota_link_sent_bytes_total{{{label}")), "it has no link");
    let misses = sample(
        &page,
        &format!("rota_events_total{{shard=\"0\",event=\"proposal_missed\",{label}}}"),
    );
    assert!(misses >= 2.0);
    let rules = include_str!("../../dist/alerts.yml");
    let words = rules.split(|c: char| !c.is_ascii_alphabetic() && c != '_');
    words
        .filter(|word| word.starts_with("rota_"))
        .for_each(|name| _ = sample(&page, &format!("{name}{{")));
    for event in rules.split("event=\"").skip(1).filter_map(|rest| rest.split('"').next()) {
        sample(&page, &format!("rota_events_total{{shard=\"0\",event=\"{event}\""));
    }
    assert!(dir.succeeds("status --home node0").contains("node1       1       up, "));

    assert!(dir.succeeds("inspect verify --home node0").contains("is sound"));
    let look = || {
        let mut standings = dir.json("inspect standings --home node0 --json");
        let record = standings["validators"][3].take();
        let height = &record["history"]
            .as_array()
            .unwrap()
            .iter()
            .find(|one| one["kind"] == "suspended")
            .unwrap()["height"];
        let chain = dir.succeeds(&format!("inspect chain --home node0 --from 1 --limit {height}"));
        let block = dir.succeeds(&format!("inspect block --home node0 {height}"));
        dir.fails("inspect block --home node0 99999999", "is not committed yet");
        (record["standing"].clone(), record["history"][0].clone(), chain, block)
    };
    let running = look();
    let (standing, first, chain, block) = &running;
    assert_eq!((&standing["votes_owed"], &first["validator"]), (&8.into(), &dead.into()));
    assert!(chain.lines().any(|line| line.contains(dead) && line.ends_with("missed")), "{chain}");
    assert!(
        [chain, block].iter().all(|text| text.ends_with(&format!("suspend {dead}\n"))),
        "{chain}"
    );

    nodes.iter_mut().for_each(|node| assert!(node.stop(Signal::TERM).success()));
    assert_eq!(look(), running);
    assert!(
        dir.succeeds("inspect standings --home node0").contains("suspended, owes 8 of 8 votes")
    );
    let audit = dir.json("inspect verify --home node0 --json");
    assert_eq!((&audit["blocks"], &audit["transactions"]), (&audit["height"], &1.into()));
    assert_eq!(dir.json("inspect verify --home node3 --json")["blocks"], 0);

    let journal = dir.path("node0/data/shard-0/consensus/0000000001.journal");
    let mut bytes = fs::read(&journal).unwrap();
    // In the head of the first record.
    bytes[40] ^= 1;
    fs::write(journal, bytes).unwrap();
    dir.fails("inspect verify --home node0", "0000000001.journal");
}

#[test]
fn the_log_level_changes_without_a_restart() {
    let (dir, _) = Dir::solo();
    let mut node = dir.run();
    assert_eq!(dir.succeeds("log-level --home node0"), "rota=info\n");
    dir.fails("log-level --home node0 debgu", "neither a level");
    assert_eq!(dir.json("log-level --home node0 ERROR --json")["filter"], "rota=error");
    dir.succeeds("log-level --home node0 warn");
    dir.succeeds("log-level --home node0 error,rota::cli=info");
    node.stop(Signal::TERM);
    // The second change came while warnings were off.
    let log = node.stderr();
    assert_eq!(log.matches("log_level_changed").count(), 2, "{log}");
    assert!(log.contains("stopped cleanly"), "{log}");
}

#[test]
fn watch_waits_for_the_node_follows_it_and_ends_with_its_reader() {
    let (dir, port) = Dir::solo();
    let mut watch =
        dir.spawn(dir.command("status --home node0 --watch --json").stdout(Stdio::piped()));
    let lines = BufReader::new(watch.child.stdout.take().unwrap()).lines();
    let mut shown = lines.map(|line| serde_json::from_str::<Value>(&line.unwrap()).unwrap());
    assert!(shown.next().unwrap()["error"].is_string());
    let _node = dir.run();
    let first = wait_for(|| shown.next().unwrap()["height"].as_u64());
    assert_eq!(http(port, "PUT", "/v1/kv/a", "", "1").0, 200);
    wait_for(|| shown.next().unwrap()["height"].as_u64().filter(|height| *height > first));
    drop(shown);
    assert!(watch.wait().success());
}
