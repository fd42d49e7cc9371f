//! Bytes of the store's files that change, while it is closed and while it is open.

use std::fs;
use std::os::unix::fs::FileExt;

use rota_engine::Snapshots;

use super::*;
use crate::kv::disk::damage::Damage;
use crate::kv::disk::table::Table;
use crate::kv::rows::{self, LONG_VALUE};
use crate::kv::state::State;

pub const KEYS: usize = 150;

fn value(key: usize) -> Vec<u8> {
    vec![key as u8; if key == 0 { 9000 } else { key }]
}

fn once(key: usize) -> Raw {
    raw(Operation::Put(write(&format!("key{key}"), Some(&format!("id{key}"))), &value(key)))
}

/// Stores every sort of row, and enough for several blocks.
pub fn fill(store: &mut KvStore) {
    fill_in_format(2, store);
}

pub fn fill_in_format(format: u32, store: &mut KvStore) {
    let pair = committee(&[1, 1]);
    let next = CommitteeSpec { epoch: rota_engine::Epoch(1), ..pair.spec().clone() };
    let approval = Approval::sign(&pair, next, 0, &key(0)).unwrap().to_bytes();
    let writes = (0..KEYS).map(once).map(|one| if format == 1 { in_format_1(one) } else { one });
    let block: Vec<_> = writes.chain([(2, approval)]).collect();
    apply_in_format(format, store, (true, 0), &block, &mut Context::detached(&pair)).unwrap();
    store.flush().unwrap();
}

/// Reads, retries, expires and exports all that [`fill`] stored, and gives what each step showed.
/// It ends at the first error.
fn exercise(store: &mut KvStore) -> (Vec<Digest>, Result<(), KvError>) {
    let mut seen = vec![root(store)];
    let gets: Vec<_> = (0..KEYS + 5).map(|key| get(&format!("key{key}"))).collect();
    let retries: Vec<_> = (0..KEYS).step_by(7).map(once).collect();
    let mut run = || {
        for (now, block) in [(1, &gets[..]), (1, &retries), (LIFETIME, &[])] {
            let applied = try_apply(store, true, now, block, &mut Context::detached(&SOLO))?;
            seen.push(applied.root);
            seen.extend(applied.replies.values().map(|reply| hash(reply)));
        }
        let mut snapshot = Vec::new();
        let exported = store.export().and_then(|export| export(&mut snapshot));
        exported.map_err(|error| *error.downcast::<KvError>().unwrap())?;
        seen.push(hash(&snapshot));
        Ok(())
    };
    let outcome = run();
    (seen, outcome)
}

/// A closed store, and the name and the bytes of its only run.
fn filled() -> (TempDir, PathBuf, Vec<u8>) {
    let Temporary(mut store, dir) = store();
    fill(&mut store);
    let run = runs(dir.path()).remove(0);
    let image = fs::read(&run).unwrap();
    (dir, run, image)
}

/// A store's directory in which `image` is the only run.
fn holding(image: &[u8]) -> (TempDir, PathBuf) {
    let Temporary(_, dir) = store();
    let run = dir.path().join("state/0-0.run");
    fs::write(&run, image).unwrap();
    (dir, run)
}

pub fn flip(file: &Path, offset: u64) {
    let file = fs::File::options().read(true).write(true).open(file).unwrap();
    let mut byte = [0];
    file.read_exact_at(&mut byte, offset).unwrap();
    file.write_all_at(&[byte[0] ^ 1 << (offset % 8)], offset).unwrap();
}

/// Some in each block of rows, in the index and in the summary, and many in the trailer.
fn offsets(image: &[u8]) -> impl Iterator<Item = u64> {
    let length = image.len() as u64;
    (0..length - 4000)
        .step_by(2039)
        .chain((length - 4000..length - 24).step_by(701))
        .chain((length - 24..length).step_by(3))
}

#[test]
fn a_changed_byte_anywhere_gives_no_wrong_answer_and_is_found() {
    let (dir, _, image) = filled();
    let (truth, outcome) = exercise(&mut KvStore::open(dir.path()).unwrap());
    outcome.unwrap();
    let (mut at_open, mut in_use, mut by_scrub) = (0, 0, 0);
    for (offset, is_open) in offsets(&image).flat_map(|offset| [(offset, false), (offset, true)]) {
        let (dir, run) = holding(&image);
        let open = is_open.then(|| KvStore::open(dir.path()).unwrap());
        flip(&run, offset);
        let mut store = open.unwrap_or_else(|| KvStore::open(dir.path()).unwrap());
        if is_rebuilding(dir.path()) {
            assert_eq!(store.last_applied().0, Height(0));
            at_open += 1;
            continue;
        }
        let (seen, outcome) = exercise(&mut store);
        assert!(truth.starts_with(&seen), "offset {offset}");
        match outcome {
            Err(KvError::Damaged(_)) => in_use += 1,
            // Nothing read those bytes, and a merge may have replaced them since.
            Ok(()) => by_scrub += usize::from(!passes_a_scrub(&store)),
            Err(error) => panic!("offset {offset}: {error}"),
        }
    }
    assert!(at_open > 10 && in_use > 10 && by_scrub > 0, "{at_open}, {in_use}, {by_scrub}");
}

#[test]
fn verifying_finds_any_changed_byte_and_changes_none() {
    let (dir, run, image) = filled();
    for offset in offsets(&image) {
        flip(&run, offset);
        assert!(matches!(verify(dir.path()), Err(KvError::Damaged(_))), "offset {offset}");
        flip(&run, offset);
    }
    assert_eq!(verify(dir.path()).unwrap(), Some(Height(1)));
    assert!(fs::read(run).unwrap() == image);
}

#[test]
fn a_sector_that_is_lost_or_misplaced_is_not_taken_for_data() {
    let (_, _, image) = filled();
    let at = image.windows(100).position(|bytes| bytes == value(100)).unwrap() / 512 * 512;
    for other in [&[0; 512], &image[at + 512..][..512]] {
        let (dir, run) = holding(&[&image[..at], other, &image[at + 512..]].concat());
        let mut store = KvStore::open(dir.path()).unwrap();
        let (_, outcome) = exercise(&mut store);
        assert!(matches!(outcome, Err(KvError::Damaged("a block fails its checksum"))), "{run:?}");
    }
}

#[test]
fn a_run_that_is_missing_or_has_the_name_of_another_is_damage() {
    let (dir, first, _) = filled();
    let mut store = KvStore::open(dir.path()).unwrap();
    apply(&mut store, 0, &[put("k", b"v")]);
    store.flush().unwrap();
    drop(store);
    let second = runs(dir.path()).remove(1);
    fs::remove_file(&first).unwrap();
    assert!(matches!(verify(dir.path()), Err(KvError::Damaged("one of its files is missing"))));
    fs::rename(second, first).unwrap();
    assert!(matches!(verify(dir.path()), Err(KvError::Damaged("a block fails its checksum"))));
}

#[test]
fn a_merge_does_not_give_damage_a_true_checksum() {
    let (dir, run, _) = filled();
    flip(&run, 9000);
    let mut store = KvStore::open(dir.path()).unwrap();
    while !store.reader().is_damaged() {
        assert!(store.last_applied().0 < Height(20), "no merge found it");
        let key = format!("more{}", store.last_applied().0);
        apply(&mut store, 0, &[put(&key, &[0; 9000])]);
        let settle = |state: &mut State| {
            state.checkpoint()?;
            state.records().map(|records| records.table.wait_for_merges())
        };
        store.with(settle).unwrap();
    }
    assert!(run.exists());
}

#[tokio::test]
async fn a_store_that_was_found_damaged_refuses_everything_and_opens_empty() {
    let (dir, run, image) = filled();
    let mut open = KvStore::open(dir.path()).unwrap();
    let (reader, export) = (open.reader(), open.export().unwrap());
    assert!(passes_a_scrub(&open) && reader.is_sound());
    flip(&run, image.len() as u64 / 2);
    assert!(!passes_a_scrub(&open) && !reader.is_sound());
    reader.damaged().await;
    assert!(matches!(reader.get("key1".into()).await, Err(KvError::Damaged(_))));
    assert!(export(&mut Vec::new()).is_err() && open.flush().is_err());
    drop(open);
    assert!(is_rebuilding(dir.path()));
    assert_eq!(KvStore::open(dir.path()).unwrap().last_applied(), store().last_applied());
}

fn assert_set_aside(dir: &Path, image: &[u8]) {
    assert_eq!(KvStore::open(dir).unwrap().last_applied(), store().last_applied());
    assert!(fs::read(dir.join("state.damaged/0-0.run")).unwrap() == image);
}

#[test]
fn a_file_that_was_cut_short_or_overwritten_opens_empty() {
    let (_, _, image) = filled();
    let cuts = [0, 7, 100, image.len() - 24, image.len() - 1].map(|end| image[..end].to_vec());
    for bytes in cuts.into_iter().chain([vec![0; image.len()], vec![7; image.len()]]) {
        assert_set_aside(holding(&bytes).0.path(), &bytes);
    }
}

#[test]
fn a_store_whose_format_file_is_garbled_or_gone_opens_empty() {
    for garbled in [&b""[..], b"0\n", b"r\n", b"\xb2\n"].map(Some).into_iter().chain([None]) {
        let (dir, _, image) = filled();
        let file = dir.path().join("format");
        garbled.map_or_else(|| fs::remove_file(&file), |bytes| fs::write(&file, bytes)).unwrap();
        KvStore::check_format(dir.path()).unwrap();
        assert!(matches!(verify(dir.path()), Err(KvError::Damaged(_))));
        assert_set_aside(dir.path(), &image);
        assert_eq!(fs::read_to_string(dir.path().join("format")).unwrap(), "2\n");
    }
}

/// Behind a true checksum, as after a fault in memory.
#[test]
fn a_long_value_that_differs_from_its_entry_is_neither_read_nor_exported() {
    let (dir, ..) = filled();
    let mut table = Table::open(&dir.path().join("state"), &Damage::default()).unwrap();
    table.set(&rows::key(LONG_VALUE, b"key0"), Some(&[1; 9000]));
    table.checkpoint(&table.summary().unwrap(), 1 << 30).unwrap();
    drop(table);
    assert!(matches!(verify(dir.path()), Err(KvError::Damaged("a key has lost its value"))));
    let mut store = KvStore::open(dir.path()).unwrap();
    let read = try_apply(&mut store, true, 0, &[get("key0")], &mut Context::detached(&SOLO));
    assert!(matches!(read, Err(KvError::Damaged(_))), "{read:?}");
}
