//! Committees that change, and nodes outside them.

use std::fs;

use rota::config::{peer_entry, read_committee};
use rota_integration_tests::{Load, wait_until};

use crate::ROTA;

#[test]
fn the_committee_goes_from_four_to_seven_to_another_four_under_load() {
    let mut cluster = ROTA.quiet_cluster(4);
    (4..8).for_each(|_| _ = cluster.add_follower());
    cluster.start_healthy();
    let clients = cluster.running();
    let timeouts = || clients.iter().map(|client| client.status().timeouts).collect::<Vec<_>>();
    let members = |range: std::ops::Range<usize>| range.map(|i| cluster.validator(i)).collect();
    let before = timeouts();
    // Every node is written to throughout, whether it is a member at the time or not.
    let load = Load::start(clients.clone());
    let wait_for_writes = |range: std::ops::Range<usize>| {
        let start = load.counts();
        wait_until("writes through every member", || {
            range.clone().all(|i| load.counts()[i] >= start[i] + 3)
        });
    };

    wait_for_writes(0..4);
    cluster.change_committee(&[0, 1, 2], |spec| spec.validators = members(0..7));
    wait_for_writes(0..7);
    cluster.change_committee(&[0, 2, 4, 5, 6], |spec| {
        spec.validators = members(4..8);
        spec.suspension.suspend_after = 3;
    });
    wait_for_writes(4..8);
    (0..4).for_each(|leaver| _ = cluster[leaver].wait_for_event("retired", ""));
    let writes = load.finish();
    assert_eq!(timeouts(), before);
    writes.assert_ordered_once(&clients[7], 3 + 5);
    writes.assert_kept_by(&clients[7]);

    // Each block keeps the names of its own epoch.
    let blocks = clients[7].blocks_above(0);
    for (epoch, members) in [0..4, 0..7, 4..8].into_iter().enumerate() {
        let mut blocks = blocks.iter().filter(|block| block.epoch == epoch as u64).peekable();
        assert!(blocks.peek().is_some());
        assert!(blocks.all(|block| members.clone().any(|i| cluster[i].name == block.proposer)));
    }
    assert!(cluster[7].rota(&["status"]).starts_with("node7 of testnet, shard 0, epoch 2"));
    assert!(cluster[0].rota(&["status"]).starts_with("follower of testnet, shard 0, epoch 2"));

    (0..4).for_each(|leaver| cluster[leaver].stop());
    cluster.kill([4]);
    assert_eq!(cluster[5].wait_for_event("proposal_missed", "node4")["threshold"], 3);
    cluster.assert_agreement();
}

#[test]
fn the_first_committee_file_and_one_live_peer_lead_to_the_present_epoch() {
    let mut cluster = ROTA.cluster(1);
    let [second, third, late] = [(); 3].map(|()| cluster.add_follower());
    cluster.start(0..late);
    cluster[0].client().put("first", b"epoch");
    cluster.change_committee(&[0], |spec| spec.validators = vec![cluster.validator(second)]);
    // Nobody admits it past the next epoch.
    cluster[0].wait_for_event("retired", "");
    cluster[0].stop();
    cluster.change_committee(&[second], |spec| spec.validators = vec![cluster.validator(third)]);
    cluster[third].client().put("third", b"epoch");
    cluster.kill([second]);

    // So that it is never dialled, and has only its own files to go by.
    let file = cluster[third].home.join("node.toml");
    let address = format!("address = \"{}\"", cluster.validator(late).address);
    fs::write(&file, fs::read_to_string(&file).unwrap().replace(&address, "")).unwrap();
    cluster[third].stop();
    cluster[third].start();

    assert_eq!(read_committee(cluster[late].shard().committee_file).unwrap().epoch().0, 0);
    cluster[late].configure(&peer_entry(&cluster.validator(third)));
    cluster[late].start();
    let client = cluster[late].client();
    wait_until("the present epoch", || client.status().epoch == 2);
    assert_eq!([client.get("first").unwrap(), client.get("third").unwrap()], [b"epoch"; 2]);
    cluster.assert_agreement();
}

#[test]
fn a_follower_serves_reads_forwards_writes_and_never_votes() {
    let mut cluster = ROTA.cluster(4);
    let follower = cluster.add_follower();
    cluster.start_healthy();
    let (writer, reader) = (cluster[0].client(), cluster[follower].client());
    for value in 0..5 {
        writer.put("key", &[value]);
        assert_eq!(reader.get("key"), Some(vec![value]));
    }
    reader.put("key", b"mine");
    assert_eq!(writer.get("key").unwrap(), b"mine");
    cluster.assert_agreement();

    // It would be the third of a quorum.
    cluster.kill([2, 3]);
    cluster[0].wait_for_event("stalled", "a quorum lacks weight 1");
    assert_eq!((reader.status().index, reader.status().newviews_sent), (None, 0));
    assert!(cluster.nodes.iter().all(|node| node.events("bad_message").is_empty()));
}
