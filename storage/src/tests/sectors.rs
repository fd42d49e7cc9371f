//! One bad sector costs no record, wherever it is.

use std::os::unix::fs::FileExt;

use super::*;
use crate::journal::parity::{GROUP_BYTES, SECTOR_BYTES};

const LIMITS: Limits = Limits { bytes: GROUP_BYTES + 2 * SECTOR_BYTES, keys: 1000 };

/// An open store with a sealed segment of two groups. Its last sync holds only the latest vote.
fn running() -> (TempDir, DiskStore, Model) {
    let (dir, mut model) = (TempDir::new().unwrap(), Model::new());
    let store = DiskStore::create(dir.path()).unwrap().with_limits(LIMITS);
    for n in 0..42 {
        let block = record(format!("block {n}"), noise(n, [300, 20_000, 900][n % 3]));
        append(&store, &mut model, &[block, record("vote", format!("view {n}"))]);
        store.sync().unwrap();
    }
    append(&store, &mut model, &[record("vote", "the latest")]);
    store.sync().unwrap();
    assert_eq!(store.records.index.active(), 2);
    wait_for_index(&store);
    (dir, store, model)
}

fn overwrite(file: &Path, offset: usize, bytes: &[u8]) {
    let file = fs::File::options().write(true).open(file).unwrap();
    let len = bytes.len().min(file.metadata().unwrap().len() as usize - offset);
    file.write_all_at(&bytes[..len], offset as u64).unwrap();
}

fn parity(dir: &Path, number: u64) -> PathBuf {
    segment(dir, number).with_extension("parity")
}

#[test]
fn no_record_is_lost_with_any_one_sector_or_byte_of_a_killed_store() {
    let (dir, store, model) = running();
    let end = store.records.write(|writer| Ok(writer.end as usize)).unwrap();
    let image = copy(dir.path());
    // So that the sealed segment's own heads are needed.
    fs::remove_dir_all(image.path().join("index")).unwrap();
    let mut cases = 0;
    for (path, bytes) in files(image.path()) {
        let used = bytes.iter().rposition(|byte| *byte != 0).map_or(0, |last| last + SECTOR_BYTES);
        for start in (0..bytes.len().min(used + 1)).step_by(SECTOR_BYTES) {
            let at = start + (cases * 37) % SECTOR_BYTES.min(bytes.len() - start);
            let fill = if cases % 2 == 0 { vec![0; SECTOR_BYTES] } else { noise(at, SECTOR_BYTES) };
            for (offset, damage) in [(start, fill), (at, vec![!bytes[at]])] {
                let dir = copy(image.path());
                overwrite(&dir.path().join(path.file_name().unwrap()), offset, &damage);
                let store = DiskStore::open(dir.path()).unwrap();
                let vote = rota_engine::first_record();
                let mut model = model.clone();
                if store.get(&vote.key).is_err() {
                    // No parity covers what follows the last frame, where a later sync may have been.
                    assert!(path == segment(image.path(), 2) && offset + damage.len() > end);
                    append(&store, &mut model, &[vote]);
                }
                assert!(contents(&store) == model, "{path:?} at {offset}");
            }
            cases += 1;
        }
    }
    assert!(cases > 70);
}

#[test]
fn the_latest_vote_survives_the_loss_of_its_sector_and_two_such_losses_are_refused() {
    let (dir, _store, _) = running();
    let bytes = fs::read(segment(dir.path(), 2)).unwrap();
    let last = bytes.iter().rposition(|byte| *byte != 0).unwrap() / SECTOR_BYTES * SECTOR_BYTES;
    let [one, two] = [1, 2].map(|sectors| {
        let (image, len) = (copy(dir.path()), sectors * SECTOR_BYTES);
        overwrite(&segment(image.path(), 2), last + SECTOR_BYTES - len, &vec![0; len]);
        image
    });
    assert_eq!(DiskStore::open(one.path()).unwrap().get(b"vote").unwrap().unwrap(), "the latest");
    assert!(bytes.starts_with(&fs::read(segment(one.path(), 2)).unwrap()[..last + 1]));
    // No later frame shows that these were synced. Only the parity tells them from a torn tail.
    assert!(matches!(refusal(two.path()), StorageError::Damaged { .. }));
}

#[test]
fn a_reader_reports_a_bad_sector_and_a_running_store_writes_it_back() {
    for number in [1, 2] {
        let (dir, store, model) = running();
        let (path, whole) = (segment(dir.path(), number), files(dir.path()));
        overwrite(&path, SECTOR_BYTES, &[7; SECTOR_BYTES]);
        let reader = DiskStore::open_beside_writer(dir.path()).unwrap();
        assert!(contents(&reader) == model);
        let error = reader.verify().unwrap_err();
        assert!(matches!(error, StorageError::Restorable { file, offset: 4096 } if file == path));
        assert!(fs::read(&path).unwrap() != whole[&path]);

        assert!(contents(&store) == model);
        assert!(fs::read(&path).unwrap() == whole[&path]);
    }
}

#[test]
fn the_scrub_restores_segments_parity_and_the_manifest_from_each_other() {
    let (dir, store, _) = running();
    let dir = dir.path();
    let truth = || files(dir).into_iter().filter(|(path, _)| path.parent() == Some(dir));
    let whole: Vec<_> = truth().collect();
    let faults: [&dyn Fn(); 7] = [
        &|| overwrite(&segment(dir, 1), GROUP_BYTES, &[1; 9]),
        &|| overwrite(&segment(dir, 2), 0, &[1; 9]),
        &|| overwrite(&parity(dir, 1), SECTOR_BYTES, &[1; SECTOR_BYTES]),
        &|| overwrite(&parity(dir, 2), 99, &[1; 9]),
        // As in format 1.
        &|| fs::remove_file(parity(dir, 1)).unwrap(),
        &|| overwrite(&dir.join("manifest"), 0, &[1; 9]),
        &|| overwrite(&dir.join("manifest"), SECTOR_BYTES, &[1; 9]),
    ];
    for (n, fault) in faults.iter().enumerate() {
        fault();
        store.scrub().unwrap();
        assert!(truth().eq(whole.iter().cloned()), "{n}");
    }
}

#[test]
fn parity_that_a_power_cut_left_behind_restores_what_it_covers_and_is_brought_up_to_date() {
    let (dir, store, mut model) = running();
    let stale = fs::read(parity(dir.path(), 2)).unwrap();
    append(&store, &mut model, &[record("late", noise(0, 3 * SECTOR_BYTES))]);
    store.sync().unwrap();
    let image = copy(dir.path());
    fs::write(parity(image.path(), 2), stale).unwrap();
    let end = store.records.write(|writer| Ok(writer.end as usize)).unwrap();
    for offset in [0, end / SECTOR_BYTES * SECTOR_BYTES - SECTOR_BYTES] {
        overwrite(&segment(image.path(), 2), offset, &[7; SECTOR_BYTES]);
        assert!(contents(&DiskStore::open(image.path()).unwrap()) == model);
    }
}

#[test]
fn after_a_power_cut_a_garbled_tail_loses_the_voting_record_and_a_torn_one_does_not() {
    let (dir, store, _) = running();
    let vote = |view| Record { value: noise(view, 2000).into(), ..rota_engine::first_record() };
    store.append(&[vote(1)]).and_then(|()| store.sync()).unwrap();
    let stale = fs::read(parity(dir.path(), 2)).unwrap();
    let start = store.records.write(|writer| Ok(writer.end as usize)).unwrap();
    store.append(&[vote(2)]).and_then(|()| store.sync()).unwrap();
    let (key, atom) = (vote(0).key, (start + 100).next_multiple_of(512));
    let torn = [(atom, vec![0; 512]), (start, vec![0; atom - start])];
    let garbled = [(atom, vec![1; 512]), (start + 9, vec![0xff]), (atom, vec![0; 9])];
    for (n, (offset, bytes)) in torn.iter().chain(&garbled).enumerate() {
        let image = copy(dir.path());
        fs::write(parity(image.path(), 2), &stale).unwrap();
        overwrite(&segment(image.path(), 2), *offset, bytes);
        for open in [DiskStore::open_read_only, DiskStore::open, DiskStore::open] {
            let store = open(image.path()).unwrap();
            if n < torn.len() {
                assert_eq!(store.get(&key).unwrap(), Some(vote(1).value));
            } else {
                assert_damaged(&store, &key);
            }
        }
    }
}

#[test]
fn a_reader_beside_the_writer_sees_what_was_synced_and_puts_off_pruning() {
    let (dir, store, model) = running();
    let snapshot = rota_engine::Height(1);
    store.put_chunk(snapshot, 0, b"chunk").unwrap();
    store.append(&[record("unsynced", "")]).unwrap();
    let reader = DiskStore::open_beside_writer(dir.path()).unwrap();
    let free = || store.prune(&|_| true).and_then(|()| store.keep_snapshots(&[])).unwrap();
    free();
    assert!(contents(&reader) == model && reader.get_chunk(snapshot, 0).unwrap().is_some());
    drop(reader);
    free();
    assert!(!segment(dir.path(), 1).exists() && !parity(dir.path(), 1).exists());
    assert_eq!(store.get_chunk(snapshot, 0).unwrap(), None);
}

#[test]
fn a_busy_writer_never_looks_damaged_to_a_reader_beside_it() {
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap().with_segment_bytes(8 << 10);
    std::thread::scope(|scope| {
        let reader = scope.spawn(|| {
            (0..30)
                .for_each(|_| DiskStore::open_beside_writer(dir.path()).unwrap().verify().unwrap())
        });
        for n in (0usize..).take_while(|_| !reader.is_finished()) {
            store
                .append(&[record(n.to_be_bytes(), noise(0, 500)), record("vote", [2; 99])])
                .unwrap();
            store.sync().unwrap();
            store.prune(&|key| key != b"vote").unwrap();
        }
    });
}

#[test]
fn a_parity_file_with_a_page_that_cannot_be_read_is_rebuilt_by_a_start_and_by_the_scrub() {
    let (dir, store, mut model) = running();
    let image = copy(dir.path());
    faults::fail_for_good(&parity(image.path(), 2), SECTOR_BYTES);
    drop(DiskStore::open(image.path()).unwrap());
    overwrite(&segment(image.path(), 2), 0, &[7; SECTOR_BYTES]);
    assert!(contents(&DiskStore::open(image.path()).unwrap()) == model);

    for number in [1, 2] {
        faults::fail_for_good(&parity(dir.path(), number), SECTOR_BYTES);
        store.scrub().unwrap();
        append(&store, &mut model, &[record("vote", [number as u8])]);
        store.sync().unwrap();
        overwrite(&segment(dir.path(), number), 0, &[7; SECTOR_BYTES]);
        assert!(contents(&DiskStore::open_beside_writer(dir.path()).unwrap()) == model);
        store.scrub().unwrap();
    }
}

#[test]
fn healing_the_sector_that_is_being_written_harms_nothing_after_its_last_sync() {
    let (dir, store, mut model) = running();
    let end = store.records.write(|writer| Ok(writer.end as usize)).unwrap();
    append(&store, &mut model, &[record("unsynced", "value")]);
    faults::fail_for_good(&segment(dir.path(), 2), end);
    store.scrub().unwrap();
    faults::mend();
    assert!(contents(&DiskStore::open(copy(dir.path()).path()).unwrap()) == model);
}
