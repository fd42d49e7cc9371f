//! The promises of [`Store`], as checks that panic when one is broken.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};

use bytes::Bytes;

use crate::api::{MAX_CHUNK_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES, Record, Store};
use crate::primitives::Height;

/// Makes and crashes the stores that [`check_store`] tests. Only one is in use at a time.
pub trait StoreHarness {
    /// The store under test.
    type Store: Store;

    /// A new, empty store. If it prunes in large units, make them a few KiB, so that it does prune.
    fn create(&mut self) -> Self::Store;

    /// Stops `store` as abruptly as can be arranged, and opens what it left. The closer this is to
    /// a power cut the more the checks show: a killed process does not reveal a missing sync.
    fn crash(&mut self, store: Self::Store) -> Self::Store;
}

/// Runs the checks that any [`Store`] must pass.
///
/// # Panics
///
/// At the first broken promise, or the first error from the store.
pub fn check_store(harness: &mut impl StoreHarness) {
    answers_as_an_ordered_map(&harness.create());
    takes_records_at_the_limits(harness);
    a_crash_leaves_a_prefix_that_reaches_the_last_sync(harness);
    keeps_chunks_until_told_otherwise(harness);
    pruning_keeps_the_rest_and_brings_nothing_back(harness);
    reads_and_pruning_go_on_beside_the_writer(&harness.create());
}

type Map = BTreeMap<Vec<u8>, Bytes>;

const HIGHEST: &[u8] = &[0xff; MAX_KEY_BYTES];

fn key(table: u8, number: u32) -> Vec<u8> {
    [&[table][..], &number.to_be_bytes()].concat()
}

fn record(key: Vec<u8>, number: u32, len: usize) -> Record {
    Record { key, value: number.to_be_bytes().into_iter().cycle().take(len).collect() }
}

fn map(records: &[Record]) -> Map {
    records.iter().map(|record| (record.key.clone(), record.value.clone())).collect()
}

fn contents(store: &impl Store) -> Map {
    let keys = store.keys(&[0]..=HIGHEST, usize::MAX).unwrap();
    let value = |key: &[u8]| store.get(key).unwrap().expect("a listed key has a value");
    keys.into_iter().map(|key| (key.clone(), value(&key))).collect()
}

fn answers_as_an_ordered_map(store: &impl Store) {
    assert!(contents(store).is_empty(), "a new store is not empty");
    // Keys come in no order, repeat, and are prefixes of each other. Some values are empty.
    let key = |n: u32| {
        let hash = blake3::hash(&n.to_be_bytes());
        let bytes = hash.as_bytes().iter().map(|byte| [0, 1, 0x80, 0xff][usize::from(byte % 4)]);
        bytes.take(1 + n as usize % 4).collect::<Vec<u8>>()
    };
    let records: Vec<_> = (0..300).map(|n| record(key(n), n, n as usize % 100)).collect();
    for (round, batch) in (0..).zip(records.chunks(10)) {
        store.append(batch).unwrap();
        store.append(&[]).unwrap();
        let expected = map(&records[..10 * (round as usize + 1)]);
        for n in 10 * round..10 * (round + 1) {
            let (a, b, limit) = (key(n + 1000), key(2 * n), n as usize % 20);
            let (low, high) = (&a.clone().min(b.clone())[..], &a.max(b)[..]);
            let inside = || expected.keys().filter(|key| (low..=high).contains(&&key[..])).cloned();
            let lowest: Vec<_> = inside().take(limit).collect();
            assert_eq!(store.get(low).unwrap().as_ref(), expected.get(low), "get {low:?}");
            assert_eq!(store.keys(low..=high, limit).unwrap(), lowest, "keys {low:?}..={high:?}");
            let last = store.last_key(low..=high).unwrap();
            assert_eq!(last, inside().next_back(), "last_key {low:?}..={high:?}");
        }
    }
}

fn takes_records_at_the_limits(harness: &mut impl StoreHarness) {
    let store = harness.create();
    let largest = Record { key: HIGHEST.into(), value: vec![7; MAX_VALUE_BYTES].into() };
    let records = [record(vec![0], 0, 0), largest];
    store.append(&records).unwrap();
    store.sync().unwrap();
    assert!(contents(&harness.crash(store)) == map(&records), "a record at a limit was not kept");
}

fn a_crash_leaves_a_prefix_that_reaches_the_last_sync(harness: &mut impl StoreHarness) {
    let (mut store, mut history) = (harness.create(), Vec::new());
    for round in 0..10 {
        let numbers = 20 * round..20 * (round + 1);
        let pair = |n| [record(key(b'b', n), n, 100), record(vec![b'v'], n, 4)];
        let records: Vec<_> = numbers.flat_map(pair).collect();
        let (synced, unsynced) = records.split_at(4 * round as usize);
        store.append(synced).unwrap();
        store.sync().unwrap();
        store.append(unsynced).unwrap();
        history.extend_from_slice(&records);
        store = harness.crash(store);
        let found = contents(&store);
        let mut lengths = history.len() - unsynced.len()..=history.len();
        let kept = lengths.find(|&len| map(&history[..len]) == found);
        history.truncate(kept.expect("a crash left no prefix that reaches the last sync"));
        store = harness.crash(store);
        assert!(contents(&store) == found, "a newly opened store showed what was not durable");
    }
}

fn keeps_chunks_until_told_otherwise(harness: &mut impl StoreHarness) {
    let (old, new, last) = (Height(0), Height(9), Height(u64::MAX));
    let full = vec![7; MAX_CHUNK_BYTES];
    let chunks = [(old, 0, &b"old"[..]), (new, 0, b"new"), (new, 5, b""), (last, u32::MAX, &full)];
    let assert_holds = |store: &dyn Store, snapshots: &[Height]| {
        for (snapshot, index, bytes) in chunks {
            let found = store.get_chunk(snapshot, index).unwrap();
            let expected = snapshots.contains(&snapshot).then_some(bytes);
            assert!(found.as_deref() == expected, "chunk {index} of {snapshot:?} is wrong");
        }
        assert_eq!(store.get_chunk(new, 1).unwrap(), None, "a chunk that was never put");
    };
    let store = harness.create();
    store.keep_snapshots(&[new]).unwrap();
    assert_holds(&store, &[]);
    store.put_chunk(new, 0, b"a longer one, to be replaced").unwrap();
    for (snapshot, index, bytes) in chunks {
        store.put_chunk(snapshot, index, bytes).unwrap();
    }
    assert_holds(&store, &[old, new, last]);
    let store = harness.crash(store);
    assert!(contents(&store).is_empty(), "chunks show as records");
    store.prune(&|_| true).unwrap();
    assert_holds(&store, &[old, new, last]);
    store.keep_snapshots(&[last, Height(4), new]).unwrap();
    assert_holds(&store, &[new, last]);
    store.keep_snapshots(&[]).unwrap();
    assert_holds(&store, &[]);
}

fn pruning_keeps_the_rest_and_brings_nothing_back(harness: &mut impl StoreHarness) {
    let (mut store, mut latest) = (harness.create(), Map::new());
    for round in 0..10 {
        // Permanent keys and obsolete ones are both overwritten, some of them rounds later.
        let mut records = vec![record(key(b'e', round), round, 8)];
        records.extend([b'e', b'b'].map(|table| record(key(table, round / 3), round, 4)));
        records.extend((20 * round..20 * (round + 1)).map(|n| record(key(b'b', n), n, 500)));
        store.append(&records).unwrap();
        store.sync().unwrap();
        latest.extend(map(&records));
        let horizon = key(b'b', 20 * round);
        let is_obsolete = |key: &[u8]| key < &horizon[..];
        store.prune(&is_obsolete).unwrap();
        let before = contents(&store);
        store = harness.crash(store);
        for found in [before, contents(&store)] {
            for (key, value) in &found {
                assert!(latest.get(key) == Some(value), "{key:?} has not got its latest value");
            }
            let lost = latest.keys().find(|key| !is_obsolete(key) && !found.contains_key(*key));
            assert_eq!(lost, None, "pruning dropped a key that is not obsolete");
        }
    }
}

fn reads_and_pruning_go_on_beside_the_writer(store: &impl Store) {
    const SLOTS: u32 = 40;
    let slots: Vec<_> = (0..SLOTS).map(|slot| record(key(b's', slot), 0, 4)).collect();
    store.append(&slots).unwrap();
    let written = AtomicU32::new(0);
    let assert_current = |slot: u32| {
        let least = written.load(SeqCst).checked_sub(slot).map_or(0, |n| n - n % SLOTS + slot);
        let value = store.get(&key(b's', slot)).unwrap().expect("a live key was missed");
        assert!(value[..] >= least.to_be_bytes()[..], "an earlier value came back");
    };
    std::thread::scope(|scope| {
        let writer = scope.spawn(|| {
            for n in 1..=600 {
                let slot = record(key(b's', n % SLOTS), n, 4);
                store.append(&[record(key(b'b', n), n, 500), slot]).unwrap();
                store.sync().unwrap();
                written.store(n, SeqCst);
            }
        });
        let pruner = scope.spawn(move || {
            while !writer.is_finished() {
                store.prune(&|key| key[0] == b'b').unwrap();
                std::thread::yield_now();
            }
        });
        for slot in (0..SLOTS).cycle().take_while(|_| !pruner.is_finished()) {
            assert_current(slot);
            let keys = store.keys(b"s"..=b"t", usize::MAX).unwrap();
            assert_eq!(keys.len(), slots.len(), "a live key was not listed");
        }
    });
    (0..SLOTS).for_each(assert_current);
}
