//! The state: blocks in, roots out, and a checkpoint now and then.
//!
//! One database transaction stays open from one checkpoint to the next. A crash loses it whole,
//! and the engine replays those blocks from its journal.

use std::collections::BTreeMap;
use std::io;

use redb::{Database, ReadableDatabase, ReadableTable, TableDefinition, WriteTransaction};
use rota_engine::{Applied, Context, Digest, Height, Timestamp, Transaction};

use super::approval::Approval;
use super::codec::{decode, encode};
use super::commitment::{Commitment, root};
use super::counters::Counters;
use super::error::KvError;
use super::execute::Execution;
use super::operation::{EtagLists, Operation};
use super::records::{self, Records};
use super::snapshot::{Frozen, Import};

/// The database keeps a little in memory for each page of an open transaction.
pub(super) const IMPORT_STEP_BYTES: usize = 64 << 20;

/// The height, the root and the [`Counters`].
const CHECKPOINT: TableDefinition<(), &[u8]> = TableDefinition::new("checkpoint");
const BUCKETS: TableDefinition<u16, &[u8]> = TableDefinition::new("buckets");

enum Task<'a> {
    Operation((EtagLists, Operation<'a>)),
    Approval(Box<Approval>),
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

pub(super) struct State {
    /// `None` after an error, so that half a block can never be committed or read.
    transaction: Option<WriteTransaction>,
    database: Database,
    commitment: Commitment,
    pub counters: Counters,
    pub height: Height,
    pub root: Digest,
    /// Kept here so that a block without operations need not touch the database.
    next_expiry: Option<Timestamp>,
    backlog: Backlog,
}

impl State {
    pub fn load(database: Database) -> Result<Self, KvError> {
        let transaction = begin(&database)?;
        let mut commitment = Commitment::empty();
        for row in transaction.open_table(BUCKETS)?.iter()? {
            let (index, bucket) = row?;
            commitment
                .restore(index.value(), decode(bucket.value())?)
                .ok_or(KvError::Damaged("it has too many buckets"))?;
        }
        let checkpoint = transaction.open_table(CHECKPOINT)?.get(())?.map(|it| decode(it.value()));
        let (height, saved_root, counters) = match checkpoint {
            Some(checkpoint) => checkpoint?,
            None => {
                // What an interrupted import left.
                records::clear(&transaction)?;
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

    /// The records after the last block, to read.
    pub fn records(&mut self) -> Result<Records<'_>, KvError> {
        Records::open(self.transaction.as_ref().ok_or(KvError::Failed)?, &mut self.commitment)
    }

    /// A view of the present state that later blocks leave alone.
    pub fn freeze(&mut self) -> Result<Frozen, KvError> {
        self.checkpoint()?;
        Ok(Frozen { view: self.database.begin_read()?, root: self.root, counters: self.counters })
    }

    /// Takes the state from a snapshot, writing it out after every `step_bytes`. From the first
    /// step to the last there is no checkpoint, so a crash leaves an empty store.
    pub fn import(
        &mut self,
        height: Height,
        bytes: &mut dyn io::Read,
        step_bytes: usize,
    ) -> Result<(), KvError> {
        let mut import = Import::begin(bytes)?;
        let mut transaction = self.transaction.take().ok_or(KvError::Failed)?;
        transaction.delete_table(CHECKPOINT)?;
        transaction.delete_table(BUCKETS)?;
        records::clear(&transaction)?;
        self.commitment = Commitment::empty();
        loop {
            transaction.commit()?;
            transaction = begin(&self.database)?;
            let mut records = Records::open(&transaction, &mut self.commitment)?;
            if import.step(&mut records, step_bytes)?.is_break() {
                self.next_expiry = records.next_expiry()?;
                break;
            }
        }
        let root = root(&mut self.commitment, import.counters);
        if root != import.root {
            return Err(KvError::BadSnapshot("its records differ from its root"));
        }
        (self.height, self.root, self.counters) = (height, root, import.counters);
        self.transaction = Some(transaction);
        self.checkpoint()
    }

    pub fn apply_block<'a>(
        &mut self,
        height: Height,
        now: Timestamp,
        transactions: impl Iterator<Item = (Transaction<'a>, bool)>,
        context: &mut Context<'_>,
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
                let approval = || Some(Task::Approval(Approval::decode(transaction)?.into()));
                let Some(task) =
                    EtagLists::decode(transaction).map(Task::Operation).or_else(approval)
                else {
                    counters.malformed += 1;
                    return None;
                };
                counters.operations += 1;
                backlog.operations += 1;
                Some((position, task, local))
            })
            .peekable();

        let mut replies = BTreeMap::new();
        if operations.peek().is_some() || self.next_expiry.is_some_and(|expiry| expiry <= now) {
            let records = Records::open(&transaction, &mut self.commitment)?;
            let mut execution = Execution::new(records, height, now);
            for (position, task, local) in operations {
                let reply = match task {
                    Task::Operation((lists, operation)) => {
                        execution.run(operation, &lists, local)?
                    }
                    Task::Approval(approval) => execution.approve(*approval, context, local)?,
                };
                replies.extend(reply.map(|reply| (position, reply)));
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

    pub fn checkpoint(&mut self) -> Result<(), KvError> {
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

fn begin(database: &Database) -> Result<WriteTransaction, KvError> {
    let mut transaction = database.begin_write()?;
    // Without it, opening after a crash reads the whole file.
    transaction.set_quick_repair(true);
    Ok(transaction)
}
