//! Exporting and importing.

use rota_engine::Snapshots;

use super::*;

pub fn export(store: &mut KvStore) -> Vec<u8> {
    let mut bytes = Vec::new();
    store.export().unwrap()(&mut bytes).unwrap();
    bytes
}

fn once(id: &str) -> Raw {
    raw(Operation::Put(write("k", Some(id)), id.as_bytes()))
}

pub fn first_block() -> [Raw; 5] {
    [put("a", b"1"), put("empty", b""), in_format_1(once("id")), (0, vec![]), (9, vec![])]
}

fn filled() -> Temporary {
    let mut store = store();
    apply(&mut store, 7, &first_block());
    store
}

#[test]
fn the_bytes_depend_on_the_state_alone() {
    let puts: Vec<_> = (0..300).map(|i| put(&i.to_string(), &vec![i as u8; i * 20])).collect();
    let (mut one, mut other, mut joined) = (store(), store(), filled());
    apply(&mut one, 0, &puts);
    for block in puts.rchunks(50) {
        apply_as(&mut other, false, 0, block);
        other.flush().unwrap();
    }
    let bytes = export(&mut one);
    joined.import(Height(1), &mut &bytes[..]).unwrap();
    assert!(export(&mut other) == bytes && export(&mut joined) == bytes);
    assert_eq!(joined.last_applied(), one.last_applied());
}

#[test]
fn an_export_is_of_the_moment_when_it_was_asked_for() {
    let mut store = filled();
    let frozen = store.export().unwrap();
    for round in 0..3 {
        apply(&mut store, LIFETIME * 2, &[put("a", &[round; 9000]), put("b", b"2")]);
        store.flush().unwrap();
    }
    let mut bytes = Vec::new();
    frozen(&mut bytes).unwrap();
    assert_eq!(bytes, export(&mut filled()));
}

#[test]
fn an_imported_store_survives_a_restart_and_goes_on_like_its_source() {
    let (dir, mut source) = (tempfile::tempdir().unwrap(), filled());
    let mut joined = KvStore::open(dir.path()).unwrap();
    apply(&mut joined, 0, &[put("gone", b"x"), once("other")]);
    joined.import(Height(1), &mut &export(&mut source)[..]).unwrap();
    let goes_on = |joined: &mut KvStore| {
        let mut source = filled();
        let block = [get("gone"), get("a"), get("empty"), once("id"), once("other")];
        for (now, block) in [(8, &block[..]), (7 + LIFETIME, &[]), (7 + LIFETIME, &block)] {
            assert_eq!(apply(joined, now, block), apply(&mut source, now, block));
            assert_eq!(joined.last_applied(), source.last_applied());
        }
    };
    goes_on(&mut joined);
    drop(joined);
    goes_on(&mut KvStore::open(dir.path()).unwrap());
}

#[test]
fn a_snapshot_with_any_byte_changed_missing_or_added_is_refused() {
    let good = export(&mut filled());
    let changed = (0..good.len()).map(|at| {
        let mut bytes = good.clone();
        bytes[at] ^= 1;
        bytes
    });
    let resized = [vec![], good[..good.len() - 1].to_vec(), [&good[..], &[0]].concat()];
    for (case, bytes) in changed.chain(resized).enumerate() {
        let mut store = store();
        assert!(check_snapshot(&mut &bytes[..]).is_err(), "case {case}");
        assert!(store.import(Height(1), &mut &bytes[..]).is_err(), "case {case}");
        assert_eq!(store.last_applied().0, Height(0));
    }
}

#[test]
fn the_format_never_changes() {
    assert_eq!(
        hash(&export(&mut filled())).to_string(),
        "d34109e6f9dcbdcd5a3377409a0e5121054e7f5b2aa422c35878c715270903f9"
    );
}

#[tokio::test]
async fn a_reader_sees_each_block_and_does_not_keep_the_store_open() {
    let dir = tempfile::tempdir().unwrap();
    let mut store = KvStore::open(dir.path()).unwrap();
    let reader = store.reader();
    assert_eq!(reader.get("k".into()).await.unwrap().outcome, Outcome::NotFound);
    let ordered = apply(&mut store, 0, &[put("k", b"v"), get("k")]).remove(1);
    assert_eq!(reader.get("k".into()).await.unwrap(), ordered);
    drop(store);
    KvStore::open(dir.path()).unwrap();
    assert!(matches!(reader.get("k".into()).await, Err(KvError::Closed)));
}
