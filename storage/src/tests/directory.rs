//! Creating, locking, versions, lost files, limits and failures.

use std::ffi::OsString;

use rota_engine::MAX_VALUE_BYTES;

use super::*;
use crate::journal::manifest::Manifest;
use crate::journal::parity::SECTOR_BYTES;

#[test]
fn opening_never_creates() {
    let dir = TempDir::new().unwrap();
    assert!(matches!(refusal(dir.path()), StorageError::Missing { .. }));
    let absent = dir.path().join("data/consensus");
    assert!(matches!(DiskStore::open(&absent), Err(StorageError::Missing { .. })));
    assert!(!dir.path().join("data").exists());

    drop(DiskStore::create(&absent).unwrap());
    assert!(matches!(DiskStore::create(&absent), Err(StorageError::Exists { .. })));
    assert!(contents(&DiskStore::open(&absent).unwrap()).is_empty());
}

#[test]
fn half_a_creation_neither_opens_nor_blocks_another() {
    for written in [0, 11, 30] {
        let (dir, _) = filled(0);
        fs::rename(dir.path().join("manifest"), dir.path().join("manifest.new")).unwrap();
        edit(&segment(dir.path(), 1), |bytes| bytes.truncate(written));
        assert!(matches!(refusal(dir.path()), StorageError::Missing { .. }));
        DiskStore::create(dir.path()).unwrap();
    }
}

#[test]
fn a_store_opens_once_at_a_time() {
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap();
    assert!(matches!(refusal(dir.path()), StorageError::Locked { .. }));
    assert!(matches!(DiskStore::create(dir.path()), Err(StorageError::Locked { .. })));
    drop(store);
    DiskStore::open(dir.path()).unwrap();
}

#[test]
fn a_newer_format_is_refused_untouched() {
    let (dir, _) = filled(30);
    let known = Manifest::read(dir.path()).unwrap().unwrap();
    Manifest { version: 3, ..known }.write(dir.path()).unwrap();
    assert!(matches!(refusal(dir.path()), StorageError::NewerFormat { found: 3, .. }));
    fs::write(dir.path().join("manifest"), b"rotastor\x03\0\0\0 and whatever follows").unwrap();
    assert!(matches!(refusal(dir.path()), StorageError::NewerFormat { found: 3, .. }));
    assert!(matches!(DiskStore::create(dir.path()), Err(StorageError::NewerFormat { .. })));
}

#[test]
fn any_lost_file_is_named() {
    let (whole, _) = filled(30);
    let names: Vec<_> = fs::read_dir(whole.path()).unwrap().flatten().collect();
    assert!(names.len() > 5);
    let is_needed =
        |name: &OsString| name == "manifest" || name.to_str().unwrap().ends_with(".journal");
    for name in names.iter().map(|entry| entry.file_name()).filter(is_needed) {
        let dir = copy(whole.path());
        let lost = dir.path().join(name);
        fs::remove_file(&lost).unwrap();
        assert!(matches!(refusal(dir.path()), StorageError::FileLost { file } if file == lost));
        assert!(matches!(DiskStore::create(dir.path()), Err(StorageError::Exists { .. })));
    }
}

#[test]
fn a_manifest_that_is_outdated_or_garbled_in_both_copies_is_refused() {
    let (dir, mut model) = filled(10);
    let manifest = dir.path().join("manifest");
    let old = fs::read(&manifest).unwrap();
    for at in 0..old.len() - SECTOR_BYTES {
        // Format 1 has only the one copy.
        fs::write(&manifest, &old[SECTOR_BYTES..]).unwrap();
        edit(&manifest, |bytes| bytes[at] ^= 1);
        let error = refusal(dir.path());
        assert!(matches!(error, StorageError::Damaged { .. }), "byte {at}: {error}");
        fs::write(&manifest, &old).unwrap();
        edit(&manifest, |bytes| bytes[at] ^= 1);
        Manifest::read(dir.path()).unwrap();
        edit(&manifest, |bytes| *bytes.last_mut().unwrap() ^= 1);
        refusal(dir.path());
        fs::write(&manifest, &old).unwrap();
    }
    extend(dir.path(), &mut model, 10..17);
    fs::write(&manifest, &old).unwrap();
    assert!(matches!(refusal(dir.path()), StorageError::Damaged { file, .. } if file == manifest));
}

#[test]
fn records_past_the_limits_are_refused_and_those_at_them_kept() {
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap();
    for bad in [record("", ""), record([1; 129], ""), record("k", vec![0; MAX_VALUE_BYTES + 1])] {
        let error = typed(store.append(&[record("good", ""), bad]));
        assert!(matches!(error, StorageError::InvalidRecord { .. }));
    }
    let mut model = Model::new();
    append(&store, &mut model, &[record([1; 128], vec![9; MAX_VALUE_BYTES])]);
    // More than one `writev` can take.
    let many: Vec<_> = (0..3000u32).map(|n| record(n.to_be_bytes(), "")).collect();
    append(&store, &mut model, &many);
    drop(store);
    assert!(contents(&DiskStore::open(dir.path()).unwrap()) == model);
}

#[test]
fn a_failure_at_any_step_of_a_rollover_is_final_and_loses_nothing() {
    for obstacle in ["0000000002.journal", "manifest.new", "index/0000000001.keys"] {
        let dir = TempDir::new().unwrap();
        let store = DiskStore::create(dir.path()).unwrap().with_limits(SMALL);
        let mut model = Model::new();
        append(&store, &mut model, &[record("full", noise(0, SMALL.bytes))]);
        fs::create_dir_all(dir.path().join(obstacle)).unwrap();
        if obstacle.ends_with(".keys") {
            // A key list is written in the background, and must be there by the next rollover.
            append(&store, &mut model, &[record("full too", noise(1, SMALL.bytes))]);
        }
        let error = typed(store.append(&[record("next", "")]));
        assert!(error.to_string().contains(obstacle), "{error}");

        fs::remove_dir(dir.path().join(obstacle)).unwrap();
        let retries =
            [store.append(&[record("next", "")]), store.sync(), store.get(b"full").map(drop)];
        for retry in retries {
            assert!(matches!(typed(retry), StorageError::Failed { .. }));
        }
        drop(store);
        extend(dir.path(), &mut model, 0..20);
        let store = DiskStore::open(dir.path()).unwrap();
        assert_eq!(contents(&store), model);
        store.verify().unwrap();
    }
}

/// The fixture is never written again: every later release must read it.
#[test]
fn format_1_still_opens() {
    let dir = copy(&Path::new(env!("CARGO_MANIFEST_DIR")).join("fixtures/format-1"));
    let version = || crate::journal::directory::check(dir.path()).unwrap().version;
    DiskStore::open_read_only(dir.path()).unwrap().verify().unwrap();
    assert_eq!(version(), 1);
    let store = DiskStore::open(dir.path()).unwrap();
    assert_eq!(version(), 2);
    store.verify().unwrap();
    let numbered = (0..15u32).map(|n| (n.to_be_bytes().to_vec(), n));
    let slots = (8..15).map(|n| (format!("slot {}", n % 7).into_bytes(), n));
    let expected = numbered.chain(slots).map(|(key, n)| (key, format!("value {n}").into()));
    assert_eq!(contents(&store), expected.collect::<Model>());
}

#[test]
fn only_its_owner_can_enter_a_store_however_it_was_left() {
    use std::os::unix::fs::PermissionsExt;

    let outer = tempfile::tempdir().unwrap();
    let dir = outer.path().join("parent/store");
    let mode = |dir: &Path| fs::metadata(dir).unwrap().permissions().mode() & 0o777;
    fs::set_permissions(&outer, fs::Permissions::from_mode(0o755)).unwrap();
    DiskStore::create(&dir).unwrap();
    assert_eq!([outer.path(), dir.parent().unwrap(), &dir].map(mode), [0o755, 0o700, 0o700]);

    fs::set_permissions(&dir, fs::Permissions::from_mode(0o775)).unwrap();
    DiskStore::open(&dir).unwrap();
    assert_eq!(mode(&dir), 0o700);
}

#[test]
fn a_reader_sees_everything_and_changes_nothing() {
    let (dir, model) = filled(200);
    let last = crate::journal::directory::check(dir.path()).unwrap().last;
    edit(&segment(dir.path(), last), |bytes| {
        // The start of a head.
        bytes.extend((bytes.len() as u32).to_le_bytes());
    });
    edit(&dir.path().join("index/0000000001.keys"), |bytes| bytes[9] ^= 1);
    fs::remove_file(dir.path().join("index/0000000002.keys")).unwrap();
    let before = files(dir.path());

    let [store, _other] = [(); 2].map(|()| DiskStore::open_read_only(dir.path()).unwrap());
    for (key, value) in &model {
        assert_eq!(store.get(key).unwrap().as_deref(), Some(&value[..]));
    }
    store.verify().unwrap();
    for outcome in [
        store.append(&[record("key", "value")]),
        store.put_chunk(rota_engine::Height(1), 0, b"chunk"),
        store.keep_snapshots(&[]),
        store.prune(&|_| true),
    ] {
        assert!(matches!(typed(outcome), StorageError::ReadOnly));
    }
    drop((store, _other));
    assert!(files(dir.path()) == before);
}

#[test]
fn a_writer_waits_for_a_reader_and_then_keeps_readers_out() {
    let (dir, _) = filled(1);
    let reader = DiskStore::open_read_only(dir.path()).unwrap();
    let _writer = std::thread::scope(|scope| {
        let writer = scope.spawn(|| DiskStore::open(dir.path()).unwrap());
        reader.verify().unwrap();
        assert!(!writer.is_finished());
        drop(reader);
        writer.join().unwrap()
    });
    assert!(matches!(DiskStore::open_read_only(dir.path()), Err(StorageError::Locked { .. })));
}
