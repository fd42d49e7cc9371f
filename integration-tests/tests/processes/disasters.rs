//! Half of a committee is gone for good, and a new one begins from a backup.

use std::fs;
use std::path::Path;
use std::process::Command;
use std::time::Duration;

use rota_integration_tests::{Client, Cluster, Node, wait_for, wait_until};
use serde_json::Value;
use tempfile::TempDir;

use crate::ROTA;

fn back_up(node: &Node, file: &Path) -> Value {
    serde_json::from_str(&node.rota(&["backup", "--json", file.to_str().unwrap()])).unwrap()
}

fn restore(node: &Node, file: &Path) {
    node.rota(&["restore", file.to_str().unwrap()]);
}

fn renamed(size: usize) -> Cluster {
    let cluster = ROTA.cluster(size);
    cluster.configure(|spec| spec.network = "second".into());
    cluster
}

fn value(key: usize) -> Vec<u8> {
    vec![key as u8; key * 700]
}

fn fill(client: &Client) {
    (0..8).for_each(|key| _ = client.put(&format!("key{key}"), &value(key)));
}

#[track_caller]
fn assert_filled(client: &Client) {
    (0..8).for_each(|key| assert_eq!(client.get(&format!("key{key}")), Some(value(key))));
}

#[test]
fn the_survivors_state_begins_a_new_chain_that_mends_and_grows_like_any_other() {
    let (dir, mut old) = (TempDir::new().unwrap(), ROTA.cluster(4));
    let (file, other) = (dir.path().join("running"), dir.path().join("crashed"));
    old.start(0..4);
    fill(&old[0].client());
    let height = old[0].client().put("last", b"write");
    old[1].client().wait_for_height(height);
    old.kill(1..4);
    let (running, crashed) = (back_up(&old[0], &file), back_up(&old[1], &other));
    assert!(running["height"].as_u64() >= Some(height), "{running}");
    assert_eq!(running["id"], crashed["id"]);
    drop(old);

    let mut new = renamed(4);
    let follower = new.add_follower();
    for (node, file) in new.nodes.iter().zip([&file, &other].into_iter().cycle()) {
        restore(node, file);
        node.rota(&["check"]);
    }
    new.start(0..4);
    assert_filled(&new[3].client());
    let height = new[0].client().put("last", b"of the new chain");

    // Each of these replays the new chain from its first block.
    new[3].stop();
    new[3].wipe();
    new[2].client().wait_for_height(height);
    new[2].stop();
    fs::write(new[2].shard().data.join("kv/format"), "?").unwrap();
    new.start([2, 3, follower]);
    new[2].wait_for_event("state_rebuilt", "");
    for client in new.clients([2, 3, follower]) {
        assert_filled(&client);
        assert_eq!(client.get("last").unwrap(), b"of the new chain");
    }

    let (committee, proof) = (dir.path().join("committee.toml"), dir.path().join("proof"));
    fs::write(&committee, new[0].rota(&["committee", "export"])).unwrap();
    let path = format!("proofs/{height}/result");
    let ask = || Some(new[0].client().insist("GET", &path, &[], &[])).filter(|it| it.status == 200);
    fs::write(&proof, wait_for("a certified result", ask).body).unwrap();
    for (committee, holds) in [(committee, true), (new[0].shard().committee_file, false)] {
        let mut verify = Command::new(ROTA.0);
        let output =
            verify.args(["proof", "verify"]).arg(&proof).arg("--committee").arg(committee).output();
        assert_eq!(output.as_ref().unwrap().status.success(), holds, "{output:?}");
    }
    new.change_committee(&[0, 1, 2], |spec| spec.limits.max_execution_lag += 1);
    new[1].client().put("in", b"the next epoch");
}

#[test]
fn members_with_another_backup_or_none_are_refused_and_both_sides_say_why() {
    let (dir, mut old) = (TempDir::new().unwrap(), ROTA.cluster(1));
    old[0].start();
    let [(first, earlier), (second, later)] = ["first", "second"].map(|name| {
        old[0].client().put("key", name.as_bytes());
        let file = dir.path().join(name);
        (back_up(&old[0], &file)["id"].as_str().unwrap().to_owned(), file)
    });
    drop(old);

    let mut new = renamed(4);
    [(0, &later), (1, &later), (2, &earlier)]
        .into_iter()
        .for_each(|(node, file)| restore(&new[node], file));
    new.start(0..4);
    let reasons = [
        (0, format!("{first}\\\" there")),
        (2, format!("{second}\\\" there")),
        (3, "from backup".into()),
    ];
    for (node, reason) in reasons {
        new[node].wait_for_event("peer_refused", &reason);
    }
    new[0].wait_for_event("peer_refused", "second\\\" there");
    assert!(new.running().iter().all(|client| client.status().height == 0));

    new[3].stop();
    restore(&new[3], &later);
    new[3].start();
    assert_eq!(new[3].client().get("key").unwrap(), b"second");
}

#[test]
fn a_stopped_node_that_has_pruned_its_chain_and_lost_its_store_gives_the_same_backup() {
    let (dir, mut cluster) = (TempDir::new().unwrap(), ROTA.cluster(1));
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(1));
    cluster[0].configure("retain = '1s'");
    cluster[0].start();
    let client = cluster[0].client();
    fill(&client);
    wait_until("pruning", || client.put("busy", b"") > 0 && client.status().oldest > 2);
    client.put("last", b"write");
    let running = back_up(&cluster[0], &dir.path().join("running"));
    cluster[0].kill();
    fs::remove_dir_all(cluster[0].shard().data.join("kv")).unwrap();
    assert_eq!(back_up(&cluster[0], &dir.path().join("stopped"))["id"], running["id"]);
}
