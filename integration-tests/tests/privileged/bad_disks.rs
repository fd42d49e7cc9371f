//! A disk that is full, and one that fails.

use std::fs::{self, File};
use std::io::{self, ErrorKind, Read};
use std::time::Duration;

use nix::sys::statvfs::statvfs;
use rota::{DiskStore, Record, Store};
use rota_integration_tests::{Cluster, Load, wait_until};

use crate::ROTA;
use crate::disk::Disk;
use crate::system::isolate;

/// A committee of one, so that no peer can give back what the node lost.
fn start() -> (Cluster, Disk, Load) {
    let isolated = isolate();
    let mut cluster = ROTA.cluster(1);
    let disk = Disk::under(&isolated, &cluster[0], 64);
    cluster[0].start();
    let load = Load::start(cluster.clients([0; 4]));
    load.wait_for_writes(20);
    (cluster, disk, load)
}

/// Adds to the file `ballast` until this much of the disk is free.
fn leave_free(disk: &Disk, percent: u64) {
    let (space, ballast) = (statvfs(&disk.root()).unwrap(), disk.root().join("ballast"));
    let spare = space.blocks_available() - space.blocks() * percent / 100;
    let mut file = File::options().append(true).create(true).open(ballast).unwrap();
    io::copy(&mut io::repeat(1).take(spare * space.fragment_size()), &mut file).unwrap();
}

#[test]
#[ignore = "needs root"]
fn a_node_whose_disk_has_filled_up_starts_with_retain_and_prunes() {
    let isolated = isolate();
    let mut cluster = ROTA.cluster(1);
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(1));
    let disk = Disk::under(&isolated, &cluster[0], 256);
    cluster[0].start();
    let client = cluster[0].client();
    let value = |seed: u8| {
        let mut bytes = vec![0; 1_000_000];
        blake3::Hasher::new().update(&[seed]).finalize_xof().fill(&mut bytes);
        bytes
    };
    (0..140).for_each(|seed| _ = client.put("key", &value(seed)));
    // A start prunes only up to its last snapshot. One is whole once the next has begun.
    let snapshots = cluster[0].shard().data.join("consensus/snapshots");
    for _ in 0..2 {
        let height = client.status().height;
        client.put("other", &[0]);
        let is_later = |entry: fs::DirEntry| {
            entry.file_name().to_string_lossy().parse().is_ok_and(|at: u64| at > height)
        };
        wait_until("a snapshot", || {
            fs::read_dir(&snapshots).into_iter().flatten().flatten().any(is_later)
        });
    }
    leave_free(&disk, 10);
    cluster[0].wait_for_event("disk_low", "");
    let load = Load::start(cluster.clients([0]));
    load.wait_for_writes(1);
    let mut rest = File::create(disk.root().join("rest")).unwrap();
    wait_until("a disk with no room at all", || {
        io::copy(&mut io::repeat(1), &mut rest).unwrap_err();
        client.send("DELETE", "kv/none", &[], &[]).is_err()
    });
    assert!(cluster[0].wait_for_failure().contains("No space left on device"));
    io::copy(&mut io::repeat(1), &mut rest).unwrap_err();

    cluster[0].configure("retain = '1s'");
    cluster[0].start();
    // It may have pruned before it first looks at the disk, and then logs no change.
    wait_until("room on the disk", || {
        let space = statvfs(&disk.root()).unwrap();
        space.blocks_available() > space.blocks() / 5
    });
    load.wait_for_writes(1);
    assert_eq!(client.get("key"), Some(value(139)));
}

#[test]
#[ignore = "needs root"]
fn pruning_makes_no_copies_that_would_fill_the_disk() {
    let (isolated, cluster) = (isolate(), ROTA.cluster(1));
    let disk = Disk::under(&isolated, &cluster[0], 96);
    let dir = disk.root().join("store");
    let store = DiskStore::create(&dir).unwrap().with_segment_bytes(48 << 20);
    let put = |key: u8| {
        store.append(&[Record { key: vec![key], value: vec![1; 1 << 20].into() }]).unwrap();
        store.sync().unwrap();
    };
    (0..49).for_each(put);
    leave_free(&disk, 8);
    let first = dir.join("0000000001.journal");
    store.prune(&|key| key[0] < 38).unwrap();
    put(49);
    assert!(first.exists());
    store.prune(&|key| key[0] < 47).unwrap();
    assert!(!first.exists() && store.get(&[47]).unwrap().is_some());
}

#[test]
#[ignore = "needs root"]
fn a_full_disk_stops_the_node_which_starts_cleanly_once_there_is_room() {
    let (mut cluster, disk, load) = start();
    let ballast = disk.root().join("ballast");
    let filled = io::copy(&mut io::repeat(1).take(64 << 20), &mut File::create(&ballast).unwrap());
    assert_eq!(filled.unwrap_err().kind(), ErrorKind::StorageFull);

    let cause = cluster[0].wait_for_failure();
    assert!(cause.contains("No space left on device") && cause.contains("node0/data"), "{cause}");

    fs::remove_file(ballast).unwrap();
    cluster[0].start();
    load.wait_for_writes(5);
    load.finish().assert_kept_by(&cluster[0].client());
}

#[test]
#[ignore = "needs root"]
fn a_node_warns_and_then_refuses_new_data_before_its_disk_is_full() {
    let isolated = isolate();
    let mut cluster = ROTA.cluster(1);
    let disk = Disk::under(&isolated, &cluster[0], 64);
    cluster[0].start();
    let (client, ballast) = (cluster[0].client(), disk.root().join("ballast"));
    client.put("old", b"value");
    leave_free(&disk, 23);
    cluster[0].wait_for_event("disk_low", "");
    client.put("low", b"value");

    leave_free(&disk, 4);
    cluster[0].wait_for_event("disk_full", "");
    for (method, path) in [("PUT", "kv/new"), ("POST", "transactions")] {
        assert_eq!(client.insist(method, path, &[], b"value").status, 507);
    }
    assert_eq!(client.get("old").unwrap(), b"value");
    assert_eq!(client.insist("DELETE", "kv/old", &[], &[]).status, 200);

    fs::remove_file(ballast).unwrap();
    wait_until("room", || client.insist("PUT", "kv/new", &[], b"value").status == 200);
    cluster[0].wait_for_event("disk_ample", "");
}

#[test]
#[ignore = "needs root"]
fn a_failing_device_stops_the_node_which_starts_cleanly_on_the_mended_disk() {
    let (mut cluster, disk, load) = start();
    disk.fail();
    let cause = cluster[0].wait_for_failure();
    // A direct write reaches the device before its sync does.
    let is_named = ["cannot write", "cannot sync"].iter().any(|step| cause.contains(step));
    assert!(is_named && cause.contains(".journal"), "{cause}");

    disk.mend();
    cluster[0].start();
    load.wait_for_writes(5);
    load.finish().assert_kept_by(&cluster[0].client());
}
