//! Nodes that serve several shards.

use std::fs;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::{Value, json};

use crate::support::*;

/// The numbers of the nodes in `shard`, as the home of `node` has them.
fn members(dir: &Dir, node: &str, shard: u32) -> String {
    let report = dir.json(&format!("check --home {node} --shard {shard} --json"));
    assert_eq!((&report["shard"], &report["warnings"]), (&json!(shard), &json!([])));
    let validators = report["validators"].as_array().unwrap();
    validators.iter().map(|one| &one["name"].as_str().unwrap()["node".len()..]).collect()
}

fn logged(process: &Process, event: &str, shard: u32) {
    wait_for(|| {
        let log = process.stderr();
        let mut lines = log.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        lines.find(|line| line["event"] == event && line["shard"] == shard)
    });
}

#[test]
fn testnet_writes_overlapping_committees() {
    let dir = Dir::new();
    dir.succeeds("testnet --dir . --validators 6 --shards 3");
    let found = [("node0", 0), ("node2", 1), ("node0", 2)].map(|(at, n)| members(&dir, at, n));
    assert_eq!(found, ["0123", "2345", "4501"]);
    dir.fails("check --home node0 --shard 1", "does not serve shard 1: it serves 0, 2");
    dir.fails("check --home node0 --json", "--shard");
    assert_eq!(dir.succeeds("check --home node0").matches("can bear 1 failure").count(), 2);

    dir.succeeds("testnet --dir all --validators 6 --shards 3 --shard-size 6");
    assert_eq!(members(&dir, "all/node0", 1), "234501");
    dir.fails("testnet --dir x --validators 6 --shards 2 --shard-size 2", "from 3 to 6");
    assert!(!dir.path("x").exists());
}

#[test]
fn requests_go_to_the_shard_that_they_name() {
    let (dir, port) = (Dir::new(), free_port());
    dir.succeeds(&format!("testnet --dir . --validators 1 --shards 2 --base-port {port}"));
    let mut process = dir.spawn(&mut dir.command("run --home node0 --log-format json"));
    (0..2).for_each(|shard| logged(&process, "started", shard));
    let ask = |method, path| http(port, method, path, "", if method == "PUT" { "v" } else { "" });
    assert_eq!(ask("PUT", "/v1/kv/k?shard=1").0, 200);
    assert_eq!(ask("GET", "/v1/kv/k?shard=1"), (200, "v".into()));
    assert_eq!(ask("GET", "/v1/kv/k?shard=0").0, 404);
    for (path, cause) in [
        ("/v1/kv/k", "must be named, since this node serves 0, 1"),
        ("/v1/kv/k?shard=2", "does not serve shard 2"),
        ("/v1/blocks/1?shard=0&shard=1", "no query but"),
        ("/v1/status?shrd=1", "no query but"),
    ] {
        let (status, body) = ask("GET", path);
        assert!(status == 400 && body.contains(cause), "{status} {body}");
    }
    assert_eq!(ask("GET", "/v1/shards").1, r#"{"shards":[0,1]}"#);
    wait_for(|| (ask("GET", "/health").0 == 200).then_some(()));
    assert_eq!(ask("GET", "/health?shard=2").0, 503);
    assert_eq!(dir.json("status --home node0 --shard 1 --json")["shard"], 1);
    assert_eq!(dir.succeeds("status --home node0").matches("node0 of testnet").count(), 2);
    assert!(process.stop(Signal::TERM).success());
}

#[test]
fn a_shard_is_added_and_removed_while_another_runs_and_never_gets_a_second_record() {
    let (dir, port) = Dir::solo();
    let mut process = dir.run();
    let reload = || kill_process(Pid::from_child(&process.child), Signal::HUP).unwrap();
    let put = |shard| http(port, "PUT", &format!("/v1/kv/k?shard={shard}"), "", "v").0;
    dir.fails("init --home node0 --shard 7 --committee committee.toml", "is for shard 0, not");
    let entry = dir.succeeds("init --home node0 --shard 7");
    reload();
    wait_for(|| process.stderr().contains("reload_refused").then_some(()));
    let committee = format!("network = 'testnet'\nshard = 7\n{entry}");
    fs::write(dir.path("node0/committee-7.toml"), committee).unwrap();
    reload();
    logged(&process, "shard_added", 7);
    assert_eq!([put(0), put(7)], [200, 200]);

    dir.edit("node0/node.toml", ", \"committee-7.toml\"", "");
    reload();
    logged(&process, "shard_removed", 7);
    assert_eq!([put(0), put(7)], [200, 400]);

    fs::remove_dir_all(dir.path("node0/data/shard-7")).unwrap();
    dir.fails("init --home node0 --shard 7", "sign twice");
    dir.edit("node0/node.toml", "committee.toml\"", "committee.toml\", \"committee-7.toml\"");
    reload();
    logged(&process, "waiting_to_sign", 7);
    assert_eq!(put(0), 200);
    assert!(process.stop(Signal::TERM).success());

    fs::remove_dir_all(dir.path("node0/data/shard-7")).unwrap();
    fs::remove_dir_all(dir.path("node0/shards")).unwrap();
    dir.fails("init --home node0 --shard 7", "sign twice");
    assert!(!dir.path("node0/data/shard-7").exists());
}
