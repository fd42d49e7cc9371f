//! The changes since the last checkpoint.
//!
//! They lie in one buffer, as rows in the order of their arrival. A hash table finds a key, and only a scan or
//! a checkpoint sorts them. A tree would miss the cache several times for each write.

use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex, PoisonError};

use hashbrown::hash_table::{Entry, HashTable};

use super::rows::{self, Row};

/// What a key takes besides its rows: its places in the table and the order, and one while it is sorted.
const KEY_BYTES: usize = 64;

#[derive(Clone, Default)]
pub struct Recent {
    /// A row without a value hides its key in all runs.
    buffer: Vec<u8>,
    /// Where each key's last row begins.
    latest: HashTable<usize>,
    hasher: RandomState,
    order: Order,
}

/// Where the last rows begin, by key, as of this length of the buffer.
#[derive(Default)]
struct Order(Mutex<(Arc<Vec<usize>>, usize)>);

impl Clone for Order {
    fn clone(&self) -> Self {
        Self(self.0.lock().unwrap_or_else(PoisonError::into_inner).clone().into())
    }
}

impl Recent {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.buffer.len() + self.latest.len() * KEY_BYTES
    }

    /// What its row for `key` says, if it has one.
    pub fn get(&self, key: &[u8]) -> Option<Option<&[u8]>> {
        let is_its = |at: &usize| row(&self.buffer, *at).0 == key;
        self.latest.find(self.hasher.hash_one(key), is_its).map(|at| row(&self.buffer, *at).1)
    }

    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        let Self { buffer, latest, hasher, .. } = self;
        let (is_its, hash) = (
            |at: &usize| row(buffer, *at).0 == key,
            |at: &usize| hasher.hash_one(row(buffer, *at).0),
        );
        let entry = latest.entry(hasher.hash_one(key), is_its, hash);
        if let (Entry::Occupied(entry), Some(new)) = (&entry, value)
            && let mut rest = &buffer[*entry.get()..]
            && take(&mut rest).1.is_some_and(|old| old.len() == new.len())
        {
            // So a key that is written again and again brings no checkpoint nearer.
            let end = buffer.len() - rest.len();
            return buffer[end - new.len()..end].copy_from_slice(new);
        }
        entry.insert(buffer.len());
        rows::put(buffer, (key, value));
    }

    /// Empties it, and keeps up to about so many `bytes` for the next rows.
    pub fn clear(&mut self, bytes: usize) {
        self.buffer.clear();
        self.buffer.shrink_to(bytes);
        self.latest.clear();
        self.latest.shrink_to(bytes / KEY_BYTES, |_| unreachable!("it is empty"));
        self.order = Order::default();
    }

    /// Its rows from the key `start` on.
    pub fn rows(&self, start: &[u8]) -> impl Iterator<Item = Row<&[u8]>> + use<'_> {
        let order = self.sorted();
        let first = order.partition_point(|at| row(&self.buffer, *at).0 < start);
        (first..order.len()).map(move |place| row(&self.buffer, order[place]))
    }

    /// Sorts the rows that have come since the last call in among the others.
    fn sorted(&self) -> Arc<Vec<usize>> {
        let mut order = self.order.0.lock().unwrap_or_else(PoisonError::into_inner);
        let key = |at: &usize| row(&self.buffer, *at).0;
        let (mut old, mut rest, mut new) = (&order.0[..], &self.buffer[order.1..], Vec::new());
        while !rest.is_empty() {
            let at = self.buffer.len() - rest.len();
            new.push((head(take(&mut rest).0), at));
        }
        if !new.is_empty() {
            // Of one key's rows, the last comes first.
            new.sort_unstable_by(|a, b| {
                a.0.cmp(&b.0).then_with(|| (key(&a.1), b.1).cmp(&(key(&b.1), a.1)))
            });
            new.dedup_by(|a, b| a.0 == b.0 && key(&a.1) == key(&b.1));
            let mut all = Vec::with_capacity(self.latest.len());
            for (_, at) in new {
                let found = old.binary_search_by(|other| key(other).cmp(key(&at)));
                let (Ok(place) | Err(place)) = found;
                all.extend_from_slice(&old[..place]);
                all.push(at);
                old = &old[place + usize::from(found.is_ok())..];
            }
            all.extend_from_slice(old);
            *order = (all.into(), self.buffer.len());
        }
        order.0.clone()
    }
}

fn row(buffer: &[u8], at: usize) -> Row<&[u8]> {
    take(&mut &buffer[at..])
}

fn take<'a>(rest: &mut &'a [u8]) -> Row<&'a [u8]> {
    rows::take(rest).expect("it was put here")
}

/// Sorts as the key's first bytes do, so that most comparisons follow no pointer.
fn head(key: &[u8]) -> [u64; 2] {
    let mut head = [[0; 8]; 2];
    let length = key.len().min(size_of_val(&head));
    head.as_flattened_mut()[..length].copy_from_slice(&key[..length]);
    head.map(u64::from_be_bytes)
}

#[cfg(test)]
mod tests {
    use std::collections::BTreeMap;

    use proptest::collection::vec;
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn a_value_of_the_same_length_takes_no_more_memory() {
        let mut recent = Recent::default();
        let sizes = [b"one", b"two"].map(|value| {
            recent.set(b"key", Some(value));
            recent.bytes()
        });
        assert_eq!(sizes[0], sizes[1]);
    }

    proptest! {
        #[test]
        fn it_reads_as_a_sorted_map_does(
            shared in 0..20usize,
            rounds in vec(vec((vec(0..2u8, 0..4), any::<Option<(u8, bool)>>().prop_map(|value| value.map(|(byte, is_long)| vec![byte; 2 * usize::from(is_long)]))), 0..12), 1..6),
        ) {
            let (mut recent, mut map) = (Recent::default(), BTreeMap::new());
            for (number, round) in rounds.iter().enumerate() {
                for (end, value) in round {
                    let (key, value) = ([&vec![0; shared], &end[..]].concat(), value.as_deref());
                    prop_assert_eq!(recent.get(&key), map.get(&key).copied());
                    recent.set(&key, value);
                    map.insert(key, value);
                }
                for start in map.keys().chain([&Vec::new()]) {
                    let expected = map.range(start.clone()..).map(|(key, value)| (&key[..], *value));
                    prop_assert!(recent.rows(start).eq(expected));
                }
                if number == 2 {
                    recent.clear(0);
                    map.clear();
                }
            }
        }
    }
}
