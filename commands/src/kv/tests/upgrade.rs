//! Stores and snapshots of format 1. The process tests run those that a release wrote.

use std::fs;

use redb::Database;
use rota_engine::Snapshots;

use super::snapshots::export;
use super::*;
use crate::kv::codec::encode;
use crate::kv::commitment::bucket_of;
use crate::kv::record::Entry;
use crate::kv::snapshot::{Contents, Item};
use crate::kv::upgrade::{CHECKPOINT, RECORDS, VALUES};

/// What `snapshot` holds, as format 1 has it: an entry for each value, and all records first.
fn with_entries(mut snapshot: &[u8]) -> (Digest, Counters, Vec<Item>) {
    let Contents { root, counters, items, .. } = Contents::read(&mut snapshot).unwrap();
    let mut all = Vec::new();
    for item in items.map(Result::unwrap) {
        if let Item::Value { key, value } = &item {
            all.push(Item::Record {
                class: 0,
                name: key.clone(),
                encoded: encode(&Entry::of(value)),
            });
        }
        all.push(item);
    }
    all.sort_by_key(|item| match item {
        Item::Record { class, name, .. } => (bucket_of(name), *class, name.clone()),
        _ => (u16::MAX, 0, Vec::new()),
    });
    (root, counters, all)
}

/// Writes a store in `dir`. Gives its file as a crash would leave it, and its snapshot.
fn old_store(dir: &Path) -> (Vec<u8>, Vec<u8>) {
    let mut source = store();
    damage::fill_in_format(1, &mut source);
    let snapshot = export(&mut source);
    let (root, counters, items) = with_entries(&snapshot);
    let database = Database::create(dir.join("state.redb")).unwrap();
    let transaction = database.begin_write().unwrap();
    for item in items {
        match item {
            Item::Record { class, name, encoded } => {
                let address = (bucket_of(&name), class, &name[..]);
                transaction.open_table(RECORDS).unwrap().insert(address, &encoded[..]).unwrap();
            }
            Item::Value { key, value } => {
                transaction.open_table(VALUES).unwrap().insert(&key[..], &value[..]).unwrap();
            }
            Item::End => {}
        }
    }
    let checkpoint = encode(&(Height(1), root, counters));
    transaction.open_table(CHECKPOINT).unwrap().insert((), &checkpoint[..]).unwrap();
    transaction.commit().unwrap();
    fs::write(dir.join("format"), "1\n").unwrap();
    (fs::read(dir.join("state.redb")).unwrap(), snapshot)
}

fn assert_opens_with(dir: &Path, snapshot: &[u8]) {
    let mut store = KvStore::open(dir).unwrap();
    assert_eq!(store.last_applied().0, Height(1));
    assert!(export(&mut store) == snapshot && passes_a_scrub(&store));
    assert_eq!(fs::read_to_string(dir.join("format")).unwrap(), "2\n");
    assert_eq!(files::contents(dir).len(), 2);
}

#[test]
fn an_old_snapshot_is_imported() {
    let mut source = store();
    apply_old(&mut source, 7, &snapshots::first_block());
    let snapshot = export(&mut source);
    let (root, counters, items) = with_entries(&snapshot);
    let mut old = encode(&(1u8, root, counters));
    old.extend(items.iter().chain([&Item::End]).flat_map(encode));
    // These are the very bytes that release 0.1.0 writes.
    assert_eq!(
        hash(&old).to_string(),
        "2765c0c244c4aa5ecdb688591b74ced2390f17c2d53810c15477634633a1ef63"
    );
    let mut joined = store();
    joined.import(Height(1), &mut &old[..]).unwrap();
    assert_eq!(export(&mut joined), snapshot);
}

#[test]
fn an_old_store_opens_whole_whether_it_was_closed_or_not() {
    for crashed in [false, true] {
        let (dir, scratch) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
        let (unclosed, snapshot) = old_store(dir.path());
        if crashed {
            fs::write(dir.path().join("state.redb"), unclosed).unwrap();
        }
        let before = files::contents(dir.path());
        assert!(changes_in_place(dir.path()).unwrap());
        assert_eq!(verify(dir.path()).unwrap(), Some(Height(1)));
        assert!(export(&mut KvStore::open_copy(dir.path(), scratch.path()).unwrap()) == snapshot);
        assert_eq!(files::contents(dir.path()), before);
        assert_opens_with(dir.path(), &snapshot);
        assert_opens_with(dir.path(), &snapshot);
    }
}

#[test]
fn a_crash_at_any_step_of_the_upgrade_loses_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (old, snapshot) = old_store(dir.path());
    assert_opens_with(dir.path(), &snapshot);
    let run = runs(dir.path()).remove(0);
    let new = fs::read(&run).unwrap();
    for (format, path, bytes) in
        [("1", &run.with_extension("new"), &new[..9999]), ("1", &run, &new), ("2\n", &run, &new)]
    {
        fs::remove_file(&run).unwrap();
        fs::write(dir.path().join("state.redb"), &old).unwrap();
        fs::write(dir.path().join("format"), format).unwrap();
        fs::write(path, bytes).unwrap();
        assert_eq!(verify(dir.path()).unwrap(), Some(Height(1)));
        assert_opens_with(dir.path(), &snapshot);
    }
}

#[test]
fn damage_in_an_old_store_is_not_carried_over() {
    let dir = tempfile::tempdir().unwrap();
    let (_, snapshot) = old_store(dir.path());
    let (file, empty) = (dir.path().join("state.redb"), export(&mut store()));
    let old = fs::read(&file).unwrap();
    let pages = old.chunks(4096).enumerate().filter(|(_, page)| page[0] != 0).step_by(2);
    let offsets = pages.map(|(page, _)| page * 4096 + page % 16);
    let mut found = 0;
    for offset in offsets.chain((0..320).step_by(17)) {
        fs::write(&file, &old).unwrap();
        fs::write(dir.path().join("format"), "1").unwrap();
        damage::flip(&file, offset as u64);
        let opened = export(&mut KvStore::open(dir.path()).unwrap());
        let is_found = is_rebuilding(dir.path());
        end_rebuild(dir.path()).unwrap();
        assert!(opened == empty || (opened == snapshot && !is_found), "offset {offset}");
        found += usize::from(is_found);
    }
    assert!(found > 10, "{found}");
}
