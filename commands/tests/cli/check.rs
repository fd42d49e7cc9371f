//! `check` and `inspect` on the data of a stopped node.

use std::fs;
use std::process::Command;

use rustix::process::Signal;

use crate::support::{Dir, contents, http};

/// A committee of one that has stored a value, and was stopped by `signal`.
fn used(signal: Signal) -> Dir {
    let (dir, port) = Dir::solo();
    let mut node = dir.run();
    assert_eq!(http(port, "PUT", "/v1/kv/a", "", "1").0, 200);
    node.stop(signal);
    dir
}

fn shell(dir: &Dir, script: &str) {
    let status = Command::new("sh").args(["-ec", script]).current_dir(dir.path("")).status();
    assert!(status.unwrap().success(), "{script}");
}

#[test]
fn looking_at_a_crashed_node_changes_nothing() {
    let dir = used(Signal::KILL);
    let before = contents(dir.path("node0"));
    for command in
        ["check", "inspect chain", "inspect block", "inspect standings", "inspect verify"]
    {
        dir.succeeds(&format!("{command} --home node0"));
        assert!(before == contents(dir.path("node0")), "{command}");
    }
}

#[test]
fn check_refuses_what_run_refuses_and_for_the_same_cause() {
    let dir = used(Signal::TERM);
    dir.succeeds("init --home fresh");
    shell(&dir, "mkdir sound; cp -a node0 committee.toml sound");
    for (script, cause) in [
        ("sed -i s/testnet/other/ ../committee.toml", "the chain belongs to"),
        (
            "cp ../fresh/node.key .; sed -i \"1i listen = '$LISTEN'\" node.toml",
            "the chain belongs to",
        ),
        ("rm -r data/shard-0/consensus", "but the key-value store is there"),
        ("rm data/shard-0/consensus/*.journal", "is missing from the store"),
        (
            "cd data/*/consensus; rm *.parity; printf x | dd of=0000000001.journal bs=1 seek=40 conv=notrunc status=none",
            "damaged",
        ),
        ("rm -r data/*/consensus; cp -a ../fresh/data .", "the application is at height"),
        ("echo 9 > data/shard-0/kv/format", "this release reads up to"),
    ] {
        let listen = dir.json("check --home node0 --json")["listen"].take();
        shell(&dir, &format!("LISTEN={listen}; cd node0; {script}"));
        for command in ["check", "run"] {
            dir.fails(&format!("{command} --home node0"), cause);
        }
        shell(&dir, "rm -r node0; cp -a sound/* .");
    }
}

#[test]
fn check_passes_with_a_warning_what_run_mends() {
    let dir = used(Signal::TERM);
    fs::write(dir.path("node0/data/shard-0/kv/state/0-0.run"), "junk").unwrap();
    let warnings = dir.json("check --home node0 --json")["warnings"].to_string();
    assert!(warnings.contains("rota run rebuilds it"), "{warnings}");
    dir.run();
}

#[test]
fn beside_a_running_node_check_refuses_another_committee() {
    let (dir, _) = Dir::solo();
    let _node = dir.run();
    dir.edit("committee.toml", "\"1m\"", "\"400ms\"");
    dir.succeeds("check --home node0");
    dir.edit("committee.toml", "weight = 1", "weight = 2");
    dir.fails("check --home node0", "not the committee that the running node has");
}
