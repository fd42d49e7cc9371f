//! A map that knows which of its rows have changed, so that a block stores and hashes only those.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::ops::Deref;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::application::Changes;
use crate::Digest;
use crate::shards::model::encode;

#[derive(Clone)]
pub struct Table<K, V> {
    rows: Arc<BTreeMap<K, V>>,
    changed: BTreeSet<K>,
    /// None if another table commits to the rows.
    hashes: Option<BTreeMap<K, Digest>>,
    digest: Digest,
}

impl<K, V> Deref for Table<K, V> {
    type Target = Arc<BTreeMap<K, V>>;

    fn deref(&self) -> &Self::Target {
        &self.rows
    }
}

impl<K: Ord + Copy, V: Clone> Table<K, V> {
    pub fn new() -> Self {
        Self { hashes: Some(BTreeMap::new()), ..Self::unhashed() }
    }

    pub fn unhashed() -> Self {
        let (rows, changed, digest) = Default::default();
        Self { rows, changed, hashes: None, digest }
    }

    pub fn edit(&mut self, key: K, new: impl FnOnce() -> V) -> &mut V {
        self.changed.insert(key);
        Arc::make_mut(&mut self.rows).entry(key).or_insert_with(new)
    }

    pub fn set(&mut self, key: K, value: V) {
        self.changed.insert(key);
        Arc::make_mut(&mut self.rows).insert(key, value);
    }

    pub fn take(&mut self, key: K) -> Option<V> {
        self.rows.contains_key(&key).then(|| self.changed.insert(key))?;
        Arc::make_mut(&mut self.rows).remove(&key)
    }

    pub fn changed(&self) -> &BTreeSet<K> {
        &self.changed
    }
}

/// A table as records, whose keys begin with its `tag`.
pub trait Rows {
    fn flush(&mut self, tag: u8, changes: &mut Changes) -> Digest;
    /// Counts every row as changed.
    fn touch_all(&mut self);
    fn load(&mut self, key: &[u8], value: &[u8]) -> io::Result<()>;
}

impl<K, V> Rows for Table<K, V>
where
    K: Ord + Copy + BorshSerialize + BorshDeserialize,
    V: Clone + BorshSerialize + BorshDeserialize,
{
    fn flush(&mut self, tag: u8, changes: &mut Changes) -> Digest {
        let changed = std::mem::take(&mut self.changed);
        for key in &changed {
            let value = self.rows.get(key).map(encode);
            if let Some(hashes) = &mut self.hashes {
                match &value {
                    Some(value) => hashes.insert(*key, Digest::of("rota shards row", value)),
                    None => hashes.remove(key),
                };
            }
            changes.insert(encode(&(tag, key)), value);
        }
        if let Some(hashes) = self.hashes.as_ref().filter(|_| !changed.is_empty()) {
            // A table that has been emptied must hash as one that was loaded empty.
            let digest = (!hashes.is_empty()).then(|| Digest::of("rota shards table", hashes));
            self.digest = digest.unwrap_or_default();
        }
        self.digest
    }

    fn touch_all(&mut self) {
        self.changed.extend(self.rows.keys());
    }

    fn load(&mut self, key: &[u8], value: &[u8]) -> io::Result<()> {
        self.set(borsh::from_slice(key)?, borsh::from_slice(value)?);
        Ok(())
    }
}
