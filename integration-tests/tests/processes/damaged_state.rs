//! Bytes of a node's data directory that change on its disk.

use std::fs::{self, File};
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};
use std::time::Duration;

use rota::inspect::SignedViews;
use rota::{DataDir, DiskStore, StorageError, ValidatorIndex};
use rota_integration_tests::{Client, Load, Node, wait_for, wait_until};

use crate::ROTA;

const VALUE: &[u8] = b"balance=1000";
const SECTOR: usize = 4096;

fn state_dir(node: &Node) -> PathBuf {
    node.shard().data.join("kv/state")
}

/// Changes the last byte of each copy of `text` in the node's store.
fn spoil(node: &Node, text: &[u8]) {
    let mut changed = 0;
    for path in fs::read_dir(state_dir(node)).unwrap().map(|entry| entry.unwrap().path()) {
        // A merge may have replaced it since.
        let (Ok(bytes), Ok(file)) = (fs::read(&path), File::options().write(true).open(&path))
        else {
            continue;
        };
        for (at, _) in bytes.windows(text.len()).enumerate().filter(|(_, bytes)| *bytes == text) {
            changed += file.write_at(b"9", (at + text.len() - 1) as u64).unwrap();
        }
    }
    assert!(changed > 0);
}

/// Reads until the node answers with a value. It may only be unavailable before that.
fn read(client: &Client) -> Vec<u8> {
    wait_for("the value", || {
        let answer = client.insist("GET", "kv/account", &[], &[]);
        assert!(matches!(answer.status, 200 | 503), "{answer:?}");
        (answer.status == 200).then_some(answer.body)
    })
}

fn wait_for_repair(node: &Node) {
    node.wait_for_event("state_damaged", ".run");
    node.wait_for_event("state_rebuilt", "");
    wait_until("health", || node.client().status().healthy);
    assert!(!state_dir(node).with_extension("damaged").exists());
}

#[test]
fn a_changed_key_or_value_is_never_served_and_is_mended_from_a_pruned_chain() {
    let mut cluster = ROTA.cluster(4);
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(2));
    cluster.nodes.iter().for_each(|node| node.configure("retain = '1s'"));
    let follower = cluster.add_follower();
    cluster.start(0..=follower);
    let height = cluster[0].client().put("account", VALUE);
    wait_until("pruning", || cluster[3].client().status().oldest > height);

    for (node, text) in [(3, VALUE), (follower, &b"account"[..])] {
        cluster[node].client().wait_for_height(height);
        cluster[node].stop();
        cluster[node].rota(&["inspect", "verify"]);
        spoil(&cluster[node], text);
        let refusal = cluster[node].rota_fails(&["inspect", "verify"]);
        assert!(refusal.contains("the key-value store is damaged"), "{refusal}");

        cluster[node].start();
        assert_eq!(read(&cluster[node].client()), VALUE);
        wait_for_repair(&cluster[node]);
    }
    cluster[3].wait_for_event("snapshot_restored", "");
    // Now there is no quorum without it.
    cluster.kill([0]);
    cluster[3].client().put("after", b"the repair");
    cluster.assert_agreement();
}

#[test]
fn a_running_node_finds_damage_that_nobody_reads() {
    let mut cluster = ROTA.cluster(1);
    cluster[0].start();
    cluster[0].client().put("account", VALUE);
    cluster[0].stop();
    cluster[0].start();
    assert_eq!(read(&cluster[0].client()), VALUE);
    spoil(&cluster[0], VALUE);
    wait_for_repair(&cluster[0]);
    assert_eq!(read(&cluster[0].client()), VALUE);
    cluster[0].stop();
    cluster[0].rota(&["inspect", "verify"]);
}

/// Every file under `dir`, with its bytes.
pub fn files(dir: &Path) -> Vec<(PathBuf, Vec<u8>)> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let under = |path: PathBuf| match path.is_dir() {
        true => files(&path),
        false => vec![(path.clone(), fs::read(path).unwrap())],
    };
    paths.flat_map(under).collect()
}

/// Where the sectors of a file start, leaving out the zeros at its end.
pub fn sectors(bytes: &[u8]) -> impl Iterator<Item = usize> + use<> {
    (0..bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + 1)).step_by(SECTOR)
}

/// How much of a segment its parity covers. Garbage behind that costs the voting record.
fn covered(segment: &Path) -> Option<usize> {
    segment.extension().filter(|extension| *extension == "journal")?;
    let parity = fs::read(segment.with_extension("parity")).unwrap();
    let len = |slot: &[u8]| u32::from_le_bytes(*slot.first_chunk().unwrap()) as usize;
    Some(parity.chunks(16 + SECTOR).map(len).sum())
}

/// Fills the sector at `start` with zeros or with other bytes, or changes one byte of it.
pub fn damage(file: &Path, start: usize, manner: usize) {
    let mut bytes = fs::read(file).unwrap();
    // The parity may itself have been damaged.
    let end = covered(file).unwrap_or(bytes.len()).clamp(start, bytes.len());
    let Some(sector) = bytes[start..end].chunks_mut(SECTOR).next() else { return };
    match manner % 3 {
        0 => sector.fill(0),
        1 => sector.iter_mut().zip(1u32..).for_each(|(byte, n)| *byte = (n * n / 7) as u8),
        _ => sector[manner * 37 % sector.len()] ^= 0x10,
    }
    fs::write(file, bytes).unwrap();
}

fn signed_views(node: &Node, open: fn(&Path) -> Result<DiskStore, StorageError>) -> SignedViews {
    let shard = node.shard();
    let store = open(&DataDir::store_path(&shard.data)).unwrap();
    SignedViews::in_store(store, &shard.committee, ValidatorIndex(0)).unwrap()
}

/// A committee of one has no peer to give anything back, and could never recover a lost record.
#[test]
fn a_killed_node_loses_nothing_with_any_one_sector_of_its_data() {
    let mut cluster = ROTA.cluster(1);
    cluster.configure(|spec| spec.timing.snapshot_interval = Duration::from_secs(1));
    let node = &mut cluster[0];
    node.log_routine();
    node.start();
    node.client().put("account", b"balance=1");
    node.wait_for_event("snapshot_taken", "");
    // A clean stop writes the key-value store out.
    node.stop();
    node.start();
    node.client().put("account", VALUE);
    node.kill();
    // This leaves out a sync that the kill cut off, whose signatures nobody has seen (S5).
    let signed = signed_views(node, DiskStore::open_beside_writer);
    let whole = files(&node.shard().data);
    let cases = whole.iter().flat_map(|(file, bytes)| sectors(bytes).map(move |at| (file, at)));
    for (manner, (file, start)) in cases.enumerate() {
        node.wipe();
        for (file, bytes) in &whole {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, bytes).unwrap();
        }
        println!("{file:?} at {start}, in manner {}", manner % 3);
        damage(file, start, manner);
        let kept = signed_views(node, DiskStore::open_read_only);
        assert_eq!(kept.join(signed), kept);
        node.start();
        assert_eq!(read(&node.client()), VALUE);
        node.client().put("after", b"the damage");
        node.kill();
    }
}

#[test]
fn a_validator_votes_at_once_after_losing_the_first_or_the_last_sector_of_its_journal() {
    let mut cluster = ROTA.cluster(4);
    // There is no quorum without any of these, so none could wait for one (S6).
    cluster.start(0..3);
    let (store, load) = (cluster[0].shard().data.join("consensus"), cluster.clients([0, 1]));
    let (journal, load) = (store.join("0000000001.journal"), Load::start(load));
    for manner in 0..3 {
        load.wait_for_writes(3);
        cluster[0].rota(&["inspect", "verify"]);
        cluster.kill([0]);
        let last = sectors(&fs::read(&journal).unwrap()).last().unwrap();
        damage(&journal, if manner == 1 { 0 } else { last }, manner);
        damage(&store.join("manifest"), manner % 2 * SECTOR, manner);
        cluster[0].start();
        cluster[0].wait_for_event("sector_restored", "manifest");
    }
    load.wait_for_writes(3);
    load.finish().assert_kept_by(&cluster[0].client());
    for event in ["equivocation", "waiting_to_sign", "unknown_signature"] {
        assert!(cluster.nodes.iter().all(|node| node.events_ever(event).is_empty()), "{event}");
    }
}

#[test]
fn verify_finds_damage_beside_a_running_node() {
    let mut cluster = ROTA.cluster(1);
    cluster[0].start();
    cluster[0].client().put("account", VALUE);
    cluster[0].stop();
    cluster[0].start();
    let height = cluster[0].client().put("other", b"value");
    // It holds its locks, and finds nothing by itself.
    cluster[0].freeze();
    let verify = ["inspect", "verify", "--json"];
    let audit: serde_json::Value = serde_json::from_str(&cluster[0].rota(&verify)).unwrap();
    assert!(audit["running"] == true && audit["state_checked"] == true, "{audit}");
    assert!(audit["blocks"].as_u64() >= Some(height), "{audit}");

    spoil(&cluster[0], VALUE);
    assert!(cluster[0].rota_fails(&verify).contains("the key-value store is damaged"));
    damage(&cluster[0].shard().data.join("consensus/0000000001.journal"), 0, 0);
    assert!(cluster[0].rota_fails(&verify).contains("0000000001.journal"));
}
