//! Peers that are admitted and removed by SIGHUP.

use std::fs;

use nix::sys::signal::Signal;
use rota_integration_tests::{Node, wait_until};

use crate::ROTA;

/// Gives it this `node.toml`, and waits for the `event` that SIGHUP then makes it log.
fn reload(node: &Node, text: &str, event: &str) -> String {
    let before = node.events(event).len();
    fs::write(node.home.join("node.toml"), text).unwrap();
    node.signal(Signal::SIGHUP);
    wait_until(event, || node.events(event).len() > before);
    node.events(event)[before].to_string()
}

#[test]
fn a_candidate_is_admitted_cut_off_and_named_with_no_restart() {
    let mut cluster = ROTA.cluster(1);
    let file = cluster[0].home.join("node.toml");
    let without = fs::read_to_string(&file).unwrap();
    cluster.start([0]);
    let validator = cluster[0].client();
    validator.put("key", b"first");

    let candidate = cluster.add_follower();
    let with = fs::read_to_string(&file).unwrap();
    cluster[candidate].start();
    cluster[candidate].wait_for_event("peer_refused", "");
    let follower = cluster[candidate].client();
    assert_eq!(follower.status().height, 0);
    assert!(reload(&cluster[0], &with, "reloaded").contains("\"peers\":1"));
    assert_eq!(follower.get("key").unwrap(), b"first");

    // Each of these also lacks the peer.
    let refusal = reload(&cluster[0], &format!("retain = 7\n{without}"), "reload_refused");
    assert!(refusal.contains("node.toml:1: retain"), "{refusal}");
    let table = "[[peer]]\nname = \"x\"\nkey = \"KEY\"\n";
    let table = table.replace("KEY", &cluster.validator(candidate).key.to_string());
    let crowd = format!("{without}{}", table.repeat(rota::MAX_PEERS + 1));
    assert!(reload(&cluster[0], &crowd, "reload_refused").contains("at most 1024 peers, not 1025"));
    follower.put("key", b"second");

    reload(&cluster[0], &format!("retain = \"7d\"\n{without}"), "reloaded");
    cluster[0].wait_for_event("config_warning", "only a restart changes retain");
    let height = validator.put("key", b"third");
    wait_until("the link to close", || !follower.status().validators[0].connected);
    validator.wait_for_blocks(5);
    assert!(follower.status().height < height);

    reload(&cluster[0], &with, "reloaded");
    assert_eq!(follower.get("key").unwrap(), b"third");
    cluster.change_committee(&[0], |spec| spec.validators.push(cluster.validator(candidate)));
    cluster.assert_agreement();
}
