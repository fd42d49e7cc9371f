//! Bytes of a node's key-value store that change on its disk.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::PathBuf;
use std::time::Duration;

use rota_integration_tests::{Client, Node, wait_for, wait_until};

use crate::ROTA;

const VALUE: &[u8] = b"balance=1000";

fn state_file(node: &Node) -> PathBuf {
    node.shard().data.join("kv/state.redb")
}

/// Changes the last byte of each copy of `text` in the node's store.
fn spoil(node: &Node, text: &[u8]) {
    let bytes = fs::read(state_file(node)).unwrap();
    let file = File::options().write(true).open(state_file(node)).unwrap();
    let copies = bytes.windows(text.len()).enumerate().filter(|(_, bytes)| *bytes == text);
    let changed = copies.map(|(at, _)| file.write_at(b"9", (at + text.len() - 1) as u64).unwrap());
    assert!(changed.count() > 0);
}

/// Reads until the node answers with a value. It may only be unavailable before that.
fn read(client: &Client) -> Vec<u8> {
    wait_for("the value", || {
        let answer = client.insist("GET", "kv/account", &[], &[]);
        assert!(matches!(answer.status, 200 | 503), "{answer:?}");
        (answer.status == 200).then_some(answer.body)
    })
}

fn wait_for_repair(node: &Node) {
    node.wait_for_event("state_damaged", "state.redb");
    node.wait_for_event("state_rebuilt", "");
    wait_until("health", || node.client().status().healthy);
    assert!(!state_file(node).with_extension("damaged").exists());
}

#[test]
fn a_changed_key_or_value_is_never_served_and_is_mended_from_a_pruned_chain() {
    let mut cluster = ROTA.cluster(4);
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(2));
    cluster.nodes.iter().for_each(|node| node.configure("retain = '1s'"));
    let follower = cluster.add_follower();
    cluster.start(0..=follower);
    let height = cluster[0].client().put("account", VALUE);
    wait_until("pruning", || cluster[3].client().status().oldest > height);

    for (node, text) in [(3, VALUE), (follower, &b"account"[..])] {
        cluster[node].client().wait_for_height(height);
        cluster[node].stop();
        cluster[node].rota(&["inspect", "verify"]);
        spoil(&cluster[node], text);
        let refusal = cluster[node].rota_fails(&["inspect", "verify"]);
        assert!(refusal.contains("the key-value store is damaged"), "{refusal}");

        cluster[node].start();
        assert_eq!(read(&cluster[node].client()), VALUE);
        wait_for_repair(&cluster[node]);
    }
    cluster[3].wait_for_event("snapshot_restored", "");
    // Now there is no quorum without it.
    cluster.kill([0]);
    cluster[3].client().put("after", b"the repair");
    cluster.assert_agreement();
}

#[test]
fn a_running_node_finds_damage_that_nobody_reads() {
    let mut cluster = ROTA.cluster(1);
    cluster[0].start();
    cluster[0].client().put("account", VALUE);
    cluster[0].stop();
    cluster[0].start();
    // From here on the value is in the node's cache.
    assert_eq!(read(&cluster[0].client()), VALUE);
    spoil(&cluster[0], VALUE);
    wait_for_repair(&cluster[0]);
    assert_eq!(read(&cluster[0].client()), VALUE);
    cluster[0].stop();
    cluster[0].rota(&["inspect", "verify"]);
}
