//! Tests on real files, with segments small enough that every layer of the index takes part.

mod conformance;
mod directory;
pub mod faults;
mod index;
mod model;
mod prune;
mod recovery;
mod sectors;
mod tails;

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};
use std::time::{Duration, Instant};

use bytes::Bytes;
use rota_engine::{Record, Store};
use tempfile::TempDir;

use crate::store::records::Limits;
use crate::{DiskStore, StorageError};

type Model = BTreeMap<Vec<u8>, Bytes>;

const SMALL: Limits = Limits { bytes: 2000, keys: 12 };

fn everything() -> std::ops::RangeInclusive<&'static [u8]> {
    &[]..=&[0xff; 129]
}

fn record(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Record {
    Record { key: key.as_ref().to_vec(), value: Bytes::copy_from_slice(value.as_ref()) }
}

/// Bytes that do not compress.
fn noise(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof().fill(&mut bytes);
    bytes
}

fn append(store: &DiskStore, model: &mut Model, records: &[Record]) {
    store.append(records).unwrap();
    model.extend(records.iter().map(|record| (record.key.clone(), record.value.clone())));
}

fn contents(store: &DiskStore) -> Model {
    let keys = store.keys(everything(), usize::MAX).unwrap();
    keys.into_iter().map(|key| (key.clone(), store.get(&key).unwrap().unwrap())).collect()
}

fn wait_for_index(store: &DiskStore) {
    let deadline = Instant::now() + Duration::from_secs(120);
    while store.index_backlog() > 0 {
        assert!(Instant::now() < deadline, "the index never caught up");
        std::thread::sleep(Duration::from_millis(1));
    }
}

/// The files as a killed process would leave them. The indexer may be changing its own meanwhile.
fn copy(from: &Path) -> TempDir {
    let to = TempDir::new().unwrap();
    copy_into(from, to.path());
    to
}

fn copy_into(from: &Path, to: &Path) {
    fs::create_dir_all(to).unwrap();
    for entry in fs::read_dir(from).into_iter().flatten().flatten() {
        if entry.path().is_dir() {
            copy_into(&entry.path(), &to.join(entry.file_name()));
        } else {
            let _ = fs::copy(entry.path(), to.join(entry.file_name()));
        }
    }
}

/// A closed store with `count` records over many segments, all of them in sled.
fn filled(count: u32) -> (TempDir, Model) {
    let dir = TempDir::new().unwrap();
    drop(DiskStore::create(dir.path()).unwrap());
    let mut model = Model::new();
    extend(dir.path(), &mut model, 0..count);
    (dir, model)
}

fn extend(dir: &Path, model: &mut Model, numbers: std::ops::Range<u32>) {
    let store = DiskStore::open(dir).unwrap().with_limits(SMALL);
    for n in numbers {
        let value = format!("value {n}");
        let overwritten = format!("slot {}", n % 7);
        append(&store, model, &[record(n.to_be_bytes(), &value), record(overwritten, &value)]);
    }
    wait_for_index(&store);
}

/// The keys that sled has written out for the store in `dir`, each with its segment.
fn tree_entries(dir: &Path) -> BTreeMap<Vec<u8>, sled::IVec> {
    let image = copy(&dir.join("index/sled"));
    let db = open_sled(image.path());
    db.iter().skip(1).map(Result::unwrap).map(|(key, segment)| (key.to_vec(), segment)).collect()
}

fn open_sled(dir: &Path) -> sled::Db {
    sled::Config::new().path(dir).segment_size(64 << 10).open().unwrap()
}

fn segment(dir: &Path, number: u64) -> PathBuf {
    crate::journal::location::segment_path(dir, number)
}

fn edit(file: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    let mut bytes = fs::read(file).unwrap();
    change(&mut bytes);
    fs::write(file, bytes).unwrap();
}

/// Changes a segment that has no parity to undo that, as in format 1 or just after a power cut.
fn spoil(segment: &Path, change: impl FnOnce(&mut Vec<u8>)) {
    fs::remove_file(segment.with_extension("parity")).ok();
    edit(segment, change);
}

/// Every file under `dir`, with its bytes.
fn files(dir: &Path) -> BTreeMap<PathBuf, Vec<u8>> {
    let mut all = BTreeMap::new();
    for path in fs::read_dir(dir).unwrap().map(|entry| entry.unwrap().path()) {
        if path.is_dir() {
            all.extend(files(&path));
        } else {
            all.insert(path.clone(), fs::read(path).unwrap());
        }
    }
    all
}

/// Why `dir` does not open. Being refused must not change it.
fn refusal(dir: &Path) -> StorageError {
    let before = files(dir);
    let error = DiskStore::open(dir).unwrap_err();
    assert!(files(dir) == before, "a refused store was changed");
    error
}

fn typed<T: std::fmt::Debug>(result: Result<T, rota_engine::BoxError>) -> StorageError {
    *result.unwrap_err().downcast().unwrap()
}

#[track_caller]
fn assert_damaged(store: &DiskStore, key: &[u8]) {
    assert!(matches!(typed(store.get(key)), StorageError::Damaged { .. }));
}
