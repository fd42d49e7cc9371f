//! Reading a store that a node is running.

use std::collections::BTreeMap;
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use rota_engine::{Committee, Shard};

use super::approval::Approvals;
use super::error::KvError;
use super::reply::{Outcome, Reply};
use super::shared::Shared;
use super::state::State;

/// Reads the state after the last block that this node has applied. After a
/// [`barrier`](rota_engine::Node::barrier), such a read is linearizable.
///
/// Reads take turns, so however many wait they use one thread and hardly delay a block.
#[derive(Clone)]
pub struct KvReader(Arc<tokio::sync::Mutex<Shared>>);

impl KvReader {
    pub(super) fn new(shared: Shared) -> Self {
        Self(Arc::new(shared.into()))
    }

    /// The value of `key`: [`Outcome::Found`] or [`Outcome::NotFound`].
    ///
    /// # Errors
    /// If the store has failed or is closed.
    pub async fn get(&self, key: Vec<u8>) -> Result<Reply, KvError> {
        self.read(move |state| {
            let (height, records) = (state.height, state.records()?);
            let Some(entry) = records.entry(&key)? else {
                return Ok(Reply { height, outcome: Outcome::NotFound, value: Bytes::new() });
            };
            let value = Bytes::copy_from_slice(records.value(&key)?.value());
            Ok(Reply { height, outcome: Outcome::Found(entry.digest), value })
        })
        .await
    }

    /// What the members of `committee` have approved.
    ///
    /// # Errors
    /// If the store has failed or is closed.
    pub async fn approvals(&self, committee: Committee) -> Result<Approvals, KvError> {
        self.read(move |state| state.records()?.approvals(&committee)).await
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut State) -> Result<T, KvError> + Send + 'static,
    ) -> Result<T, KvError> {
        let turn = self.0.clone().lock_owned().await;
        tokio::task::spawn_blocking(move || turn.with(read)).await.map_err(|_| KvError::Failed)?
    }
}

/// The readers of a process's stores, by shard. Clones see the same ones.
#[derive(Clone, Default)]
pub struct KvReaders(Arc<Mutex<BTreeMap<Shard, KvReader>>>);

impl KvReaders {
    /// Sets the reader of `shard`, in place of any earlier one.
    pub fn insert(&self, shard: Shard, reader: KvReader) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(shard, reader);
    }

    /// The reader of `shard`.
    ///
    /// # Errors
    /// If it has none.
    pub fn get(&self, shard: Shard) -> Result<KvReader, KvError> {
        let readers = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        readers.get(&shard).cloned().ok_or(KvError::Closed)
    }
}
