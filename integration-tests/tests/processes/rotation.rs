//! Validators that change their keys.

use std::fs;

use nix::sys::signal::Signal;
use rota_integration_tests::{Cluster, Load, Node, wait_until};

use crate::ROTA;

/// Writes the committee file that rotates the key of `node`, and gives its path.
fn propose(node: &Node) -> String {
    let file = node.home.join("next.toml");
    fs::write(&file, node.rota(&["committee", "rotate"])).unwrap();
    file.to_str().unwrap().into()
}

fn approve(cluster: &Cluster, approvers: &[usize], file: &str) {
    approvers.iter().for_each(|index| _ = cluster[*index].rota(&["committee", "approve", file]));
}

/// Gives a stopped `node` a committee file of its own.
fn set_committee(node: &Node, text: &str) {
    fs::write(node.home.join("committee.toml"), text).unwrap();
    let file = node.home.join("node.toml");
    fs::write(&file, fs::read_to_string(&file).unwrap().replace("../committee", "committee"))
        .unwrap();
}

#[track_caller]
fn assert_kept_its_data(node: &Node) {
    for event in ["data_lost", "waiting_to_sign", "snapshot_restored", "state_rebuilt"] {
        assert!(node.events_ever(event).is_empty(), "{event}");
    }
}

#[test]
fn a_validator_that_every_quorum_needs_changes_its_key_under_load_without_being_restarted() {
    let mut cluster = ROTA.cluster(2);
    cluster.start_healthy();
    let load = Load::start(cluster.clients([0]));
    load.wait_for_writes(3);
    let file = propose(&cluster[1]);
    assert!(cluster[0].rota(&["committee", "diff", &file]).contains("~ node1: key"));
    approve(&cluster, &[0, 1], &file);
    // The node has not read its next key, so the chain would halt.
    cluster[0].wait_for_event("change_waiting", "node1");
    cluster[1].signal(Signal::SIGHUP);
    let key = cluster[1].config().next_key.unwrap().public_key.to_string();
    cluster[1].wait_for_event("key_rotated", &key);
    wait_until("its ports", || cluster[1].events("listening").len() == 2);
    load.wait_for_writes(3);
    load.finish().assert_kept_by(&cluster[1].client());

    // With both keys in its home, every command takes the one that counts.
    assert!(cluster[1].rota_fails(&["committee", "rotate"]).contains("finish that rotation"));
    cluster[1].kill();
    cluster[1].rota(&["check"]);
    cluster[1].start();
    cluster.change_committee(&[0, 1], |spec| spec.suspension.suspend_after = 3);

    let (home, exported) = (cluster[1].home.clone(), cluster[1].rota(&["committee", "export"]));
    cluster[1].stop();
    fs::rename(home.join("next.key"), home.join("new.key")).unwrap();
    assert!(cluster[1].rota_fails(&["check"]).contains(&format!("belongs to the key {key}")));
    fs::rename(home.join("new.key"), home.join("node.key")).unwrap();
    set_committee(&cluster[1], &exported);
    cluster[1].start();
    cluster[1].client().put("after", b"all");
    assert!(cluster[1].events("config_warning").is_empty());
    assert_kept_its_data(&cluster[1]);
    cluster.assert_agreement();
}

#[test]
fn a_validator_that_is_down_for_its_rotation_keeps_its_data_and_its_suspension() {
    let mut cluster = ROTA.cluster(4);
    cluster.start_healthy();
    let (file, client) = (propose(&cluster[3]), cluster[0].client());
    client.put("before", b"it");
    cluster[3].kill();
    wait_until("its suspension", || client.suspended() == [3]);
    approve(&cluster, &[0, 1, 2], &file);
    wait_until("the next epoch", || client.status().epoch == 1);
    client.wait_for_blocks(5);
    assert_eq!(client.suspended(), [3]);
    // A newcomer would have been given turns, and suspended anew.
    let misses = cluster[0].events("proposal_missed");
    let epochs = misses.iter().filter(|line| line.to_string().contains("node3"));
    assert_eq!(epochs.map(|line| line["epoch"].as_u64()).max(), Some(Some(0)));

    set_committee(&cluster[3], &cluster[0].rota(&["committee", "export"]));
    cluster[3].start();
    assert!(cluster[3].wait_for_event("started", "")["height"].as_u64().unwrap() > 0);
    wait_until("its return", || client.suspended().is_empty());
    cluster[0].kill();
    cluster[3].client().put("after", b"it");
    assert_kept_its_data(&cluster[3]);
    cluster.assert_agreement();
}
