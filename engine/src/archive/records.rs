//! Reading and writing single records.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use borsh::BorshDeserialize;
use bytes::Bytes;

use super::key::{Key, is_essential, number_in};
use super::log::log_rewritten;
use super::spares::with_spare;
use crate::api::{NodeError, Record, Store};
use crate::chain::{Commit, Committed, Contents, chunk_digest};
use crate::io::{Damage, MAX_DAMAGE, Stored};
use crate::primitives::{Epoch, Height};
use crate::types::{Batch, BatchRef};

#[derive(Debug, thiserror::Error)]
#[error("the record {key} does not decode: {cause}")]
struct Undecodable {
    key: String,
    cause: io::Error,
}

/// Typed access to one shard's records.
pub(crate) struct Archive<S> {
    pub store: S,
    /// A store takes one writer at a time.
    writing: Mutex<()>,
    pub(super) oldest: AtomicU64,
    /// What reads have failed at, until a driver passes it on.
    damage: Mutex<BTreeSet<Damage>>,
    /// The latest value of each essential record that has been read or written since the start.
    essentials: Mutex<BTreeMap<Vec<u8>, Bytes>>,
    /// Whether the store refused the last fetched chunk.
    pub(super) lacks_room: AtomicBool,
}

impl<S: Store> Archive<S> {
    pub fn new(store: S) -> Self {
        let (writing, damage, essentials, lacks_room) = Default::default();
        Self { store, writing, oldest: AtomicU64::new(1), damage, essentials, lacks_room }
    }

    pub fn append(&self, items: &[(Epoch, Stored)]) -> Result<(), NodeError> {
        let records: Vec<_> =
            items.iter().flat_map(|(epoch, item)| with_spare(item.record(*epoch))).collect();
        let _alone = self.alone();
        for (_, item) in items {
            if let Stored::Oldest(height) = item {
                self.oldest.fetch_max(height.0, Ordering::SeqCst);
            }
        }
        self.store.append(&records).map_err(NodeError::store)?;
        let essential = records.into_iter().filter(|record| is_essential(&record.key));
        self.essentials().extend(essential.map(|Record { key, value }| (key, value)));
        Ok(())
    }

    /// R4: writes each essential record again that cannot be read, since the next start needs it.
    pub(super) fn mend_essentials(&self) -> Result<(), NodeError> {
        let keys: Vec<_> = self.essentials().keys().cloned().collect();
        for key in keys {
            let Err(cause) = self.store.get(&key) else { continue };
            // S5: with the writer held up, the value is the latest.
            let _alone = self.alone();
            let value = self.essentials()[&key].clone();
            let written = self.store.append(&[Record { key, value }]);
            written.and_then(|()| self.store.sync()).map_err(NodeError::store)?;
            log_rewritten(&cause);
        }
        Ok(())
    }

    pub(super) fn essentials(&self) -> MutexGuard<'_, BTreeMap<Vec<u8>, Bytes>> {
        self.essentials.lock().unwrap_or_else(PoisonError::into_inner)
    }

    /// Holds up every other writer.
    pub(super) fn alone(&self) -> MutexGuard<'_, ()> {
        self.writing.lock().unwrap_or_else(PoisonError::into_inner)
    }

    pub fn sync(&self) -> Result<(), NodeError> {
        let _alone = self.alone();
        self.store.sync().map_err(NodeError::store)
    }

    pub fn persist(&self, epoch: Epoch, item: Stored) -> Result<(), NodeError> {
        self.append(&[(epoch, item)])?;
        self.sync()
    }

    /// The first block that is still held.
    pub fn oldest(&self) -> Height {
        Height(self.oldest.load(Ordering::SeqCst))
    }

    /// A block that has been committed. Fails with [`NodeError::Pruned`] if it is gone since.
    pub fn committed(&self, height: Height) -> Result<Committed, NodeError> {
        let read = self.read_committed(height);
        // Asked afterwards, since pruning may run meanwhile.
        let oldest = self.oldest();
        if height < oldest {
            Err(NodeError::Pruned { oldest })
        } else {
            self.noting(Damage::Block(height), read)
        }
    }

    /// The same, whether or not it is pruned, and without noting damage.
    pub fn read_committed(&self, height: Height) -> Result<Committed, NodeError> {
        let commit = self.commit(height)?;
        Ok(Committed {
            block: self.require(Key::block(commit.epoch, &commit.state.block))?,
            commit,
        })
    }

    /// Whether a block at `height` has been committed, and is not pruned.
    pub(super) fn holds(&self, height: Height) -> bool {
        // If the index cannot tell, a read of the block says why.
        height >= self.oldest() && self.last_height().ok().is_none_or(|last| height <= last)
    }

    /// That of the last commit, even if that is damaged.
    pub(super) fn last_height(&self) -> Result<Height, NodeError> {
        Ok(self.highest_key(Key::Commit, Height(u64::MAX))?.unwrap_or_default())
    }

    /// The highest height up to `last` that has a record in `table`, whether or not that can be read.
    pub(super) fn highest_key(
        &self,
        table: fn(Height) -> Key,
        last: Height,
    ) -> Result<Option<Height>, NodeError> {
        let [first, last] = [Height(0), last].map(|height| table(height).bytes());
        let key = self.store.last_key(&first[..]..=&last[..]).map_err(NodeError::store)?;
        Ok(key.map(|key| Height(number_in(&key, 0))))
    }

    pub fn commit(&self, height: Height) -> Result<Arc<Commit>, NodeError> {
        self.require(Key::Commit(height))
    }

    /// The same for a start, which does without a commit that is missing or damaged (R6).
    pub fn intact_commit(&self, height: Height) -> Result<Option<Arc<Commit>>, NodeError> {
        self.intact(Key::Commit(height))
    }

    pub fn batches(&self, committed: &Committed) -> Result<Vec<Arc<Batch>>, NodeError> {
        let Committed { commit, block } = committed;
        let read = block.batches_in_order().map(|batch| self.batch(commit.epoch, batch)).collect();
        self.noting(Damage::Block(block.height()), read)
    }

    pub(super) fn batch(&self, epoch: Epoch, batch: &BatchRef) -> Result<Arc<Batch>, NodeError> {
        self.require(Key::batch(epoch, batch))
    }

    /// A chunk that `contents` names, checked against its hash there.
    pub fn chunk(&self, contents: &Contents, index: u32) -> Result<Bytes, NodeError> {
        self.noting(Damage::Chunk(contents.result.height, index), self.read_chunk(contents, index))
    }

    pub(super) fn read_chunk(&self, contents: &Contents, index: u32) -> Result<Bytes, NodeError> {
        let (height, digest) = (contents.result.height, contents.chunks[index as usize]);
        let chunk = self.store.get_chunk(height, index).map_err(NodeError::store)?;
        chunk.filter(|chunk| chunk_digest(chunk) == digest).ok_or_else(|| {
            NodeError::store(format!(
                "chunk {index} of the snapshot at {height} is missing or damaged"
            ))
        })
    }

    /// What reads have failed at since the last call.
    pub fn take_damage(&self) -> BTreeSet<Damage> {
        std::mem::take(&mut self.damage.lock().unwrap_or_else(PoisonError::into_inner))
    }

    pub(super) fn note(&self, damage: Damage) {
        let mut noted = self.damage.lock().unwrap_or_else(PoisonError::into_inner);
        if noted.len() < MAX_DAMAGE {
            noted.insert(damage);
        }
    }

    /// Passes a `read` on, and notes `damage` if it failed.
    pub(super) fn noting<T>(
        &self,
        damage: Damage,
        read: Result<T, NodeError>,
    ) -> Result<T, NodeError> {
        read.inspect_err(|_| self.note(damage))
    }

    /// Fails if `read` has failed for a cause that may pass. The error inside is damage, which alone may
    /// make a start give up a record (R6).
    pub(super) fn or_damaged<T>(
        &self,
        read: Result<T, NodeError>,
    ) -> Result<Result<T, NodeError>, NodeError> {
        match &read {
            Err(NodeError::Store(cause))
                if cause.is::<Undecodable>() || self.store.is_damage(&**cause) =>
            {
                Ok(read)
            }
            _ => read.map(Ok),
        }
    }

    /// The record under `key`, unless it is missing or damaged.
    pub(super) fn intact<T: BorshDeserialize>(&self, key: Key) -> Result<Option<T>, NodeError> {
        Ok(self.or_damaged(self.get(key))?.ok().flatten())
    }

    pub(super) fn get<T: BorshDeserialize>(&self, key: Key) -> Result<Option<T>, NodeError> {
        self.read(&key.bytes())
    }

    pub(super) fn require<T: BorshDeserialize>(&self, key: Key) -> Result<T, NodeError> {
        self.get(key)?.ok_or_else(|| NodeError::store(format!("the record {key:?} is missing")))
    }

    pub(super) fn read<T: BorshDeserialize>(&self, key: &[u8]) -> Result<Option<T>, NodeError> {
        self.read_with(key, |value| borsh::from_slice(value))
    }

    pub(super) fn read_with<T>(
        &self,
        key: &[u8],
        decode: impl FnOnce(&Bytes) -> io::Result<T>,
    ) -> Result<Option<T>, NodeError> {
        let damaged = |cause| NodeError::store(Undecodable { key: hex::encode(key), cause });
        let value = self.either_copy(key)?;
        if let Some(value) = value.as_ref().filter(|_| is_essential(key)) {
            // A write may have overtaken the read.
            self.essentials().entry(key.to_vec()).or_insert_with(|| value.clone());
        }
        value.map(|value| decode(&value).map_err(damaged)).transpose()
    }

    /// The first `limit` keys from `first` to `last`, whether or not their records can be read.
    pub(super) fn keys(
        &self,
        [first, last]: [Key; 2],
        limit: usize,
    ) -> Result<Vec<Vec<u8>>, NodeError> {
        let (first, last) = (first.bytes(), last.bytes());
        self.store.keys(&first[..]..=&last[..], limit).map_err(NodeError::store)
    }

    /// The values under those keys, in their order.
    pub(super) fn scan<T: BorshDeserialize>(
        &self,
        range: [Key; 2],
        limit: usize,
    ) -> Result<impl Iterator<Item = Result<T, NodeError>>, NodeError> {
        Ok(self.keys(range, limit)?.into_iter().filter_map(|key| self.read(&key).transpose()))
    }

    /// The value under the highest key from `first` to `last`.
    pub(super) fn last<T: BorshDeserialize>(
        &self,
        [first, last]: [Key; 2],
    ) -> Result<Option<T>, NodeError> {
        let (first, last) = (first.bytes(), last.bytes());
        let key = self.store.last_key(&first[..]..=&last[..]).map_err(NodeError::store)?;
        key.map_or(Ok(None), |key| self.read(&key))
    }
}
