//! Nodes that stop, and what they have when they are back.

use std::time::Duration;
use std::{fs, thread};

use rota_integration_tests::{Load, Setup, wait_until};

use crate::ROTA;

#[test]
fn every_acknowledged_write_survives_sigkill_of_the_whole_committee() {
    let mut cluster = ROTA.cluster(4);
    cluster.start(0..4);
    let load = Load::start(cluster.clients((0..4).chain(0..4)));
    for _ in 0..3 {
        load.wait_for_writes(8);
        cluster.kill(0..4);
        cluster.start(0..4);
    }
    let writes = load.finish();
    cluster.running().iter().for_each(|client| writes.assert_kept_by(client));
    cluster.assert_agreement();
}

#[test]
fn a_node_that_missed_many_megabytes_catches_up_under_load() {
    let mut cluster = ROTA.cluster(4);
    cluster.start(0..4);
    cluster[3].client().put("before", b"it left");
    cluster.kill([3]);
    let live = cluster.running();
    let load = Load::start(live.clone());
    wait_until("node3 to be suspended", || live[0].suspended() == [3]);
    // More than a journal segment, and than twice the window in which batches are fetched.
    thread::scope(|scope| {
        for client in &live {
            scope.spawn(|| (0..24).for_each(|_| _ = client.order_megabyte()));
        }
    });
    let large = vec![9; 900_000];
    live[0].put("large", &large);

    cluster[3].start();
    let returned = cluster[3].client();
    wait_until("node3 to be resumed", || {
        live[1].order_megabyte();
        live[0].suspended().is_empty()
    });
    assert!(returned.get("large") == Some(large));
    cluster[3].wait_for_event("catching_up", "");
    cluster[3].wait_for_event("caught_up", "");
    load.finish().assert_kept_by(&returned);

    // Now there is no quorum without it.
    cluster.kill([0]);
    returned.put("after", b"it came back");
    cluster.assert_agreement();
}

#[test]
fn a_second_process_on_the_same_directory_is_refused() {
    let mut cluster = ROTA.cluster(1);
    cluster[0].start();
    let client = cluster[0].client();
    client.put("owner", b"first");

    let mut second = cluster[0].twin();
    second.spawn();
    let cause = second.wait_for_failure();
    assert!(cause.contains("is in use") && cause.contains("node0/data"), "{cause}");
    assert_eq!(client.get("owner").unwrap(), b"first");

    cluster[0].stop();
    second.start();
    assert_eq!(second.client().get("owner").unwrap(), b"first");
}

#[test]
fn nobody_waits_for_a_validator_that_has_stopped_cleanly() {
    let mut cluster = ROTA.quiet_cluster(4);
    // So long that the test would end first.
    cluster.configure(|spec| {
        spec.timing.view_timeout = Duration::from_secs(600);
        spec.timing.max_view_timeout = spec.timing.view_timeout;
    });
    cluster.start_healthy();
    for stopped in 0..4 {
        let witness = (stopped + 1) % 4;
        let (client, load) = (cluster[witness].client(), Load::start(cluster.clients([witness])));
        load.wait_for_writes(3);
        cluster[stopped].stop();
        wait_until("the suspension", || client.suspended() == [stopped]);
        cluster[stopped].start();
        wait_until("the return", || client.suspended().is_empty());
        load.finish().assert_kept_by(&cluster[stopped].client());
    }
    cluster[0].wait_for_event("view_timed_out", "leader_stopped");
    cluster.assert_agreement();
}

#[test]
#[ignore = "needs the binary of release 0.1.0, named by ROTA_PREVIOUS"]
fn a_committee_of_the_first_release_is_upgraded_node_by_node_under_load_and_loses_nothing() {
    let previous = std::env::var("ROTA_PREVIOUS").expect("the path of that binary");
    let mut cluster = Setup(previous.leak()).cluster(4);
    cluster.start(0..4);
    let load = Load::start(cluster.clients(0..4));
    load.wait_for_writes(20);
    for index in 0..4 {
        // A kill leaves votes and blocks of the old format undecided.
        if index % 2 == 0 {
            cluster[index].kill()
        } else {
            cluster[index].stop()
        }
        cluster[index].binary = ROTA.0.into();
        let file = cluster[index].home.join("node.toml");
        let settings =
            fs::read_to_string(&file).unwrap().replace("[http]\n", "[http]\nopen = true\n");
        fs::write(file, settings).unwrap();
        cluster[index].start();
        if index < 3 {
            cluster[index].wait_for_event("peer_refused", "it speaks wire version 1");
            cluster[3].wait_for_event("peer_refused", "upgrade this node");
        }
        // Two of each version make no quorum.
        if index != 1 {
            cluster[if index == 0 { 3 } else { 0 }].client().put("upgraded", &[index as u8]);
        }
    }
    load.wait_for_writes(20);
    let writes = load.finish();
    for (node, client) in cluster.nodes.iter().zip(cluster.running()) {
        writes.assert_kept_by(&client);
        assert!(node.events_ever("equivocation").is_empty());
        assert!(node.events_ever("unknown_signature").is_empty());
    }
    cluster.assert_agreement();
    cluster[0].rota(&["inspect", "verify"]);
}
