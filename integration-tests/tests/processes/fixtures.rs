//! Data directories that releases wrote, and that every later one must run. See `fixtures/README.md`.

use std::fs;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use rota::Weight;
use rota::http::json;
use rota_integration_tests::{Cluster, wait_until};

use crate::ROTA;

fn fixtures() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures")
}

fn tar(mode: &str, archive: &Path, home: &Path, names: &[&str]) {
    let mut tar = Command::new("tar");
    assert!(tar.arg(mode).arg(archive).arg("-C").arg(home).args(names).status().unwrap().success());
}

/// A cluster whose node0 has the archive's key, committee file and data.
fn unpack(archive: &Path) -> Cluster {
    let cluster = ROTA.cluster(4);
    // The ports in the archive may be anyone's by now.
    let addresses = (0..4).map(|i| format!("node{i} = '{}'\n", cluster.validator(i).address));
    cluster[0].configure(&format!("[addresses]\n{}", addresses.collect::<String>()));
    cluster[0].wipe();
    let home = &cluster[0].home;
    tar("-xzf", archive, home.parent().unwrap(), &[]);
    cluster
}

#[test]
fn every_stored_data_directory_runs() {
    let files = fs::read_dir(fixtures()).unwrap().map(|entry| entry.unwrap().path());
    let archives: Vec<_> = files.filter(|file| file.extension().unwrap() == "gz").collect();
    assert!(!archives.is_empty());
    for archive in &archives {
        // Without its key-value store, a node has to read the snapshot and the blocks after it.
        for keeps_kv in [true, false] {
            let mut cluster = unpack(archive);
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
