//! The store as the engine sees it: blocks in, roots out, and a checkpoint now and then.
//!
//! One database transaction stays open from one checkpoint to the next. A crash loses it whole,
//! and the engine replays those blocks from its journal.

use std::collections::BTreeMap;
use std::path::Path;

use borsh::{BorshDeserialize, BorshSerialize};
use redb::{Database, ReadableTable, TableDefinition, WriteTransaction};
use rota_engine::{
    Application, Applied, BoxError, CommittedBlock, Digest, Height, Timestamp, Transaction,
};

use super::commitment::Commitment;
use super::execute::Execution;
use super::records::{Records, decode, encode};
use super::{KvError, Operation, directory};

/// The height, the root and the [`Counters`].
const CHECKPOINT: TableDefinition<(), &[u8]> = TableDefinition::new("checkpoint");
const BUCKETS: TableDefinition<u16, &[u8]> = TableDefinition::new("buckets");

/// How many transactions of each sort the chain has ordered. The root covers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Counters {
    /// Those of kind 0.
    pub opaque: u64,
    /// Operations, whatever their outcome.
    pub operations: u64,
    /// All others.
    pub malformed: u64,
}

/// What has been applied since the last checkpoint.
#[derive(Default)]
struct Backlog {
    blocks: u64,
    transactions: u64,
    payload_bytes: u64,
    operations: u64,
    changes: u64,
    value_bytes: u64,
}

impl Backlog {
    fn is_due(&self) -> bool {
        // Each of these takes about a second to replay at most. An idle chain needs over an hour
        // to reach the first.
        let long_replay = self.blocks >= 8192
            || self.transactions >= 1 << 22
            || self.payload_bytes >= 256 << 20
            || self.operations >= 1 << 16;
        // Blocks wait while a checkpoint is written, so it must stay small.
        let long_write = self.changes >= 4096 || self.value_bytes >= 16 << 20;
        long_replay || long_write
    }
}

/// The key-value store of one node.
pub struct KvStore {
    /// `None` after an error, so that half a block can never be committed.
    transaction: Option<WriteTransaction>,
    database: Database,
    commitment: Commitment,
    counters: Counters,
    height: Height,
    root: Digest,
    /// Kept here so that a block without operations need not touch the database.
    next_expiry: Option<Timestamp>,
    backlog: Backlog,
}

impl KvStore {
    /// Opens the store in `dir` at its last checkpoint, or makes an empty one.
    ///
    /// # Errors
    /// If the files cannot be used, are open in another process, or have a newer format.
    pub fn open(dir: &Path) -> Result<Self, KvError> {
        Self::load(directory::open(dir)?)
    }

    pub(super) fn load(database: Database) -> Result<Self, KvError> {
        let transaction = begin(&database)?;
        let mut commitment = Commitment::empty();
        for row in transaction.open_table(BUCKETS)?.iter()? {
            let (index, bucket) = row?;
            commitment
                .restore(index.value(), decode(bucket.value())?)
                .ok_or(KvError::Damaged("it has too many buckets"))?;
        }
        let (height, saved_root, counters) = match transaction.open_table(CHECKPOINT)?.get(())? {
            Some(checkpoint) => decode(checkpoint.value())?,
            None => {
                let counters = Counters::default();
                (Height(0), root(&mut Commitment::empty(), counters), counters)
            }
        };
        let root = root(&mut commitment, counters);
        if root != saved_root {
            return Err(KvError::Damaged("its hashes differ from its root"));
        }
        let next_expiry = Records::open(&transaction, &mut commitment)?.next_expiry()?;
        let (transaction, backlog) = (Some(transaction), Backlog::default());
        Ok(Self { transaction, database, commitment, counters, height, root, next_expiry, backlog })
    }

    /// What has been ordered up to the last applied block.
    pub fn counters(&self) -> Counters {
        self.counters
    }

    pub(super) fn apply_block<'a>(
        &mut self,
        height: Height,
        now: Timestamp,
        transactions: impl Iterator<Item = (Transaction<'a>, bool)>,
    ) -> Result<Applied, KvError> {
        let transaction = self.transaction.take().ok_or(KvError::Failed)?;
        let (counters, backlog) = (&mut self.counters, &mut self.backlog);
        let mut operations = transactions
            .enumerate()
            .filter_map(|(position, (transaction, local))| {
                backlog.transactions += 1;
                backlog.payload_bytes += transaction.bytes.len() as u64;
                if transaction.kind == 0 {
                    counters.opaque += 1;
                    return None;
                }
                let Some(operation) = Operation::decode(transaction) else {
                    counters.malformed += 1;
                    return None;
                };
                counters.operations += 1;
                backlog.operations += 1;
                Some((position, operation, local))
            })
            .peekable();

        let mut replies = BTreeMap::new();
        if operations.peek().is_some() || self.next_expiry.is_some_and(|expiry| expiry <= now) {
            let records = Records::open(&transaction, &mut self.commitment)?;
            let mut execution = Execution::new(records, height, now);
            for (position, operation, local) in operations {
                replies.extend(execution.run(operation, local)?.map(|reply| (position, reply)));
            }
            let (work, next_expiry) = execution.finish()?;
            self.next_expiry = next_expiry;
            self.backlog.changes += work.changes;
            self.backlog.value_bytes += work.value_bytes;
        }

        self.transaction = Some(transaction);
        self.height = height;
        self.root = root(&mut self.commitment, self.counters);
        self.backlog.blocks += 1;
        if self.backlog.is_due() {
            self.checkpoint()?;
        }
        Ok(Applied { root: self.root, replies })
    }

    fn checkpoint(&mut self) -> Result<(), KvError> {
        let transaction = self.transaction.take().ok_or(KvError::Failed)?;
        let mut buckets = transaction.open_table(BUCKETS)?;
        for (index, bucket) in self.commitment.take_unsaved() {
            buckets.insert(index, &encode(bucket)[..])?;
        }
        drop(buckets);
        let checkpoint = encode(&(self.height, self.root, self.counters));
        transaction.open_table(CHECKPOINT)?.insert((), &checkpoint[..])?;
        transaction.commit()?;
        self.backlog = Backlog::default();
        self.transaction = Some(begin(&self.database)?);
        Ok(())
    }
}

impl Application for KvStore {
    fn last_applied(&self) -> (Height, Digest) {
        (self.height, self.root)
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        _: &mut rota_engine::Context<'_>,
    ) -> Result<Applied, BoxError> {
        let transactions = block.transactions().zip((0..).map(|at| block.local.contains(&at)));
        Ok(self.apply_block(block.summary.height, block.summary.timestamp, transactions)?)
    }

    fn flush(&mut self) -> Result<(), BoxError> {
        Ok(self.checkpoint()?)
    }
}

fn begin(database: &Database) -> Result<WriteTransaction, KvError> {
    let mut transaction = database.begin_write()?;
    // Without it, opening after a crash reads the whole file.
    transaction.set_quick_repair(true);
    Ok(transaction)
}

fn root(commitment: &mut Commitment, counters: Counters) -> Digest {
    Digest::of("rota kv state", &(commitment.digest(), counters))
}
