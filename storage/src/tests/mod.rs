//! Tests on real files, with segments small enough that every layer of the index takes part.

mod model;

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::time::{Duration, Instant};

use bytes::Bytes;
use rota_engine::{Record, Store};
use tempfile::TempDir;

use crate::DiskStore;
use crate::store::Limits;

type Model = BTreeMap<Vec<u8>, Bytes>;

const SMALL: Limits = Limits { bytes: 2000, keys: 12 };

fn everything() -> std::ops::RangeInclusive<&'static [u8]> {
    &[]..=&[0xff; 129]
}

fn record(key: impl AsRef<[u8]>, value: impl AsRef<[u8]>) -> Record {
    Record { key: key.as_ref().to_vec(), value: Bytes::copy_from_slice(value.as_ref()) }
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
