//! Opening the store's directory.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use super::*;

pub fn contents(dir: &Path) -> BTreeMap<PathBuf, Digest> {
    let paths = fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path());
    let within = |path: PathBuf| match fs::read(&path) {
        Ok(bytes) => [(path, hash(&bytes))].into(),
        Err(_) => contents(&path),
    };
    paths.flat_map(within).collect()
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let dir = tempfile::tempdir().unwrap();
    drop(KvStore::open(dir.path()).unwrap());
    fs::write(dir.path().join("format"), "3\n").unwrap();
    let before = contents(dir.path());
    assert!(matches!(KvStore::open(dir.path()), Err(KvError::NewerFormat { found: 3, .. })));
    assert_eq!(contents(dir.path()), before);
}

#[test]
fn a_store_that_is_open_cannot_be_opened_again() {
    let dir = tempfile::tempdir().unwrap();
    let _first = KvStore::open(&dir.path().join("data/kv")).unwrap();
    assert!(matches!(KvStore::open(&dir.path().join("data/kv")), Err(KvError::Database(_))));
}

#[test]
fn a_crash_during_creation_needs_no_help() {
    let dir = tempfile::tempdir().unwrap();
    fs::write(dir.path().join("format.new"), "").unwrap();
    assert_eq!(KvStore::open(dir.path()).unwrap().last_applied(), store().last_applied());
}

#[test]
fn every_sort_of_load_leads_to_a_checkpoint_and_not_at_once() {
    for (block, due) in [
        (vec![], 8192),
        (vec![(0, vec![]); 1 << 16], 64),
        (vec![(0, vec![0; 8 << 20])], 32),
        (vec![get("k"); 1 << 12], 16),
        (vec![put("k", &vec![0; 1 << 20]); 16], 16),
    ] {
        let dir = tempfile::tempdir().unwrap();
        let mut store = KvStore::open(dir.path()).unwrap();
        for _ in 0..=due {
            apply(&mut store, 0, &block);
        }
        drop(store);
        assert_eq!(KvStore::open(dir.path()).unwrap().last_applied().0, Height(due));
    }
}

#[test]
fn changes_that_fill_memory_lead_to_a_checkpoint() {
    let mut store = store();
    for key in 0..12 {
        apply(&mut store, 0, &[put(&key.to_string(), &vec![0; 1 << 20])]);
    }
    assert_eq!(last_checkpoint(store.1.path()).unwrap().0, Height(8));
}

#[test]
fn what_is_not_the_stores_own_is_left_alone() {
    let Temporary(mut store, dir) = store();
    apply(&mut store, 0, &[put("k", b"v")]);
    store.flush().unwrap();
    drop(store);
    fs::create_dir(dir.path().join("state/lost+found")).unwrap();
    for name in ["state/notes.txt", "state/00-09.run"] {
        fs::write(dir.path().join(name), "text").unwrap();
    }
    let before = contents(dir.path());
    assert_eq!(KvStore::open(dir.path()).unwrap().last_applied().0, Height(1));
    assert_eq!(contents(dir.path()), before);
}

#[test]
fn checkpoints_and_merges_never_look_like_damage_from_beside_the_store() {
    let Temporary(mut store, dir) = store();
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| while verify(dir.path()).unwrap() < Some(Height(150)) {});
        for key in (0..).take_while(|_| !reader.is_finished()) {
            apply(&mut store, 0, &[put(&(key % 20).to_string(), &[key as u8; 3000])]);
            store.flush().unwrap();
        }
    });
}
