//! The table on disk against a map.

use std::collections::BTreeMap;

use bytes::Bytes;
use proptest::collection::vec;
use proptest::prelude::*;
use proptest::sample::select;

use crate::kv::disk::damage::Damage;
use crate::kv::disk::table::Table;

/// Many are the start of others.
fn key() -> impl Strategy<Value = Bytes> {
    vec(select(&[0, 1, 255][..]), 1..5).prop_map(Bytes::from)
}

fn change() -> impl Strategy<Value = (Bytes, Option<Bytes>)> {
    let value = (any::<u8>(), select(&[0, 1, 126, 127, 3000, 20_000][..]));
    (key(), prop::option::weighted(0.7, value.prop_map(|(byte, length)| vec![byte; length].into())))
}

proptest! {
    #![proptest_config(ProptestConfig::with_cases(24))]

    #[test]
    fn it_follows_a_map_through_merges_and_crashes(
        rounds in vec((vec(change(), 0..30), key(), 0..8), 1..25),
    ) {
        let (dir, damage) = (tempfile::tempdir().unwrap(), Damage::default());
        let mut table = Table::open(dir.path(), &damage).unwrap();
        let (mut map, mut saved) = (BTreeMap::new(), BTreeMap::new());
        for (changes, start, event) in rounds {
            let (view, before) = (table.view(), map.clone());
            for (key, value) in &changes {
                table.set(key, value.as_deref());
                map.remove(key);
                map.extend(value.clone().map(|value| (key.clone(), value)));
            }
            match event {
                0 => {
                    drop(table);
                    (table, map) = (Table::open(dir.path(), &damage).unwrap(), saved.clone());
                }
                1 => {}
                _ => {
                    table.checkpoint(b"summary", 1 << 30).unwrap();
                    saved = map.clone();
                }
            }
            for key in changes.iter().map(|(key, _)| key).chain(map.keys()) {
                prop_assert_eq!(table.get(key).unwrap(), map.get(key).cloned());
            }
            let rest = map.range(start.clone()..).map(|(key, value)| (key.clone(), value.clone()));
            prop_assert!(table.scan(&start).map(Result::unwrap).eq(rest));
            prop_assert!(view.scan(&[]).map(Result::unwrap).eq(before));
        }
    }
}

#[test]
fn every_key_of_a_run_with_several_filters_is_found() {
    let dir = tempfile::tempdir().unwrap();
    let mut table = Table::open(dir.path(), &Damage::default()).unwrap();
    let key = |number: u32| Bytes::copy_from_slice(&number.to_be_bytes());
    (0..70_000).for_each(|number| table.set(&key(2 * number), Some(&key(number))));
    table.checkpoint(b"summary", 1 << 30).unwrap();
    for number in (0..140_010).step_by(97).chain(131_060..131_080) {
        let expected = (number % 2 == 0 && number < 140_000).then(|| key(number / 2));
        assert_eq!(table.get(&key(number)).unwrap(), expected);
    }
}
