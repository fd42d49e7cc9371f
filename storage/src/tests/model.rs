//! Any sequence of calls and restarts gives the answers of a `BTreeMap`.

use proptest::collection::vec;
use proptest::prelude::*;

use super::*;

#[derive(Clone, Debug)]
enum Step {
    Append(Vec<Record>),
    Sync,
    /// Keys from the first to the second are obsolete.
    Prune(Vec<u8>, Vec<u8>),
    Reopen,
    Kill,
    WaitForIndex,
    Ask(Vec<u8>, Vec<u8>, usize),
}

/// Few distinct bytes, so that keys repeat and are prefixes of each other.
fn key(shortest: usize) -> impl Strategy<Value = Vec<u8>> {
    let byte = || prop::sample::select(vec![0, 1, 0x80, 0xff]);
    prop_oneof![4 => vec(byte(), shortest..4), 1 => vec(byte(), 128)]
}

fn step() -> impl Strategy<Value = Step> {
    let one = (key(1), vec(any::<u8>(), 0..300)).prop_map(|(key, value)| record(key, value));
    prop_oneof![
        6 => vec(one, 0..20).prop_map(Step::Append),
        2 => Just(Step::Sync),
        3 => (key(0), key(0)).prop_map(|(a, b)| Step::Prune(a.clone().min(b.clone()), a.max(b))),
        1 => Just(Step::Reopen),
        1 => Just(Step::Kill),
        2 => Just(Step::WaitForIndex),
        10 => (key(0), key(0), 0..30usize).prop_map(|(low, high, n)| Step::Ask(low, high, n)),
    ]
}

pub fn ask(store: &DiskStore, model: &Model, low: &[u8], high: &[u8], limit: usize) {
    let inside = || model.keys().filter(|key| low <= &key[..] && &key[..] <= high).cloned();
    assert_eq!(store.get(low).unwrap().as_ref(), model.get(low));
    assert_eq!(store.keys(low..=high, limit).unwrap(), inside().take(limit).collect::<Vec<_>>());
    assert_eq!(store.last_key(low..=high).unwrap(), inside().next_back());
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 40, max_shrink_iters: 200, ..Default::default() })]

    #[test]
    fn behaves_like_a_map(steps in vec(step(), 1..60)) {
        let mut dir = TempDir::new().unwrap();
        let mut store = DiskStore::create(dir.path()).unwrap().with_limits(SMALL);
        let mut model = Model::new();
        for step in steps {
            match step {
                Step::Append(records) => append(&store, &mut model, &records),
                Step::Sync => store.sync().unwrap(),
                Step::Prune(low, high) => {
                    let is_obsolete = |key: &[u8]| (&low[..]..=&high[..]).contains(&key);
                    store.prune(&is_obsolete).unwrap();
                    model.retain(|key, _| !is_obsolete(key) || store.get(key).unwrap().is_some());
                    prop_assert_eq!(&contents(&store), &model);
                }
                Step::Reopen | Step::Kill => {
                    let image = matches!(step, Step::Kill).then(|| copy(dir.path()));
                    drop(store);
                    dir = image.unwrap_or(dir);
                    store = DiskStore::open(dir.path()).unwrap().with_limits(SMALL);
                }
                Step::WaitForIndex => wait_for_index(&store),
                Step::Ask(low, high, limit) => ask(&store, &model, &low, &high, limit),
            }
        }
        prop_assert_eq!(contents(&store), model);
        store.verify().unwrap();
    }
}
