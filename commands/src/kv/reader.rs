//! Reading a store that a node is running.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use bytes::Bytes;
use rota_engine::{Committee, Export, Height, Shard};

use super::approval::Approvals;
use super::error::KvError;
use super::reply::{Outcome, Reply};
use super::shared::Shared;
use super::state::State;

/// A read of many keys ends its turn once it has this much, so that blocks need not wait for long.
const TURN_BYTES: usize = 1 << 20;

/// Reads the state after the last block that this node has applied. After a
/// [`barrier`](rota_engine::Node::barrier), such a read is linearizable.
///
/// Reads take turns, so however many wait they use one thread and hardly delay a block.
#[derive(Clone)]
pub struct KvReader {
    shared: Shared,
    turn: Arc<tokio::sync::Mutex<()>>,
    is_rebuilding: Arc<AtomicBool>,
}

impl KvReader {
    pub(super) fn new(shared: Shared) -> Self {
        Self { shared, turn: Arc::default(), is_rebuilding: Arc::default() }
    }

    /// The value of `key`: [`Outcome::Found`] or [`Outcome::NotFound`].
    ///
    /// # Errors
    /// If the store has failed or is closed.
    pub async fn get(&self, key: Vec<u8>) -> Result<Reply, KvError> {
        self.read(move |state| get(state, &key)).await
    }

    /// The values of the first few of `keys`, and of at least one, in one turn.
    pub(crate) async fn get_some(&self, keys: Vec<Bytes>) -> Result<Vec<Reply>, KvError> {
        self.read(move |state| {
            let (mut replies, mut bytes) = (Vec::new(), 0);
            while let Some(key) = keys.get(replies.len()).filter(|_| bytes < TURN_BYTES) {
                let reply = get(state, key)?;
                bytes += reply.value.len();
                replies.push(reply);
            }
            Ok(replies)
        })
        .await
    }

    /// The height of the last applied block, and the means to write out the state after it, as for
    /// a [`Backup`](crate::config::Backup). That writes nothing to the store.
    ///
    /// # Errors
    /// If the store has failed or is closed.
    pub async fn export(&self) -> Result<(Height, Export), KvError> {
        let shared = self.shared.clone();
        tokio::task::spawn_blocking(move || shared.export()).await.map_err(|_| KvError::Failed)?
    }

    /// The first `limit` keys that start with `prefix` and come after `after`, in the order of their
    /// bytes, with the height of the state that holds them. No key is empty, so an empty `after`
    /// starts from the first. Blocks wait meanwhile, so keep `limit` small.
    ///
    /// # Errors
    /// If the store has failed or is closed.
    pub async fn keys(
        &self,
        prefix: Vec<u8>,
        after: Vec<u8>,
        limit: usize,
    ) -> Result<(Height, Vec<Vec<u8>>), KvError> {
        self.read(move |state| Ok((state.height, state.records()?.keys(&prefix, &after, limit)?)))
            .await
    }

    /// What the members of `committee` have approved.
    ///
    /// # Errors
    /// If the store has failed or is closed.
    pub async fn approvals(&self, committee: Committee) -> Result<Approvals, KvError> {
        self.read(move |state| state.records()?.approvals(&committee)).await
    }

    /// Has the store write a checkpoint once its changes take this much memory. That waits for any block.
    pub(crate) fn limit_memory(&self, bytes: usize) {
        // One that has failed applies no more.
        let _ = self.shared.with(|state| {
            state.limit_memory(bytes);
            Ok(())
        });
    }

    /// Whether the store is neither damaged nor being rebuilt.
    pub(crate) fn is_sound(&self) -> bool {
        !self.is_damaged() && !self.is_rebuilding.load(Ordering::Relaxed)
    }

    pub(crate) fn is_damaged(&self) -> bool {
        self.shared.damage.finding().is_some()
    }

    /// Waits until anyone finds the store damaged.
    pub(crate) async fn damaged(&self) {
        self.shared.damage.found().await;
    }

    /// The store cannot tell when it has caught up with the chain, so whoever runs its node says.
    pub(crate) fn set_rebuilding(&self, is_rebuilding: bool) {
        self.is_rebuilding.store(is_rebuilding, Ordering::Relaxed);
    }

    /// Checks the part of its files that begins at `offset`, and gives the offset of the next. A
    /// pass begins at 0, and ends at the end of the last file or at a part that fails. This blocks.
    pub(crate) fn scrub(&self, offset: u64) -> Option<u64> {
        self.shared.scrubber.step(offset).ok().flatten()
    }

    async fn read<T: Send + 'static>(
        &self,
        read: impl FnOnce(&mut State) -> Result<T, KvError> + Send + 'static,
    ) -> Result<T, KvError> {
        let (shared, turn) = (self.shared.clone(), self.turn.clone().lock_owned().await);
        let read = move || {
            let _turn = turn;
            shared.with(read)
        };
        tokio::task::spawn_blocking(read).await.map_err(|_| KvError::Failed)?
    }
}

fn get(state: &State, key: &[u8]) -> Result<Reply, KvError> {
    let (height, records) = (state.height, state.records()?);
    let Some(stored) = records.stored(key)? else {
        return Ok(Reply { height, outcome: Outcome::NotFound, value: Bytes::new() });
    };
    let outcome = Outcome::Found(stored.entry.digest);
    Ok(Reply { height, outcome, value: records.value(key, stored)? })
}

/// The readers of a process's stores, by shard. Clones see the same ones.
#[derive(Clone, Default)]
pub struct KvReaders(Arc<Mutex<BTreeMap<Shard, KvReader>>>);

impl KvReaders {
    /// Sets the reader of `shard`, in place of any earlier one.
    pub fn insert(&self, shard: Shard, reader: KvReader) {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).insert(shard, reader);
    }

    pub(crate) fn all(&self) -> Vec<KvReader> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner).values().cloned().collect()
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
