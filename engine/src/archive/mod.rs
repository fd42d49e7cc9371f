//! The engine's records in a [`Store`]. The state machines never call this: whoever drives them
//! does, away from the voting path.

mod audit;
mod chores;
mod entry;
mod key;
mod lookup;
mod query;
mod saved;

use std::io;
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

pub use audit::{Audit, AuditError};
use borsh::BorshDeserialize;
use bytes::Bytes;
pub(crate) use chores::{Chore, ChoreDone, Draft};
pub(crate) use entry::{Commit, Entry, Naming};
pub use entry::{Incident, first_record};
use key::Key;
pub(crate) use lookup::Prover;
pub(crate) use query::Query;
pub(crate) use saved::Saved;

use crate::types::{BatchRef, Block};
use crate::{Batch, BlockSummary, Committee, DummyReason, Epoch, Height, NodeError, Store};

/// Typed access to one shard's records.
pub(crate) struct Archive<S> {
    pub store: S,
    /// A store takes one writer at a time.
    writing: Mutex<()>,
    oldest: AtomicU64,
}

/// A committed block, all but its batches.
#[derive(Clone, Debug)]
pub(crate) struct Committed {
    pub commit: Arc<Commit>,
    pub block: Arc<Block>,
}

impl<S: Store> Archive<S> {
    pub fn new(store: S) -> Self {
        Self { store, writing: Mutex::new(()), oldest: AtomicU64::new(1) }
    }

    pub fn append(&self, entries: &[(Epoch, Entry)]) -> Result<(), NodeError> {
        let records: Vec<_> = entries.iter().map(|(epoch, entry)| entry.record(*epoch)).collect();
        let _alone = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        for (_, entry) in entries {
            if let Entry::Oldest(height) = entry {
                self.oldest.fetch_max(height.0, Ordering::SeqCst);
            }
        }
        self.store.append(&records).map_err(NodeError::store)
    }

    pub fn sync(&self) -> Result<(), NodeError> {
        let _alone = self.writing.lock().unwrap_or_else(PoisonError::into_inner);
        self.store.sync().map_err(NodeError::store)
    }

    pub fn persist(&self, epoch: Epoch, entry: Entry) -> Result<(), NodeError> {
        self.append(&[(epoch, entry)])?;
        self.sync()
    }

    /// The first block that is still held.
    pub fn oldest(&self) -> Height {
        Height(self.oldest.load(Ordering::SeqCst))
    }

    /// A block that has been committed. Fails with [`NodeError::Pruned`] if it is gone since.
    pub fn committed(&self, height: Height) -> Result<Committed, NodeError> {
        let read = self.commit(height).and_then(|commit| {
            Ok(Committed {
                block: self.require(Key::block(commit.epoch, &commit.state.block))?,
                commit,
            })
        });
        // Asked afterwards, since pruning may run meanwhile.
        let oldest = self.oldest();
        if height < oldest { Err(NodeError::Pruned { oldest }) } else { read }
    }

    pub fn commit(&self, height: Height) -> Result<Arc<Commit>, NodeError> {
        self.require(Key::Commit(height))
    }

    pub fn batches(&self, committed: &Committed) -> Result<Vec<Arc<Batch>>, NodeError> {
        let key = |batch: &BatchRef| Key::batch(committed.commit.epoch, batch);
        committed.block.payload.iter().map(|batch| self.require(key(batch))).collect()
    }

    pub fn naming(&self, epoch: Epoch) -> Result<Option<Arc<Naming>>, NodeError> {
        self.get(Key::Naming(epoch))
    }

    fn get<T: BorshDeserialize>(&self, key: Key) -> Result<Option<T>, NodeError> {
        self.read(&key.bytes())
    }

    fn require<T: BorshDeserialize>(&self, key: Key) -> Result<T, NodeError> {
        self.get(key)?.ok_or_else(|| NodeError::store(format!("the record {key:?} is missing")))
    }

    fn read<T: BorshDeserialize>(&self, key: &[u8]) -> Result<Option<T>, NodeError> {
        self.read_with(key, |value| borsh::from_slice(value))
    }

    fn read_with<T>(
        &self,
        key: &[u8],
        decode: impl FnOnce(&Bytes) -> io::Result<T>,
    ) -> Result<Option<T>, NodeError> {
        let damaged = |error| {
            NodeError::store(format!("the record {} does not decode: {error}", hex::encode(key)))
        };
        let value = self.store.get(key).map_err(NodeError::store)?;
        value.map(|value| decode(&value).map_err(damaged)).transpose()
    }

    /// The first `limit` values from `first` to `last`, in the order of their keys.
    fn scan<T: BorshDeserialize>(
        &self,
        [first, last]: [Key; 2],
        limit: usize,
    ) -> Result<impl Iterator<Item = Result<T, NodeError>>, NodeError> {
        let (first, last) = (first.bytes(), last.bytes());
        let keys = self.store.keys(&first[..]..=&last[..], limit).map_err(NodeError::store)?;
        Ok(keys.into_iter().filter_map(|key| self.read(&key).transpose()))
    }

    /// The value under the highest key from `first` to `last`.
    fn last<T: BorshDeserialize>(&self, [first, last]: [Key; 2]) -> Result<Option<T>, NodeError> {
        let (first, last) = (first.bytes(), last.bytes());
        let key = self.store.last_key(&first[..]..=&last[..]).map_err(NodeError::store)?;
        key.map_or(Ok(None), |key| self.read(&key))
    }
}

impl Committed {
    pub fn height(&self) -> Height {
        self.block.height()
    }

    pub fn summary(&self, committee: &Committee) -> BlockSummary {
        let Self { commit, block } = self;
        BlockSummary {
            height: block.height(),
            id: block.reference().id,
            epoch: commit.epoch,
            view: block.view,
            proposer: committee.leader(block.view),
            timestamp: block.timestamp,
            transactions: self.transactions(),
            dummies: commit.dummies.clone(),
            commands: block.commands.clone(),
            evidence: block.evidence.clone(),
            result: block.result,
        }
    }

    pub fn incident(&self) -> Option<Incident> {
        let Self { commit, block } = self;
        let missed = commit.dummies.iter().filter(|dummy| dummy.reason == DummyReason::Missed);
        let missed: Vec<_> = missed.copied().collect();
        (!missed.is_empty() || !block.commands.is_empty()).then(|| Incident {
            height: block.height(),
            epoch: commit.epoch,
            timestamp: block.timestamp,
            missed,
            commands: block.commands.clone(),
        })
    }

    pub fn transactions(&self) -> u64 {
        self.block.payload.iter().map(|batch| u64::from(batch.count)).sum()
    }
}
