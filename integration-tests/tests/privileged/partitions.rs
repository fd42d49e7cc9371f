//! Partitions and loss between network namespaces.

use rota_integration_tests::{Client, Cluster, Contenders, Load, wait_until};

use crate::ROTA;
use crate::network::Network;
use crate::system::isolate;

fn start() -> (Cluster, Network, Vec<Client>) {
    let isolated = isolate();
    let mut cluster = ROTA.cluster(4);
    let network = Network::new(&isolated, &mut cluster);
    cluster.start_healthy();
    let clients = cluster.running();
    (cluster, network, clients)
}

#[test]
#[ignore = "needs root"]
fn a_node_that_is_cut_off_answers_nothing_is_suspended_and_comes_back() {
    let (cluster, network, nodes) = start();
    nodes[3].put("side", b"both");
    let load = Load::start(nodes.clone());

    network.split(&[0, 1, 2], &[3]);
    wait_until("node3 to be suspended", || nodes[0].suspended() == [3]);
    let height = nodes[0].put("side", b"majority");
    let answer = nodes[3].send("GET", "kv/side", &[], &[]).unwrap();
    assert_eq!(answer.status, 504, "no stale value: {answer:?}");
    assert!(nodes[3].status().height < height);
    cluster[3].wait_for_event("stalled", "a quorum lacks weight");

    network.heal();
    wait_until("node3 to be resumed", || nodes[0].suspended().is_empty());
    assert_eq!(nodes[3].get("side").unwrap(), b"majority");
    load.finish().assert_kept_by(&nodes[3]);
    cluster.assert_agreement();
}

#[test]
#[ignore = "needs root"]
fn an_even_split_commits_nothing_until_it_heals() {
    let (cluster, network, nodes) = start();
    let load = Load::start(nodes.clone());
    load.wait_for_writes(5);

    network.split(&[0, 1], &[2, 3]);
    wait_until("the links to drop", || nodes.iter().all(|node| links(node) == 1));
    let heights = || nodes.iter().map(|node| node.status().height).collect::<Vec<_>>();
    let (split, before) = ((heights(), load.counts()), nodes[0].status().newviews_sent);
    wait_until("more rebroadcasts", || nodes[0].status().newviews_sent >= before + 3);
    assert_eq!((heights(), load.counts()), split);

    network.heal();
    load.wait_for_writes(5);
    load.finish().assert_kept_by(&nodes[2]);
    cluster.assert_agreement();
}

#[test]
#[ignore = "needs root"]
fn the_store_is_linearizable_under_loss_and_shifting_partitions() {
    const CALLS: usize = 80;
    let (cluster, network, nodes) = start();
    let clients = Contenders::start(&nodes);

    network.lose(20);
    clients.wait_for_calls(2 * CALLS);
    assert!((0..4).all(|host| network.lost(host) > 0));

    // A deaf node, a mute one, and two that reach all but each other.
    let cuts: [(&[usize], &[usize]); 3] = [(&[1, 2, 3], &[0]), (&[1], &[0, 2, 3]), (&[2], &[3])];
    for (from, to) in cuts {
        network.heal();
        wait_until("all links", || nodes.iter().all(|node| links(node) == 3));
        network.block(from, to);
        wait_until("a link to drop", || links(&nodes[to[0]]) < 3);
        clients.wait_for_calls(CALLS);
    }
    network.heal();
    clients.wait_for_calls(CALLS);

    clients.assert_linearizable();
    wait_until("all to be resumed", || nodes[0].suspended().is_empty());
    cluster.assert_agreement();
}

fn links(node: &Client) -> usize {
    node.status().validators.iter().filter(|validator| validator.connected).count() - 1
}
