//! The changes since the last checkpoint.

use std::collections::BTreeMap;

use bytes::Bytes;

use super::rows::Row;

/// What a row takes besides its key and value.
const ROW_BYTES: usize = 160;

/// Sorts as its bytes do. Most comparisons end at the copy of the first of them, and follow no pointer.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Key([u64; 2], Bytes);

impl Key {
    fn new(bytes: Bytes) -> Self {
        let mut head = [[0; 8]; 2];
        let length = bytes.len().min(size_of_val(&head));
        head.as_flattened_mut()[..length].copy_from_slice(&bytes[..length]);
        Self(head.map(u64::from_be_bytes), bytes)
    }
}

#[derive(Clone, Default)]
pub struct Recent {
    /// `None` hides the key in all runs.
    rows: BTreeMap<Key, Option<Bytes>>,
    bytes: usize,
}

impl Recent {
    /// About how much memory it takes.
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Gives the key back if it has no row here.
    pub fn get(&self, key: Bytes) -> Result<&Option<Bytes>, Bytes> {
        let key = Key::new(key);
        self.rows.get(&key).ok_or(key.1)
    }

    pub fn set(&mut self, key: Bytes, value: Option<Bytes>) {
        let length = |value: &Option<Bytes>| value.as_ref().map_or(0, Bytes::len);
        let fixed = key.len() + ROW_BYTES;
        self.bytes += fixed + length(&value);
        self.bytes -= self.rows.insert(Key::new(key), value).map_or(0, |old| fixed + length(&old));
    }

    /// Its rows from the key `start` on.
    pub fn rows(&self, start: &[u8]) -> impl Iterator<Item = Row<&Bytes>> + use<'_> {
        let rows = self.rows.range(Key::new(Bytes::copy_from_slice(start))..);
        rows.map(|(Key(_, key), value)| (key, value.as_ref()))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    proptest! {
        #[test]
        fn keys_sort_as_their_bytes_do(shared in 0..20usize, ends: [Vec<bool>; 2]) {
            let [one, other] = ends.map(|end| {
                let end = end.into_iter().take(4).map(u8::from);
                std::iter::repeat_n(0, shared).chain(end).collect::<Bytes>()
            });
            prop_assert_eq!(one.cmp(&other), Key::new(one).cmp(&Key::new(other)));
        }
    }
}
