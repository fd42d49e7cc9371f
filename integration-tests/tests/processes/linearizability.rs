//! The key-value store as concurrent clients see it while its nodes fail.

use rota_integration_tests::{Contenders, wait_until};

use crate::ROTA;

#[test]
fn the_store_is_linearizable_while_nodes_are_killed_frozen_and_restarted() {
    const CALLS: usize = 100;
    let mut cluster = ROTA.cluster(4);
    cluster.start(0..4);
    let clients = Contenders::start(&cluster.running());
    clients.wait_for_calls(CALLS);

    for (first, second) in [(0, 1), (3, 0), (2, 3)] {
        // It wakes with a stale state, and with requests that their clients have given up on.
        cluster[first].freeze();
        clients.wait_for_calls(CALLS);
        cluster[first].thaw();
        clients.wait_for_calls(CALLS);

        cluster.kill([second]);
        clients.wait_for_calls(CALLS);
        // There is no quorum until the one that is behind has caught up.
        cluster[first].freeze();
        cluster.start([second]);
        clients.wait_for_calls(CALLS);
        cluster[first].thaw();
    }
    cluster.kill(0..4);
    cluster.start(0..4);
    clients.wait_for_calls(CALLS);
    cluster[1].stop();
    cluster[1].start();
    clients.wait_for_calls(CALLS);

    clients.assert_linearizable();
    let witness = cluster[0].client();
    wait_until("all to be resumed", || witness.suspended().is_empty());
    cluster.assert_agreement();
}
