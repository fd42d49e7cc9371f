//! Nodes that stop, and what they have when they are back.

use std::thread;

use rota_integration_tests::{Load, wait_until};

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
