//! `check` and `inspect` on the data of a node, and `check` on its addresses.

use std::fs;
use std::process::Command;
use std::thread;
use std::time::Duration;

use rustix::process::{Pid, Signal, kill_process};
use serde_json::json;

use crate::support::{Dir, contents, free_port, http, wait_for};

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
fn beside_a_running_node_check_refuses_what_a_restart_would() {
    let (dir, port) = Dir::solo();
    let _node = dir.run();
    dir.succeeds("init --home fresh");
    dir.edit("committee.toml", "\"1m\"", "\"400ms\"");
    shell(&dir, "mkdir sound; cp -a node0/node.* committee.toml sound");
    let other_network = "sed -i s/testnet/other/ ../committee.toml";
    for script in [
        "sed -i 's/weight = 1/weight = 2/' ../committee.toml".into(),
        format!("cp ../fresh/node.key .; sed -i \"1i listen = '127.0.0.1:{port}'\" node.toml"),
        format!("{other_network}; sed -i 's/epoch = 0/epoch = 1/' ../committee.toml"),
        format!("{other_network}; sed -i s/:{port}/:{}/ node.toml", free_port()),
    ] {
        assert_eq!(dir.json("check --home node0 --json")["warnings"], json!([]));
        shell(&dir, &format!("cd node0; {script}"));
        dir.fails("check --home node0", "the chain belongs to");
        shell(&dir, "cp -a sound/node.* node0; cp sound/committee.toml .");
    }
}

#[test]
fn check_passes_a_node_that_is_writing_and_pruning() {
    let (dir, port) = Dir::solo();
    dir.edit("committee.toml", "\"1h\"", "\"200ms\"");
    shell(&dir, "sed -i '1i retain = \"1s\"' node0/node.toml");
    let (_node, value) = (dir.run(), "x".repeat(20_000));
    let is_pruned = || !dir.path("node0/data/shard-0/consensus/0000000001.journal").exists();
    thread::scope(|scope| {
        let checks = scope.spawn(|| {
            wait_for(|| {
                let is_last = is_pruned();
                assert_eq!(dir.json("check --home node0 --json")["warnings"], json!([]));
                // A reader puts off pruning, so the node needs some time without one.
                thread::sleep(Duration::from_millis(100));
                is_last.then_some(())
            })
        });
        while !checks.is_finished() {
            assert_eq!(http(port, "PUT", "/v1/kv/a", "", &value).0, 200);
        }
    });
}

#[test]
fn a_link_to_a_disk_that_is_not_mounted_is_refused() {
    for path in ["data", "data/shard-0", "data/shard-0/consensus", "data/shard-0/kv"] {
        let (dir, _) = Dir::solo();
        shell(&dir, &format!("cd node0; rm -rf {path}; ln -s $PWD/../volume/rota {path}"));
        dir.fails("check --home node0", &format!("node0/{path} is a link to"));
        dir.fails("run --home node0", "node0/data");
        shell(&dir, "mkdir -p volume/rota");
        dir.succeeds("check --home node0");
    }
}

#[test]
fn an_address_that_this_machine_lacks_is_refused_and_a_running_nodes_own_is_not() {
    let (dir, _) = Dir::solo();
    let _node = dir.run();
    assert_eq!(dir.json("check --home node0 --json")["warnings"], json!([]));
    shell(&dir, "sed -i \"1i listen = '192.0.2.1:7000'\" node0/node.toml");
    dir.fails("check --home node0", "cannot listen at 192.0.2.1:7000 on this machine");
}

#[test]
fn a_shard_is_checked_under_the_key_that_another_has_rotated_to() {
    let (dir, port) = (Dir::new(), free_port());
    dir.succeeds(&format!("testnet --validators 1 --shards 2 --dir . --base-port {port}"));
    let mut node = dir.spawn(&mut dir.command("run --home node0"));
    wait_for(|| node.stderr().contains("event=listening").then_some(()));
    assert_eq!(http(port, "PUT", "/v1/kv/a?shard=1", "", "1").0, 200);
    node.stop(Signal::TERM);

    let both = dir.read("node0/node.toml");
    dir.edit("node0/node.toml", ", \"../committee-1.toml\"", "");
    let mut node = dir.run();
    dir.fails(
        "committee rotate --home node0",
        "shard-1 is of a shard that node.toml does not list",
    );
    assert!(!dir.path("node0/next.key").exists());
    fs::rename(dir.path("node0/data/shard-1"), dir.path("aside")).unwrap();
    fs::write(dir.path("rotated.toml"), dir.succeeds("committee rotate --home node0")).unwrap();
    fs::rename(dir.path("aside"), dir.path("node0/data/shard-1")).unwrap();
    kill_process(Pid::from_child(&node.child), Signal::HUP).unwrap();
    dir.succeeds("committee approve rotated.toml --home node0");
    wait_for(|| (node.stderr().matches(r#""event":"listening""#).count() == 2).then_some(()));
    node.stop(Signal::TERM);

    fs::write(dir.path("node0/node.toml"), both).unwrap();
    for command in ["check", "check --shard 1", "run"] {
        dir.fails(&format!("{command} --home node0"), "shard 1: the chain belongs to the key");
    }
}
