//! The checks that every store must pass, and what only this one promises of chunks.

use rota_engine::conformance::{StoreHarness, check_store};
use rota_engine::{Height, MAX_CHUNK_BYTES};

use super::*;

struct Killer(TempDir);

impl StoreHarness for Killer {
    type Store = DiskStore;

    fn create(&mut self) -> DiskStore {
        self.0 = TempDir::new().unwrap();
        DiskStore::create(self.0.path()).unwrap().with_segment_bytes(4096)
    }

    fn crash(&mut self, store: DiskStore) -> DiskStore {
        let image = copy(self.0.path());
        drop(store);
        self.0 = image;
        DiskStore::open(self.0.path()).unwrap().with_segment_bytes(4096)
    }
}

#[test]
fn conforms() {
    check_store(&mut Killer(TempDir::new().unwrap()));
}

#[test]
fn a_chunk_is_whole_absent_or_reported() {
    let dir = TempDir::new().unwrap();
    let store = DiskStore::create(dir.path()).unwrap();
    store.put_chunk(Height(7), 0, b"first").unwrap();
    let error = typed(store.put_chunk(Height(7), 0, &vec![0; MAX_CHUNK_BYTES + 1]));
    assert!(matches!(error, StorageError::InvalidChunk { .. }));
    let snapshot = dir.path().join("snapshots/0000000007");
    fs::write(snapshot.join("draft"), "half of the next chunk").unwrap();
    assert_eq!(store.get_chunk(Height(7), 0).unwrap().unwrap(), "first");
    assert_eq!(store.get_chunk(Height(7), 1).unwrap(), None);

    let [first, second] = ["0000000000.chunk", "0000000001.chunk"].map(|name| snapshot.join(name));
    fs::copy(&first, &second).unwrap();
    edit(&first, |bytes| bytes.truncate(10));
    for (index, path) in [(0, first), (1, second)] {
        let error = typed(store.get_chunk(Height(7), index));
        assert!(matches!(error, StorageError::Damaged { file, .. } if file == path));
    }
    store.keep_snapshots(&[]).unwrap();
    assert!(!snapshot.exists());
}
