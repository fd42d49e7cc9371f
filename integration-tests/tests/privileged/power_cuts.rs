//! Power cuts, which lose all that was not synced. SIGKILL loses nothing that was written.

use std::collections::BTreeMap;
use std::fs;
use std::sync::{Arc, Mutex};

use rota::inspect::SignedViews;
use rota::{DataDir, DiskStore, Incoming, Signer};
use rota_integration_tests::{Load, Node, Peer, wait_until};
use tempfile::TempDir;

use crate::ROTA;
use crate::disk::Disk;
use crate::system::{isolate, run};

#[test]
#[ignore = "needs root"]
fn a_committee_forgets_no_signature_that_it_sent_and_no_write_that_it_acknowledged() {
    let isolated = isolate();
    let mut cluster = ROTA.cluster(4);
    let disks = [0, 1, 2].map(|index| Disk::under(&isolated, &cluster[index], 64));
    let heard = Arc::new(Mutex::new(BTreeMap::<_, SignedViews>::new()));
    let record = heard.clone();
    // It only listens, so its first turns make the others sign NEWVIEWs too.
    let _listener = Peer::replace(&cluster[3], move |lane, incoming| {
        let Incoming::Frame(sender, frame) = incoming else { return };
        let views = SignedViews::in_frame(lane, &frame).unwrap();
        let mut record = record.lock().unwrap();
        let highest = record.entry(sender).or_default();
        *highest = highest.join(views);
    });
    let heard_from = |node: &Node| {
        heard.lock().unwrap().get(&node.config().key.public_key()).copied().unwrap_or_default()
    };

    let load = Load::start(cluster.clients((0..3).chain(0..3)));
    for _ in 0..6 {
        let before = heard_from(&cluster[0]);
        cluster.start(0..3);
        load.wait_for_writes(6);
        wait_until("a new vote to be heard", || heard_from(&cluster[0]).vote > before.vote);
        cluster.nodes[..3].iter().for_each(Node::freeze);
        for (node, disk) in cluster.nodes.iter_mut().zip(&disks) {
            disk.cut_power(node);
            let (stored, sent) = (stored_views(node), heard_from(node));
            assert_eq!(stored.join(sent), stored, "{} has forgotten {sent:?}", node.name);
        }
    }
    for sent in cluster.nodes[..3].iter().map(heard_from) {
        assert!(sent.vote.0 > 0 && sent.newview.0 > 0 && sent.proposal.0 > 0, "{sent:?}");
    }

    cluster.start(0..3);
    let writes = load.finish();
    cluster.running().iter().for_each(|client| writes.assert_kept_by(client));
    cluster.assert_agreement();
}

/// Reads a copy, since opening a store mends it and the node must do that by itself.
fn stored_views(node: &Node) -> SignedViews {
    let (config, copy) = (node.shard(), TempDir::new().unwrap());
    run("cp -r", &[&DataDir::store_path(&config.data), &copy.path()]);
    let store = DiskStore::open(&DataDir::store_path(copy.path())).unwrap();
    SignedViews::in_store(store, &config.committee, config.index.unwrap()).unwrap()
}

#[test]
#[ignore = "needs root"]
fn a_lone_node_keeps_its_writes_and_rebuilds_a_damaged_index_unaided() {
    let isolated = isolate();
    let mut cluster = ROTA.cluster(1);
    let node = &mut cluster[0];
    let disk = Disk::under(&isolated, node, 256);
    let data = node.shard().data;
    let sled = DataDir::store_path(&data).join("index/sled/db");
    let has_index = || fs::metadata(&sled).is_ok_and(|file| file.len() > 0);
    node.start();
    let client = node.client();
    let load = Load::start(vec![client.clone(); 2]);
    load.wait_for_writes(20);
    // sled comes into use with the first full segment.
    (0..70).for_each(|_| _ = client.order_megabyte());
    wait_until("an index", has_index);

    // The cut leaves of sled's files what it will.
    node.freeze();
    disk.cut_power(node);
    node.start();
    load.wait_for_writes(5);
    wait_until("an index", has_index);
    let blocks = client.blocks_above(0);

    node.freeze();
    disk.cut_power(node);
    fs::create_dir_all(sled.parent().unwrap()).unwrap();
    let garbage = vec![0xa5; 8192];
    fs::write(&sled, &garbage).unwrap();
    // Without its key-value store, the node has to read the whole chain again.
    fs::remove_dir_all(data.join("kv")).unwrap();
    node.start();
    node.wait_for_event("index_rebuilding", "");
    load.finish().assert_kept_by(&client);
    assert_eq!(client.blocks_above(0)[..blocks.len()], blocks);
    wait_until("a new index", || has_index() && fs::read(&sled).is_ok_and(|now| now != garbage));

    node.stop();
    node.start();
    assert_eq!(client.blocks_above(0)[..blocks.len()], blocks);
    node.stop();
    for event in ["index_rebuilding", "index_failed", "index_stalled"] {
        assert!(node.events(event).is_empty(), "the new index is not sound: {event}");
    }
}

#[test]
#[ignore = "needs root"]
fn the_key_value_store_keeps_its_checkpoints_through_cuts_in_the_midst_of_its_writes() {
    let isolated = isolate();
    let mut cluster = ROTA.cluster(1);
    let node = &mut cluster[0];
    let disk = Disk::under(&isolated, node, 512);
    let state = node.shard().data.join("kv/state");
    // The first and the last checkpoint in each run, or in each that is still being written.
    let spans = |extension: &str| -> Vec<(u64, u64)> {
        let names = fs::read_dir(&state).unwrap().map(|entry| entry.unwrap().file_name());
        let span = |name: &str| {
            let (first, last) = name.strip_suffix(extension)?.split_once('-')?;
            first.parse().ok().zip(last.parse().ok())
        };
        names.filter_map(|name| span(name.to_str()?)).collect()
    };
    let newest = || spans(".run").into_iter().map(|(_, last)| last).max();
    let has_merged = || spans(".run").iter().any(|(first, last)| first < last);
    let value = |round: usize| vec![round as u8 + 1; 900_000];
    let (client, mut rounds) = (node.client(), 0);
    node.start();
    let load = Load::start(vec![client.clone(); 2]);
    for cut in 0..4 {
        let before = newest();
        // Just after a checkpoint, which is when a merge begins, and at last after a merge.
        while newest() == before || (cut == 3 && !has_merged()) {
            client.put(&format!("large/{}", rounds % 24), &value(rounds));
            rounds += 1;
        }
        let saved = newest();
        // No block is applied until that checkpoint is done.
        client.put("cut", &[cut]);
        node.freeze();
        disk.cut_power(node);
        assert!(newest() >= saved, "a checkpoint is gone");
        node.rota(&["inspect", "verify"]);
        node.start();
        assert_eq!(client.get("cut"), Some(vec![cut]));
    }
    for round in rounds - 24..rounds {
        assert!(client.get(&format!("large/{}", round % 24)) == Some(value(round)), "{round}");
    }
    load.finish().assert_kept_by(&client);
    assert!(node.events_ever("state_damaged").is_empty());
}
