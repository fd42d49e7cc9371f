//! Data directories that releases wrote, and that every later one must run. See `fixtures/README.md`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rota::config::read_committee;
use rota::http::json;
use rota::{Fact, Proof, Weight};
use rota_integration_tests::{Cluster, wait_until};

use crate::ROTA;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

fn tar(mode: &str, archive: &Path, home: &Path, names: &[&str]) {
    let mut tar = Command::new("tar");
    assert!(tar.arg(mode).arg(archive).arg("-C").arg(home).args(names).status().unwrap().success());
}

/// The archives whose names start with `prefix`.
fn archives(prefix: &str) -> Vec<PathBuf> {
    let files = fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap());
    let named = files.filter(|file| file.file_name().to_str().unwrap().starts_with(prefix));
    let archives: Vec<_> = named.map(|file| file.path()).collect();
    assert!(!archives.is_empty());
    archives
}

/// The ports in an archive may be anyone's by now.
fn give_addresses(cluster: &Cluster, node: usize) {
    let addresses = (0..4).map(|i| format!("node{i} = '{}'\n", cluster.validator(i).address));
    cluster[node].configure(&format!("[addresses]\n{}", addresses.collect::<String>()));
}

/// A cluster whose first `nodes` have the archive's keys, committee file and data.
fn unpack(archive: &Path, nodes: usize) -> Cluster {
    let cluster = ROTA.cluster(4);
    for node in 0..nodes {
        give_addresses(&cluster, node);
        cluster[node].wipe();
    }
    tar("-xzf", archive, cluster[0].home.parent().unwrap(), &[]);
    cluster
}

#[test]
fn every_stored_data_directory_runs() {
    for archive in &archives("data-") {
        // Without its key-value store, a node has to read the snapshot and the blocks after it.
        for keeps_kv in [true, false] {
            let mut cluster = unpack(archive, 1);
            if !keeps_kv {
                fs::remove_dir_all(cluster[0].shard().data.join("kv")).unwrap();
            }
            cluster[0].rota(&["inspect", "verify"]);
            cluster[0].start();
            let client = cluster[0].client();
            assert_eq!((client.status().epoch, client.suspended()), (1, vec![1]), "{archive:?}");
            let values = ["first", "second", "last", "deleted"].map(|key| client.get(key));
            assert_eq!(values, [Some(vec![0]), Some(vec![1]), Some(vec![2]), None]);
            let blocks = client.blocks_above(client.status().oldest).into_iter();
            let commands: Vec<_> = blocks.flat_map(|block| block.commands).collect();
            assert!(commands.contains(&json::Command::Suspend { validator: "node3".into() }));
            assert!(commands.contains(&json::Command::EndEpoch));
            assert_eq!(client.insist("GET", "blocks/1", &[], &[]).status, 410);
            client.put("new", b"value");
            assert!(cluster[0].events("waiting_to_sign").is_empty());
            assert_eq!(cluster[0].events("snapshot_restored").is_empty(), keeps_kv);
            cluster[0].stop();
        }
    }
}

#[test]
fn every_stored_committee_keeps_its_blocks_and_proofs_and_takes_a_new_node() {
    for archive in &archives("committee-") {
        let mut cluster = unpack(archive, 4);
        let dir = cluster[0].home.parent().unwrap().to_owned();
        let read = |name| fs::read(dir.join(name)).unwrap();
        let blocks: Vec<(u64, String)> = serde_json::from_slice(&read("blocks.json")).unwrap();
        let (oldest, last) = (blocks[0].0, blocks[blocks.len() - 1].0);
        let first_committee = read_committee(dir.join("committee.toml")).unwrap();
        let prove = |bytes: &[u8]| Proof::from_bytes(bytes).unwrap().verify(&first_committee);
        for name in ["commit.proof", "result.proof"] {
            assert_eq!(prove(&read(name)).unwrap().committee.epoch().0, 1);
        }
        cluster.nodes.iter().for_each(|node| _ = node.rota(&["inspect", "verify"]));

        // Two of three make no quorum, so the new node has only what the release wrote to go by.
        let new = cluster.add_follower();
        give_addresses(&cluster, new);
        cluster.start([0, 1, new]);
        let (old, joined) = (cluster[0].client(), cluster[new].client());
        joined.wait_for_height(last - 3);
        // A pruned chain may offer a later snapshot than the one that it is pruned up to.
        let first = joined.status().oldest;
        assert_eq!((old.status().oldest, first == 1), (oldest, oldest == 1), "{archive:?}");
        assert!((oldest..last).contains(&first), "{archive:?}: {first}");

        cluster.start([2]);
        old.wait_for_height(last + 3);
        joined.wait_for_height(last + 3);
        for (client, first) in [(&old, oldest), (&joined, first)] {
            for (height, id) in blocks.iter().filter(|(height, _)| *height >= first) {
                assert_eq!(client.block(*height).id, *id);
                let proof = client.insist("GET", &format!("proofs/{height}"), &[], &[]).body;
                let fact = prove(&proof).unwrap().fact;
                assert!(matches!(fact, Fact::Committed(one) if one.block().id.to_string() == *id));
            }
            for key in ["first", "second", "last"] {
                assert_eq!(client.get(key).unwrap(), key.as_bytes());
            }
        }
        cluster.assert_agreement();
        assert!(cluster.nodes.iter().all(|node| node.events("waiting_to_sign").is_empty()));

        // Pruning goes on from a snapshot that is endorsed.
        cluster[new].stop();
        cluster[new].rota(&["inspect", "verify"]);
        cluster[new].configure("retain = '1s'");
        cluster[new].start();
        let joined = cluster[new].client();
        wait_until("the old blocks to be pruned", || joined.status().oldest > last);
    }
}

#[test]
#[ignore = "writes a new fixture"]
fn write_the_fixture_of_this_release() {
    let archive = fixtures().join(concat!("data-", env!("CARGO_PKG_VERSION"), ".tar.gz"));
    assert!(!archive.exists(), "{archive:?} exists, and a released one must never change");
    let mut cluster = ROTA.cluster(4);
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(2));
    let file = cluster[0].home.join("node.toml");
    let keeping_all = fs::read(&file).unwrap();
    cluster[0].configure("retain = '1s'");
    cluster[0].log_routine();
    cluster.start_healthy();
    let client = cluster[0].client();
    client.put("first", &[0]);
    client.put("deleted", &[0]);
    // A little over a journal segment, so that one is sealed and dropped.
    (0..68).for_each(|_| _ = client.order_megabyte());
    let segment = cluster[0].shard().data.join("consensus/0000000001.journal");
    wait_until("the first segment to go", || !segment.exists());
    cluster[0].stop();
    fs::write(file, keeping_all).unwrap();
    cluster.start([0]);
    let client = cluster[0].client();
    client.wait_for_blocks(8);
    wait_until("node0 to lead", || client.suspended().is_empty());
    cluster.kill([3]);
    wait_until("node3 to be suspended", || client.suspended() == [3]);
    // So that node0 can go on alone, beside a validator that is still suspended.
    cluster.change_committee(&[0, 1, 2], |spec| {
        spec.validators.drain(1..3);
        spec.validators[0].weight = Weight(10);
    });
    client.insist("DELETE", "kv/deleted", &[], &[]).json::<json::Committed>();
    let height = client.put("second", &[1]);
    wait_until("a snapshot in the new epoch", || {
        cluster[0]
            .events("snapshot_taken")
            .iter()
            .any(|line| line["height"].as_u64() > Some(height))
    });
    client.put("last", &[2]);
    cluster[0].stop();
    let names = ["--owner=0", "--group=0", "committee.toml", "node0/node.key", "node0/data"];
    tar("-czf", &archive, cluster[0].home.parent().unwrap(), &names);
}
