//! What the store holds on disk.

use super::*;
use crate::system::bytes_under;

const MIB: u64 = 1 << 20;

fn held(store: &mut Temporary) -> u64 {
    wait_for_merges(store);
    bytes_under(store.1.path())
}

#[test]
fn overwriting_takes_at_most_twice_the_live_data_and_deleting_frees_it() {
    // Just over a power of two.
    let (mut store, length, count) = (store(), 65 << 10, 500);
    let keys: Vec<_> = (0..count).map(|key| (key * 7919 % count).to_string()).collect();
    for round in 0..4 {
        for keys in keys.chunks(20) {
            apply(
                &mut store,
                0,
                &keys.iter().map(|key| put(key, &vec![round; length])).collect::<Vec<_>>(),
            );
            let held = held(&mut store);
            assert!(held <= 2 * (count * length) as u64, "{held} in round {round}");
        }
    }
    assert!(held(&mut store) > 20 * MIB);
    for (deleted, key) in keys.iter().enumerate() {
        apply(&mut store, 0, &[raw(Operation::Delete(write(key, None)))]);
        let (held, live) = (held(&mut store), ((count - deleted) * length) as u64);
        assert!(held <= live * 3 / 2 + 6 * MIB, "{held} for {live}");
    }
}

#[test]
fn nothing_counts_as_live_once_all_is_deleted_or_has_expired() {
    let mut store = store();
    damage::fill(&mut store);
    let live = |store: &mut KvStore| store.with(|state| Ok(state.records()?.live_bytes)).unwrap();
    let deletes: Vec<_> = (0..damage::KEYS)
        .map(|key| raw(Operation::Delete(write(&format!("key{key}"), None))))
        .collect();
    assert!(live(&mut store) > 30_000);
    apply(&mut store, LIFETIME, &deletes);
    // The approval is left.
    assert!(live(&mut store) < 200);
}
