//! Pruning frees the disk, and no crash or race makes it lose or bring back a value.

use std::cell::RefCell;

use super::*;
use crate::journal::directory::numbered;
use crate::journal::frame::Kind;
use crate::journal::location::EXTENSION;
use crate::journal::manifest::Manifest;

fn block(n: u32) -> Vec<u8> {
    [&b"b"[..], &n.to_be_bytes()].concat()
}

fn is_block(key: &[u8]) -> bool {
    key[0] == b'b'
}

fn segments(dir: &Path) -> Vec<u64> {
    numbered(dir, EXTENSION).unwrap()
}

/// The frames of the journal, less the zeros laid ahead of them.
fn journal_bytes(dir: &Path) -> usize {
    let frames = |bytes: Vec<u8>| bytes.iter().rposition(|&byte| byte != 0).unwrap();
    segments(dir).into_iter().map(|n| frames(fs::read(segment(dir, n)).unwrap())).sum()
}

fn lasting(store: &DiskStore) -> Model {
    contents(store).into_iter().filter(|(key, _)| !is_block(key)).collect()
}

/// Five sealed segments of blocks, with a proof in the first and a vote in each.
fn chain(dir: &Path) -> DiskStore {
    let store = DiskStore::create(dir).unwrap().with_limits(SMALL);
    store.append(&[record("proof", "first")]).unwrap();
    for n in 0..11 {
        store.append(&[record(block(n), noise(0, 1000)), record("vote", n.to_string())]).unwrap();
    }
    assert_eq!(segments(dir), [1, 2, 3, 4, 5, 6]);
    store
}

#[test]
fn only_segments_that_are_mostly_obsolete_go_and_their_key_lists_with_them() {
    let dir = TempDir::new().unwrap();
    let store = chain(dir.path());
    let before = lasting(&store);
    store.prune(&|_| false).unwrap();
    assert_eq!(segments(dir.path())[0], 1);
    wait_for_index(&store);
    store.prune(&|key| key < &block(5)[..]).unwrap();
    assert_eq!(segments(dir.path())[0], 3);
    assert_eq!(numbered(&dir.path().join("index"), ".keys").unwrap()[0], 3);
    assert_eq!(store.keys(b"b"..=b"c", 1).unwrap(), [block(4)]);
    assert_eq!(lasting(&store), before);
    store.verify().unwrap();
    drop(store);

    let oldest = segment(dir.path(), 3);
    fs::remove_file(&oldest).unwrap();
    assert!(matches!(refusal(dir.path()), StorageError::FileLost { file } if file == oldest));
}

#[test]
fn a_crash_at_any_step_loses_nothing_and_the_next_call_finishes_the_work() {
    let dir = TempDir::new().unwrap();
    let store = chain(dir.path());
    let (expected, original) = (lasting(&store), copy(dir.path()));
    let images = RefCell::new(Vec::new());
    let is_obsolete = |key: &[u8]| {
        if key == b"vote" {
            images.borrow_mut().push(copy(dir.path()));
        }
        is_block(key)
    };
    store.prune(&is_obsolete).unwrap();
    let mut images = images.into_inner();

    // The manifest was replaced, and the files are still there.
    let undeleted = copy(original.path());
    copy_into(dir.path(), undeleted.path());
    images.push(undeleted);

    // The copies were made, and the manifest was not replaced.
    let store = DiskStore::open(original.path()).unwrap();
    let obstacle = original.path().join("manifest.new");
    fs::create_dir(&obstacle).unwrap();
    assert!(matches!(typed(store.prune(&is_block)), StorageError::Io { .. }));
    assert!(matches!(typed(store.sync()), StorageError::Failed { .. }));
    drop(store);
    fs::remove_dir(&obstacle).unwrap();
    images.push(original);

    for image in images {
        let store = DiskStore::open(image.path()).unwrap();
        assert_eq!(lasting(&store), expected);
        store.prune(&is_block).unwrap();
        assert_eq!(segments(image.path()).len(), 1);
        assert_eq!(lasting(&store), expected);
    }
}

#[test]
fn what_superseded_a_dropped_record_is_synced_first() {
    let dir = TempDir::new().unwrap();
    let store = chain(dir.path());
    store.append(&[record("proof", "second")]).unwrap();
    // With segments of the usual size the last one is not sealed early, which would sync it.
    let store = store.with_segment_bytes(64 << 20);
    store.prune(&is_block).unwrap();
    // Its frame says how much was synced, and damage to that much is not taken for a torn tail.
    store.append(&[record("witness", "")]).unwrap();
    let image = copy(dir.path());
    spoil(&segment(image.path(), 6), |bytes| {
        let at = bytes.windows(6).position(|window| window == b"second").unwrap();
        bytes[at] = 0;
    });
    assert_damaged(&DiskStore::open(image.path()).unwrap(), b"proof");
}

#[test]
fn a_copy_never_undoes_a_write_that_came_after_it_was_read() {
    for seal in [false, true] {
        let dir = TempDir::new().unwrap();
        let store = chain(dir.path());
        let (active, copies) = (6, vec![record("proof", "first")]);
        store.append(&[record("proof", "second")]).unwrap();
        if seal {
            store.append(&[record(block(20), noise(0, 2000)), record(block(21), "")]).unwrap();
        }
        assert_eq!(
            store.records.append_copies(active, Kind::Record, copies).unwrap(),
            (!seal).then_some(0)
        );
        assert_eq!(store.get(b"proof").unwrap().unwrap(), "second");
    }
}

#[test]
fn segments_full_of_permanent_records_do_not_block_pruning() {
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap().with_limits(SMALL);
    let mut model = Model::new();
    let proofs: Vec<_> = (0..12).map(|n| record([b'p', n], [n + 1; 500])).collect();
    append(&store, &mut model, &proofs);
    for n in 0..200 {
        store.append(&[record(block(n), noise(0, 500))]).unwrap();
        store.prune(&is_block).unwrap();
        assert!(journal_bytes(dir.path()) < 6 * 12 * 500, "after {n} blocks");
    }
    assert!(segments(dir.path())[0] > 40);
    assert_eq!(lasting(&store), model);
}

#[test]
fn a_quiet_store_levels_off_long_before_a_segment_is_full() {
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap();
    let mut peak = 0;
    for n in 0..100u32 {
        store.append(&[record(block(n), vec![1; 100 << 10])]).unwrap();
        store.prune(&|key| key < &block(n.saturating_sub(5))[..]).unwrap();
        peak = peak.max(journal_bytes(dir.path()));
    }
    assert!(peak < 2 << 20, "{peak}");
}

#[test]
fn a_tree_from_after_pruning_is_not_believed_before_it() {
    let dir = TempDir::new().unwrap();
    let store = chain(dir.path()).with_segment_bytes(64 << 20);
    wait_for_index(&store);
    let (mut expected, unpruned) = (contents(&store), copy(dir.path()));
    store.prune(&|key| key < &block(4)[..]).unwrap();
    // The ranges of pruned segments are removed before another segment is added.
    let store = store.with_limits(SMALL);
    store.append(&[record(block(20), noise(0, 2000)), record(block(21), "")]).unwrap();
    wait_for_index(&store);
    drop(store);
    assert!(!tree_entries(dir.path()).contains_key(&block(0)));
    // Only the manifest and the pruned segments go back, so the tree's seal is still there.
    fs::remove_dir_all(unpruned.path().join("index")).unwrap();
    copy_into(dir.path(), unpruned.path());
    let manifest = Manifest::read(dir.path()).unwrap().unwrap();
    Manifest { first: 1, ..manifest }.write(unpruned.path()).unwrap();
    expected.extend([(block(20), noise(0, 2000).into()), (block(21), Bytes::new())]);
    super::index::assert_heals(unpruned.path(), &expected);
}

#[test]
fn a_damaged_record_that_is_needed_holds_up_no_pruning_and_never_reads_as_absent() {
    let (dir, _) = filled(200);
    let (first, kept) = (segment(dir.path(), 1), 0u32.to_be_bytes());
    spoil(&first, |bytes| {
        let value = bytes.windows(7).position(|window| window == b"value 0").unwrap();
        bytes[value] ^= 1;
    });
    let store = DiskStore::open(dir.path()).unwrap().with_limits(SMALL);
    store.prune(&|key| key != kept).unwrap();
    assert!(!first.exists());
    drop(store);

    // It is found in the last segment, and carried forward once more.
    let store = DiskStore::open(dir.path()).unwrap().with_limits(SMALL);
    assert_damaged(&store, &kept);
    let holder = segments(dir.path())[0];
    store.append(&[record(block(0), noise(0, 2000)), record(block(1), "")]).unwrap();
    store.prune(&|key| key != kept).unwrap();
    assert!(segments(dir.path())[0] > holder);
    assert_damaged(&store, &kept);

    store.append(&[record(kept, "a copy")]).unwrap();
    assert_eq!(store.get(&kept).unwrap().unwrap(), "a copy");
    store.verify().unwrap();
}

#[test]
fn a_segment_that_cannot_be_opened_holds_up_pruning_and_stops_nothing() {
    let (dir, _) = filled(200);
    let store = DiskStore::open(dir.path()).unwrap().with_limits(SMALL);
    let (first, aside) = (segment(dir.path(), 1), dir.path().join("aside"));
    fs::rename(&first, &aside).unwrap();
    std::os::unix::fs::symlink(&first, &first).unwrap();
    for is_worth_sealing in [false, true] {
        is_worth_sealing.then(|| store.append(&[record(block(0), noise(0, 100))]).unwrap());
        store.prune(&|_| true).unwrap();
    }
    fs::rename(&aside, &first).unwrap();
    store.prune(&|_| true).unwrap();
    assert!(!first.exists());
}
