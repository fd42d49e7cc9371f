//! The engine's records in a [`Store`]. The state machines never call this: whoever drives them
//! does, away from the voting path.

mod entry;
mod query;
mod saved;

use std::sync::Arc;

use borsh::BorshDeserialize;
use entry::Key;
pub(crate) use entry::{Commit, Entry, Owner};
pub(crate) use query::Query;
pub(crate) use saved::Saved;

use crate::types::{BatchRef, Block};
use crate::{Batch, BlockSummary, Committee, Height, NodeError, Store};

/// Typed access to one committee's records.
pub(crate) struct Archive<S> {
    pub store: S,
    pub committee: Committee,
}

/// A committed block, all but its batches.
#[derive(Clone, Debug)]
pub(crate) struct Committed {
    pub commit: Arc<Commit>,
    pub block: Arc<Block>,
}

impl<S: Store> Archive<S> {
    pub fn append<'a>(
        &self,
        entries: impl IntoIterator<Item = &'a Entry>,
    ) -> Result<(), NodeError> {
        let records: Vec<_> = entries.into_iter().map(|one| one.record(&self.committee)).collect();
        self.store.append(&records).map_err(NodeError::store)
    }

    pub fn sync(&self) -> Result<(), NodeError> {
        self.store.sync().map_err(NodeError::store)
    }

    pub fn committed(&self, height: Height) -> Result<Option<Committed>, NodeError> {
        let Some(commit) = self.get::<Arc<Commit>>(Key::Commit(height))? else {
            return Ok(None);
        };
        let block = self.require(Key::block(commit.epoch, &commit.state.block))?;
        Ok(Some(Committed { commit, block }))
    }

    pub fn require_committed(&self, height: Height) -> Result<Committed, NodeError> {
        let missing = || NodeError::store(format!("the committed block {height} is missing"));
        self.committed(height)?.ok_or_else(missing)
    }

    pub fn batches(&self, committed: &Committed) -> Result<Vec<Arc<Batch>>, NodeError> {
        let key = |batch: &BatchRef| Key::batch(committed.commit.epoch, batch);
        committed.block.payload.iter().map(|batch| self.require(key(batch))).collect()
    }

    fn get<T: BorshDeserialize>(&self, key: Key) -> Result<Option<T>, NodeError> {
        self.read(&key.bytes())
    }

    fn require<T: BorshDeserialize>(&self, key: Key) -> Result<T, NodeError> {
        self.get(key)?.ok_or_else(|| NodeError::store(format!("the record {key:?} is missing")))
    }

    fn read<T: BorshDeserialize>(&self, key: &[u8]) -> Result<Option<T>, NodeError> {
        let damaged = |error| {
            NodeError::store(format!("the record {} does not decode: {error}", hex::encode(key)))
        };
        let value = self.store.get(key).map_err(NodeError::store)?;
        value.map(|value| borsh::from_slice(&value).map_err(damaged)).transpose()
    }

    /// Gives each value from `first` to `last` to `take`, in the order of their keys.
    fn scan<T: BorshDeserialize>(
        &self,
        first: Key,
        last: Key,
        mut take: impl FnMut(T),
    ) -> Result<(), NodeError> {
        let (first, last) = (first.bytes(), last.bytes());
        for key in self.store.keys(&first[..]..=&last[..], usize::MAX).map_err(NodeError::store)? {
            self.read(&key)?.map(&mut take);
        }
        Ok(())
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

    pub fn transactions(&self) -> u64 {
        self.block.payload.iter().map(|batch| u64::from(batch.count)).sum()
    }
}
