//! Validators whose data is gone, or is an old copy (S6).

use std::fs;
use std::process::Command;
use std::sync::Arc;
use std::thread;
use std::time::Duration;

use rota::kv::KvStore;
use rota::{DataDir, Height, Host, Incident, ValidatorIndex};
use rota_integration_tests::{Node, wait_until};

use crate::ROTA;

/// The misses and commands that a stopped node has stored.
#[tokio::main(flavor = "current_thread")]
async fn history(node: &Node) -> Vec<Incident> {
    let (config, shard) = (node.config(), node.shard());
    let host = Host::bind(config.listen, Arc::new(config.key)).unwrap();
    let (data, kv) = (DataDir::open(&shard.data), KvStore::open(&shard.data.join("kv")));
    let node = host.add_shard(shard.committee, data.unwrap(), kv.unwrap()).await.unwrap();
    let history = node.history(Height(0), 100).await.unwrap();
    host.shutdown().await.unwrap();
    history
}

#[test]
fn a_wiped_validator_rejoins_a_pruned_chain_from_a_snapshot() {
    let mut cluster = ROTA.cluster(4);
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(2));
    cluster.nodes.iter().for_each(|node| node.configure("retain = '1s'"));
    cluster.start_healthy();
    let live = cluster.clients(0..3);
    live[0].put("old", b"value");
    cluster.kill([3]);
    cluster[3].wipe();
    let suspended = cluster[0].wait_for_event("suspended", "node3")["height"].as_u64().unwrap();
    // More than a journal segment, so that files can go too.
    thread::scope(|scope| {
        for client in &live {
            scope.spawn(|| (0..24).for_each(|_| _ = client.order_megabyte()));
        }
    });
    for client in &live {
        let path = format!("blocks/{suspended}");
        wait_until("pruning", || client.insist("GET", &path, &[], &[]).status == 410);
    }

    cluster[3].start();
    for event in ["data_lost", "snapshot_restored", "signing_resumed"] {
        cluster[3].wait_for_event(event, "");
    }
    let returned = cluster[3].client();
    assert_eq!(returned.get("old").unwrap(), b"value");
    assert_eq!(returned.insist("GET", "blocks/1", &[], &[]).status, 410);
    wait_until("node3 to be resumed", || live[0].suspended().is_empty());

    // Now there is no quorum without it.
    cluster.kill([0]);
    returned.put("new", b"value");
    cluster.assert_agreement();

    let is_suspension = |it: &Incident| it.commands == [rota::Command::Suspend(ValidatorIndex(3))];
    assert_eq!(history(&cluster[0]).into_iter().find(is_suspension).unwrap().height.0, suspended);
}

#[test]
fn the_log_names_the_override_when_the_committee_cannot_move_and_it_works() {
    let mut cluster = ROTA.cluster(4);
    cluster.start(1..4);
    cluster[3].client().put("old", b"value");
    cluster.kill([3]);
    cluster[3].wipe();
    cluster[3].start();
    cluster[3].wait_for_event("waiting_to_sign", "rota run --sign-without-record");
    assert!(cluster[3].events("signing_resumed").is_empty());

    cluster[3].stop();
    cluster[3].flags.push("--sign-without-record");
    cluster[3].start();
    cluster[3].wait_for_event("signing_resumed", "");
    cluster[3].client().put("new", b"value");
    assert_eq!(cluster[3].client().get("old").unwrap(), b"value");
    // The override may make it sign twice, so only the chains are compared.
    let height = cluster[1].client().put("last", b"value");
    cluster[3].client().wait_for_height(height);
    assert_eq!(cluster[3].client().block(height), cluster[1].client().block(height));
}

#[test]
fn an_old_backup_signs_nothing_until_the_others_have_moved_on() {
    let mut cluster = ROTA.cluster(4);
    // Without node0, every certificate has node3's vote.
    cluster.start(1..4);
    let (client, [data, backup]) =
        (cluster[1].client(), ["data", "backup"].map(|name| cluster[3].home.join(name)));
    client.put("before", b"the backup");
    cluster[3].stop();
    assert!(Command::new("cp").arg("-r").args([&data, &backup]).status().unwrap().success());
    cluster[3].start();
    client.put("after", b"the backup");
    client.wait_for_blocks(8);
    cluster[3].stop();
    cluster[3].wipe();
    fs::rename(backup, data).unwrap();

    cluster[3].start();
    cluster[3].wait_for_event("unknown_signature", "");
    cluster[3].wait_for_event("waiting_to_sign", "cannot move without this validator");
    cluster[1].wait_for_event("stalled", "");
    assert!(cluster[3].events("signing_resumed").is_empty());

    cluster[0].start();
    cluster[3].wait_for_event("signing_resumed", "");
    assert_eq!(cluster[3].client().get("after").unwrap(), b"the backup");
    cluster.assert_agreement();
}
