//! Stores of format 1, which is a plain redb file. The process tests run one that a release wrote.

use std::fs;
use std::path::Path;

use super::*;
use crate::kv::disk::checked::CheckedFile;
use crate::kv::disk::directory::{DAMAGED, STATE};
use crate::kv::state::State;

/// Writes one in `dir`. Gives its file as a crash would leave it, and its snapshot.
fn plain(dir: &Path) -> (Vec<u8>, Vec<u8>) {
    let state = State::load(Database::create(dir.join(STATE)).unwrap()).unwrap();
    let scrubber = CheckedFile::new(InMemoryBackend::new(), Damage::default()).scrubber();
    let mut store = KvStore::new(Loaded { state, damage: Damage::default(), scrubber }, None);
    damage::fill(&mut store);
    fs::write(dir.join("format"), "1\n").unwrap();
    (fs::read(dir.join(STATE)).unwrap(), snapshots::export(&mut store))
}

fn assert_opens_with(dir: &Path, snapshot: &[u8]) {
    let mut store = KvStore::open(dir).unwrap();
    assert_eq!(store.last_applied().0, Height(1));
    assert!(snapshots::export(&mut store) == snapshot && passes_a_scrub(&store));
    assert_eq!(fs::read_to_string(dir.join("format")).unwrap(), "2\n");
    assert_eq!(files::contents(dir).len(), 2);
}

#[test]
fn an_old_store_opens_whole_whether_it_was_closed_or_not() {
    for crashed in [false, true] {
        let dir = tempfile::tempdir().unwrap();
        let (unclosed, snapshot) = plain(dir.path());
        if crashed {
            fs::write(dir.path().join(STATE), unclosed).unwrap();
        }
        let before = files::contents(dir.path());
        assert_eq!(verify(dir.path()).unwrap(), Some(Height(1)));
        assert_eq!(files::contents(dir.path()), before);
        assert_opens_with(dir.path(), &snapshot);
        assert_opens_with(dir.path(), &snapshot);
    }
}

#[test]
fn a_crash_at_any_step_of_the_upgrade_loses_nothing() {
    let dir = tempfile::tempdir().unwrap();
    let (old, snapshot) = plain(dir.path());
    assert_opens_with(dir.path(), &snapshot);
    let new = fs::read(dir.path().join(STATE)).unwrap();
    for (format, name, bytes) in [
        ("1", "state.new", &new[..9999]),
        ("1", "state.upgraded", &new),
        ("2\n", "state.upgraded", &new),
    ] {
        fs::write(dir.path().join(STATE), &old).unwrap();
        fs::write(dir.path().join("format"), format).unwrap();
        fs::write(dir.path().join(name), bytes).unwrap();
        assert_eq!(verify(dir.path()).unwrap(), Some(Height(1)));
        assert_opens_with(dir.path(), &snapshot);
    }
}

#[test]
fn damage_in_an_old_store_is_not_carried_over() {
    let dir = tempfile::tempdir().unwrap();
    let (_, snapshot) = plain(dir.path());
    let (file, empty) = (dir.path().join(STATE), snapshots::export(&mut store()));
    let old = fs::read(&file).unwrap();
    let pages = old.chunks(4096).enumerate().filter(|(_, page)| page[0] != 0).step_by(7);
    let offsets = pages.map(|(page, _)| page * 4096 + page % 16);
    let mut found = 0;
    for offset in offsets.chain((0..320).step_by(17)) {
        fs::write(&file, &old).unwrap();
        fs::write(dir.path().join("format"), "1").unwrap();
        damage::flip(&file, offset as u64);
        let opened = snapshots::export(&mut KvStore::open(dir.path()).unwrap());
        let is_found = fs::remove_file(dir.path().join(DAMAGED)).is_ok();
        assert!(opened == empty || (opened == snapshot && !is_found), "offset {offset}");
        found += usize::from(is_found);
    }
    assert!(found > 10, "{found}");
}
