//! A torn tail is dropped, and damage to what had been synced never passes for one. All this holds
//! without parity.

use proptest::collection::vec;
use proptest::prelude::*;
use rota_engine::first_record as vote;

use super::*;
use crate::fuzz::{read_segment, write_segment};
use crate::journal::frame::HEADER_BYTES;
use crate::journal::writer::frame_len;

/// A killed store that synced records 0, 1 and 2 one by one and then appended 3, 4 and 5.
struct Killed {
    image: TempDir,
    records: Vec<Record>,
    /// Where each record starts, and where the last ends.
    bounds: Vec<usize>,
}

impl Killed {
    fn new() -> Self {
        let dir = TempDir::new().unwrap();
        let store = DiskStore::create(dir.path()).unwrap();
        let records: Vec<_> = (0..6).map(|n| record([b'a' + n], [n + 1; 9])).collect();
        let mut bounds = vec![HEADER_BYTES];
        for (n, record) in records.iter().enumerate() {
            store.append(std::slice::from_ref(record)).unwrap();
            bounds.push(bounds[n] + frame_len(record));
            if n < 3 {
                store.sync().unwrap();
            }
        }
        let image = copy(dir.path());
        spoil(&segment(image.path(), 1), |bytes| bytes.truncate(bounds[6] + 100));
        Self { image, records, bounds }
    }

    fn spoiled(&self, change: impl FnOnce(&mut Vec<u8>)) -> TempDir {
        let dir = copy(self.image.path());
        spoil(&segment(dir.path(), 1), change);
        dir
    }

    fn record_at(&self, offset: usize) -> usize {
        self.bounds.partition_point(|&bound| bound <= offset) - 1
    }

    fn is_in_value(&self, offset: usize) -> bool {
        let mut ends = self.bounds[1..].iter().zip(&self.records);
        ends.any(|(end, record)| (end - record.value.len()..*end).contains(&offset))
    }

    /// It also overwrites the first dropped record with one as long, which would bring the later
    /// ones back if they had been left in the file.
    fn assert_keeps(&self, dir: &Path, count: usize) {
        let kept = self.records[..count].iter().cloned();
        let mut model: Model = kept.map(|record| (record.key, record.value)).collect();
        let store = DiskStore::open(dir).unwrap();
        // Which tails cost the voting record is another matter.
        let has_lost_vote = store.keys(everything(), 99).unwrap().contains(&vote().key);
        if has_lost_vote {
            append(&store, &mut model, &[vote()]);
        }
        assert_eq!(contents(&store), model);
        append(&store, &mut model, &[record("z", [9; 9])]);
        assert_eq!(contents(&DiskStore::open(copy(dir).path()).unwrap()), model);
    }
}

#[test]
fn a_tail_cut_at_any_offset_is_dropped() {
    let killed = Killed::new();
    for cut in killed.bounds[3]..=killed.bounds[6] {
        let dir = killed.spoiled(|bytes| bytes.truncate(cut));
        killed.assert_keeps(dir.path(), killed.record_at(cut));
    }
}

#[test]
fn a_hole_in_the_unsynced_tail_drops_the_intact_records_after_it() {
    let killed = Killed::new();
    for at in killed.bounds[3]..killed.bounds[6] {
        let dir = killed.spoiled(|bytes| bytes[at] = if bytes[at] == 0 { 0xaa } else { 0 });
        killed.assert_keeps(dir.path(), killed.record_at(at));
    }
}

#[test]
fn a_damaged_value_fails_only_its_own_reads_until_it_is_written_again() {
    let killed = Killed::new();
    for at in (0..killed.bounds[3]).filter(|at| killed.is_in_value(*at)) {
        let dir = killed.spoiled(|bytes| bytes[at] ^= 0x40);
        let (store, hit) = (DiskStore::open(dir.path()).unwrap(), killed.record_at(at));
        assert!(matches!(store.verify(), Err(StorageError::Damaged { .. })));
        assert_damaged(&store, &killed.records[hit].key);
        store.append(&killed.records[hit..=hit]).unwrap();
        store.verify().unwrap();
        drop(store);
        fs::remove_dir_all(dir.path().join("index")).unwrap();
        killed.assert_keeps(dir.path(), 6);
    }
}

#[test]
fn damage_that_a_read_has_met_in_the_last_segment_fails_no_start() {
    let dir = TempDir::new().unwrap();
    let (store, mut model) = (DiskStore::create(dir.path()).unwrap(), Model::new());
    // Long enough that the next append does not write the first sector again.
    append(&store, &mut model, &[record("block", "first"), record("vote", noise(0, 4096))]);
    store.sync().unwrap();
    spoil(&segment(dir.path(), 1), |bytes| bytes[HEADER_BYTES] ^= 1);
    assert_damaged(&store, b"block");
    append(&store, &mut model, &[record("block", "first")]);
    drop(store);
    super::index::assert_heals(dir.path(), &model);
}

#[test]
fn a_damaged_seal_costs_no_record_and_holds_up_no_pruning() {
    let (dir, model) = filled(30);
    for number in 1..crate::journal::directory::check(dir.path()).unwrap().last {
        spoil(&segment(dir.path(), number), |bytes| *bytes.last_mut().unwrap() ^= 1);
    }
    assert_eq!(contents(&DiskStore::open_read_only(dir.path()).unwrap()), model);
    super::index::assert_heals(dir.path(), &model);
    DiskStore::open(dir.path()).unwrap().prune(&|_| true).unwrap();
    assert!(!segment(dir.path(), 1).exists());
}

#[test]
fn damage_to_a_synced_head_is_refused_since_any_key_may_have_been_in_it() {
    let killed = Killed::new();
    for at in (0..killed.bounds[3]).filter(|at| !killed.is_in_value(*at)) {
        let dir = killed.spoiled(|bytes| bytes[at] ^= 0x40);
        let start = if at < HEADER_BYTES { 0 } else { killed.bounds[killed.record_at(at)] };
        let message = refusal(dir.path()).to_string();
        let expected = format!("0000000001.journal\" is damaged at offset {start}. A running node");
        assert!(message.contains(&expected), "{message}");
    }
    let emptied = killed.spoiled(Vec::clear);
    assert!(matches!(refusal(emptied.path()), StorageError::Damaged { offset: 0, .. }));
}

#[test]
fn opening_and_closing_each_vouch_for_the_last_records() {
    let killed = Killed::new();
    let store = DiskStore::open(killed.image.path()).unwrap();
    let opened = killed.spoiled(|bytes| bytes[killed.bounds[6] - 1] ^= 1);
    assert_damaged(&DiskStore::open(opened.path()).unwrap(), &killed.records[5].key);

    store.append(&[record("last", "vote")]).unwrap();
    drop(store);
    let closed = killed.spoiled(|bytes| *bytes.iter_mut().nth_back(HEADER_BYTES).unwrap() ^= 1);
    assert_damaged(&DiskStore::open(closed.path()).unwrap(), b"last");
}

#[test]
fn frames_inside_a_value_do_not_make_a_torn_tail_look_damaged() {
    // Frames of another store, each at the very offset that it states.
    let imitation = write_segment([(&b"key"[..], &b"value"[..], true); 10]);
    let value_start = 2 * HEADER_BYTES + 1;
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap();
    store.append(&[record("k", &imitation[value_start..])]).unwrap();
    let image = copy(dir.path());
    spoil(&segment(image.path(), 1), |bytes| bytes[HEADER_BYTES..value_start].fill(0));
    // No write leaves such a head, so it costs the voting record. The store is not refused.
    assert_eq!(DiskStore::open(image.path()).unwrap().keys(everything(), 9).unwrap(), [vote().key]);
}

#[test]
fn damage_in_a_sealed_segment_is_found_by_reads_and_by_verify() {
    let (dir, _) = filled(30);
    let first = segment(dir.path(), 1);
    spoil(&first, |bytes| bytes[2 * HEADER_BYTES + 6] ^= 1);
    let store = DiskStore::open(dir.path()).unwrap();
    for error in [typed(store.get(&[0; 4])), store.verify().unwrap_err()] {
        assert!(matches!(error, StorageError::Damaged { file, offset: 30 } if file == first));
    }
}

#[test]
fn a_sealed_segment_cut_short_is_damage() {
    let (whole, _) = filled(8);
    fs::remove_dir_all(whole.path().join("index")).unwrap();
    for cut in (0..fs::read(segment(whole.path(), 1)).unwrap().len()).step_by(5) {
        let dir = copy(whole.path());
        spoil(&segment(dir.path(), 1), |bytes| bytes.truncate(cut));
        let store = DiskStore::open(dir.path()).unwrap();
        assert!(matches!(typed(store.keys(everything(), 99)), StorageError::Damaged { .. }));
        assert!(matches!(store.verify(), Err(StorageError::Damaged { .. })));
    }
}

proptest! {
    #[test]
    fn whatever_becomes_of_the_unsynced_tail_the_synced_part_is_kept(
        synced in vec((vec(any::<u8>(), 0..200), any::<bool>()), 0..8),
        unsynced in vec(vec(any::<u8>(), 0..200), 1..8),
        holes in vec((any::<prop::sample::Index>(), 1..100usize, any::<u8>()), 0..4),
    ) {
        let key = &b"key"[..];
        let synced = synced.iter().map(|(value, sync)| (key, &value[..], *sync));
        let synced = synced.chain([(key, key, true)]);
        let durable = write_segment(synced.clone()).len();
        let whole = write_segment(synced.chain(unsynced.iter().map(|v| (key, &v[..], false))));
        let mut bytes = whole.clone();
        for (at, len, fill) in holes {
            let start = durable + at.index(whole.len() - durable);
            bytes[start..whole.len().min(start + len)].fill(fill);
        }
        let kept = read_segment(&bytes).unwrap();
        prop_assert!(kept >= durable && bytes[..kept] == whole[..kept]);
        prop_assert_eq!(kept == whole.len(), bytes == whole);
    }
}

#[test]
fn small_values_are_compressed_where_that_makes_them_shorter() {
    for (value, shrinks) in [(vec![7; 900], true), (noise(0, 900), false), (vec![7; 20_000], false)]
    {
        let (dir, record) = (TempDir::new().unwrap(), record("k", value));
        DiskStore::create(dir.path()).unwrap().append(std::slice::from_ref(&record)).unwrap();
        let written = fs::read(segment(dir.path(), 1)).unwrap().len() - 2 * HEADER_BYTES;
        assert!(if shrinks { written < 100 } else { written == frame_len(&record) });
        assert_eq!(DiskStore::open(dir.path()).unwrap().get(b"k").unwrap(), Some(record.value));
    }
}

#[test]
fn zeros_are_laid_ahead_of_small_syncs_but_not_of_large_ones() {
    for (value_bytes, zeros) in [(100, true), (1 << 20, false)] {
        let dir = TempDir::new().unwrap();
        let store = DiskStore::create(dir.path()).unwrap();
        let record = record("k", vec![1; value_bytes]);
        let written = (HEADER_BYTES + frame_len(&record)).next_multiple_of(4096) as u64;
        store.append(&[record]).unwrap();
        store.sync().unwrap();
        assert_eq!(fs::metadata(segment(dir.path(), 1)).unwrap().len() > written, zeros);
    }
}
