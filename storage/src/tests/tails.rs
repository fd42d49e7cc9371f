//! The end of the journal, which nothing may vouch for: a torn write never costs the voting record, and
//! damage never brings back an earlier one.

use std::iter::{once, repeat_n};

use rustix::io::Errno;

use super::*;
use crate::journal::atoms::ATOM_BYTES;
use crate::journal::frame::HEADER_BYTES;
use crate::journal::parity::SECTOR_BYTES;
use crate::journal::writer::mark_lost;
use crate::journal::{Journal, directory};

fn vote(value: impl AsRef<[u8]>) -> Record {
    record(rota_engine::first_record().key, value)
}

/// A killed store without parity, whose last sync holds only `last` and begins at `start`. Gives the
/// end of that too.
fn killed(start: usize, last: &[Record]) -> (TempDir, usize) {
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap();
    let end = || store.records.write(|writer| Ok(writer.end as usize)).unwrap();
    store.append(&[vote("earlier")]).unwrap();
    let mut filler = noise(0, start - end() - HEADER_BYTES - 1);
    filler.iter_mut().for_each(|byte| *byte |= 1);
    store.append(&[record("f", filler)]).and_then(|()| store.sync()).unwrap();
    assert_eq!(end(), start);
    store.append(last).and_then(|()| store.sync()).unwrap();
    let image = copy(dir.path());
    spoil(&segment(image.path(), 1), |bytes| bytes.truncate(end() + 2 * ATOM_BYTES));
    (image, end())
}

fn is_garbled(dir: &Path, change: impl FnOnce(&mut Vec<u8>)) -> bool {
    let (path, salt) = (segment(dir, 1), directory::check(dir).unwrap().salt);
    let whole = fs::read(&path).unwrap();
    edit(&path, change);
    let scan = Journal::new(dir, salt).scan(1).unwrap();
    fs::write(path, whole).unwrap();
    scan.garbled
}

fn assert_told_apart(start: usize, last: &[Record], step: usize) {
    let (image, end) = killed(start, last);
    let dir = image.path();
    for at in (start..end).step_by(step) {
        assert!(is_garbled(dir, |bytes| bytes[at] ^= 0x55), "a change at {at} after {start}");
        assert!(!is_garbled(dir, |bytes| bytes.truncate(at)), "a cut at {at} after {start}");
    }
    for atom in start / ATOM_BYTES..end.div_ceil(ATOM_BYTES) {
        let part = start.max(atom * ATOM_BYTES)..(atom + 1) * ATOM_BYTES;
        assert!(!is_garbled(dir, |bytes| bytes[part.clone()].fill(0)), "{part:?} unwritten");
        assert!(is_garbled(dir, |bytes| bytes[part.clone()].fill(0xa5)), "{part:?} garbled");
    }
}

#[test]
fn a_short_record_that_ends_in_zeros_is_told_from_a_torn_one_wherever_it_lies() {
    for before_atom in (1..80).step_by(3).chain([120]) {
        for key in [vote("").key, vec![9, 0, 0, 0, 0, 0, 0, 0, 0]] {
            let last = [record(key, [[7; 12], [0; 12]].concat())];
            assert_told_apart(2 * ATOM_BYTES - before_atom, &last, 1);
        }
    }
}

#[test]
fn a_value_with_blank_atoms_of_its_own_is_told_from_a_torn_one() {
    let value = [noise(1, 9000), vec![0; 2000], noise(2, 9000), vec![0; 700]].concat();
    assert_told_apart(1000, &[record("batch", value), vote("the latest")], 211);
}

#[test]
fn a_killed_store_without_its_last_sector_and_its_parity_shows_no_earlier_vote() {
    for is_unreadable in [false, true] {
        let (image, _) = killed(SECTOR_BYTES, &[vote("the latest")]);
        let path = segment(image.path(), 1);
        if is_unreadable {
            faults::fail_for_good(&path, SECTOR_BYTES);
        } else {
            edit(&path, |bytes| bytes[SECTOR_BYTES..].fill(7));
        }
        let store = DiskStore::open(image.path()).unwrap();
        faults::mend();
        let error = store.get(&vote("").key).unwrap_err();
        assert!(store.is_damage(&*error), "{error}");
    }
}

#[test]
fn a_power_cut_while_a_garbled_tail_is_dropped_shows_no_earlier_vote() {
    let (image, end) = killed(ATOM_BYTES, &[vote(noise(0, 2 * ATOM_BYTES))]);
    let (dir, path) = (image.path(), segment(image.path(), 1));
    edit(&path, |bytes| bytes[end - 1] ^= 1);
    let (before, file) = (fs::read(&path).unwrap(), fs::File::options().write(true).open(&path));
    let journal = Journal::new(dir, directory::check(dir).unwrap().salt);
    mark_lost(&journal, 1, &file.unwrap(), ATOM_BYTES as u32, &before[..ATOM_BYTES]).unwrap();
    edit(&path, |bytes| {
        assert!(bytes.len() == SECTOR_BYTES && !bytes[2 * ATOM_BYTES..].contains(&0));
        // Of the write that drops the tail, only the later atoms reach the disk.
        bytes[2 * ATOM_BYTES..].fill(0);
    });
    assert_damaged(&DiskStore::open(dir).unwrap(), &vote("").key);
}

#[test]
fn a_read_that_fails_for_a_while_costs_no_record() {
    let (image, _) = killed(SECTOR_BYTES + 99, &[record("k", noise(0, 9000)), vote("the latest")]);
    let mut refused = 0;
    // In the part that was synced and in the rest, from each read of a start on.
    for (offset, spared) in [1, 2].into_iter().flat_map(|n| (0..8).map(move |spared| (n, spared))) {
        for error in [Errno::IO, Errno::NOMEM] {
            let dir = copy(image.path());
            let errors = repeat_n(None, spared).chain(repeat_n(Some(error), 2));
            faults::fail(&segment(dir.path(), 1), offset * SECTOR_BYTES, errors);
            refused += usize::from(DiskStore::open(dir.path()).is_err());
            faults::mend();
            let store = DiskStore::open(dir.path()).unwrap();
            store.scrub().unwrap();
            assert_eq!(contents(&store)[&vote("").key], "the latest", "{offset}, {spared}");
        }
    }
    assert!(refused > 4);
}

#[test]
fn a_start_that_cannot_read_a_synced_head_does_not_call_it_damage() {
    let (image, _) = killed(2 * SECTOR_BYTES, &[vote("the latest")]);
    faults::fail_for_good(&segment(image.path(), 1), 0);
    let error = DiskStore::open(image.path()).err();
    assert!(matches!(error, Some(StorageError::Io { .. })), "{error:?}");
}

#[test]
fn a_failed_read_is_not_called_damage() {
    let (image, _) = killed(1000, &[vote("the latest")]);
    let store = DiskStore::open_read_only(image.path()).unwrap();
    let path = segment(image.path(), 1);
    faults::fail_for_good(&path, 0);
    assert!(!store.is_damage(&*store.get(b"f").unwrap_err()));
    // The parity might have restored this.
    edit(&path, |bytes| bytes[900] ^= 1);
    faults::fail(&path, 0, once(None).chain(once(Some(Errno::NOMEM))));
    assert!(!store.is_damage(&*store.get(b"f").unwrap_err()));
    assert!(store.is_damage(&*store.get(b"f").unwrap_err()));
}

#[test]
fn a_failed_read_of_a_sealed_segment_without_a_key_list_is_not_called_damage() {
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap();
    store.append(&[record("k", noise(0, 2 * SECTOR_BYTES))]).unwrap();
    store.records.seal(1).unwrap();
    drop(store);
    fs::remove_dir_all(dir.path().join("index")).unwrap();
    spoil(&segment(dir.path(), 1), |_| {});
    let store = DiskStore::open_read_only(dir.path()).unwrap();
    faults::fail_for_good(&segment(dir.path(), 1), 0);
    assert!(!store.is_damage(&*store.get(b"k").unwrap_err()));
    faults::mend();
    assert!(store.get(b"k").unwrap().is_some());
}

#[test]
#[cfg(target_os = "linux")]
fn blocks_are_allocated_ahead_of_the_writer_and_given_back_at_a_seal() {
    use std::os::unix::fs::MetadataExt;
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap();
    let ahead = || {
        let file = fs::metadata(segment(dir.path(), 1)).unwrap();
        (file.blocks() * 512).saturating_sub(file.len())
    };
    for len in [100, 3 << 20] {
        store.append(&[record("k", noise(0, len))]).and_then(|()| store.sync()).unwrap();
        assert!(ahead() > 100_000);
    }
    store.records.seal(1).unwrap();
    assert!(ahead() < 100_000);
}
