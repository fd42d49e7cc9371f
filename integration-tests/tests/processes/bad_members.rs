//! A member whose key is right and whose messages are not.

use std::sync::mpsc;

use rota::{Incoming, Lane, WIRE_VERSION};
use rota_integration_tests::{Client, Cluster, Dialler, Link, PATIENCE, Peer, wait_until};
use tokio::runtime::Runtime;

use crate::{MIB, ROTA};

#[test]
fn a_malformed_message_is_dropped_and_counted_against_its_sender() {
    let cluster = without_node3();
    let (target, key) = (cluster[0].client(), rota::Signer::public_key(&cluster[0].config().key));
    let (heard, frames) = mpsc::channel();
    let peer = Peer::replace(&cluster[3], move |lane, incoming| match incoming {
        Incoming::Frame(from, frame) if from == key && lane == Lane::Consensus => {
            _ = heard.send(frame.to_vec());
        }
        _ => {}
    });
    let real = frames.recv_timeout(PATIENCE).unwrap();

    let bad = [
        (Lane::Consensus, Vec::new()),
        (Lane::Consensus, b"not a message".to_vec()),
        (Lane::Consensus, real[..real.len() - 1].to_vec()),
        (Lane::Consensus, [&real[..], &[0]].concat()),
        (Lane::Consensus, [&(WIRE_VERSION + 1).to_le_bytes(), &real[2..]].concat()),
        (Lane::Batches, real.clone()),
        (Lane::CatchUp, [&real[..10], &[0xff; MIB][..]].concat()),
    ];
    for (count, (lane, frame)) in (1..).zip(bad) {
        peer.send(0, lane, frame);
        wait_for_count(&target, count);
    }
    assert_only_node3_is_blamed(&cluster, 7);
}

#[test]
fn an_oversized_message_is_dropped_unread_and_counted_against_its_sender() {
    let cluster = without_node3();
    let (target, config) = (cluster[0].client(), cluster[0].config());
    target.put("before", b"the flood");
    let memory = cluster[0].peak_memory();

    Runtime::new().unwrap().block_on(async {
        let dialler = Dialler::member(&cluster[3]);
        let link = Link::greet(
            dialler.dial(config.listen).await.unwrap(),
            &config.shard(None).unwrap().committee,
        )
        .await;
        let mut count = 0;
        for lane in Lane::ALL {
            let mut stream = link.open(lane).await;
            // The short one shows that the node finds the start of the next frame.
            for length in
                [lane.max_frame_bytes(&config.shard(None).unwrap().committee) + 1, 48 * MIB, 1]
            {
                stream.write_all(&(length as u32).to_le_bytes()).await.unwrap();
                stream.write_all(&vec![0; length]).await.unwrap();
                count += 1;
                wait_for_count(&target, count);
            }
        }
    });
    let growth = cluster[0].peak_memory() - memory;
    assert!(growth < 32 * MIB, "the node grew by {growth} bytes");
    assert_only_node3_is_blamed(&cluster, 9);
}

fn without_node3() -> Cluster {
    let mut cluster = ROTA.cluster(4);
    cluster.start(0..3);
    cluster
}

#[track_caller]
fn wait_for_count(client: &Client, count: u64) {
    wait_until(&format!("bad message {count}"), || bad_messages(client)[3] >= count);
}

fn assert_only_node3_is_blamed(cluster: &Cluster, count: u64) {
    cluster[0].client().put("after", b"the bad messages");
    cluster.assert_agreement();
    let counts: Vec<_> = cluster.running().iter().map(bad_messages).collect();
    assert_eq!(counts, [[0, 0, 0, count], [0; 4], [0; 4]]);
    cluster[0].wait_for_event("bad_message", "node3");
}

fn bad_messages(client: &Client) -> Vec<u64> {
    client.status().validators.iter().map(|validator| validator.bad_messages).collect()
}
