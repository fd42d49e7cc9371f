//! The state: blocks in, roots out, and a checkpoint now and then.
//!
//! A crash loses all that came after the last checkpoint, and the engine replays those blocks from
//! its journal.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::{Applied, Context, Digest, Height, Timestamp, Transaction};

use super::approval::Approval;
use super::codec::{decode, encode};
use super::commitment::{Commitment, Layout, Saved};
use super::counters::Counters;
use super::disk::table::{Scrubber, Table};
use super::error::KvError;
use super::execute::Execution;
use super::operation::{EtagLists, is_of_format_1};
use super::records::Records;
use super::snapshot::{Contents, Frozen};

/// What a checkpoint holds besides the rows.
#[derive(BorshSerialize, BorshDeserialize)]
struct Summary {
    height: Height,
    root: Digest,
    counters: Counters,
    live_bytes: u64,
    commitment: Saved,
}

impl Summary {
    /// Of the state before the first block, whose format is yet to be seen.
    fn empty() -> Self {
        let (height, counters, live_bytes) = Default::default();
        let mut commitment = Commitment::empty(Layout::Buckets);
        let root = commitment.root(counters);
        Self { height, root, counters, live_bytes, commitment: commitment.save() }
    }
}

/// Whether `root` is that of a store which nothing was applied to or imported into, or of none.
pub(crate) fn is_blank(root: Digest) -> bool {
    root == Digest::default() || root == Summary::empty().root
}

/// What the state needs of a block besides its transactions.
#[derive(Clone, Copy)]
pub(super) struct Head {
    pub height: Height,
    pub timestamp: Timestamp,
    /// See [`Context::block_format`].
    pub format: u32,
}

/// What has been applied since the last checkpoint.
#[derive(Default)]
struct Backlog {
    blocks: u64,
    transactions: u64,
    payload_bytes: u64,
    operations: u64,
}

impl Backlog {
    /// Each of these takes about a second to replay at most.
    fn is_long(&self) -> bool {
        self.blocks >= 8192
            || self.transactions >= 1 << 22
            || self.payload_bytes >= 256 << 20
            || self.operations >= 1 << 16
    }
}

pub(super) struct State {
    records: Records,
    /// Set during a change, and so after an error: half a block must never be saved or read.
    is_torn: bool,
    pub counters: Counters,
    pub height: Height,
    pub root: Digest,
    backlog: Backlog,
}

impl State {
    pub fn load(mut table: Table) -> Result<Self, KvError> {
        let summary = table.summary()?;
        if summary.is_empty() {
            // Any rows are what an interrupted import left.
            table.clear();
        }
        let Summary { height, root, counters, live_bytes, commitment } =
            if summary.is_empty() { Summary::empty() } else { decode(&summary)? };
        let mut commitment =
            Commitment::restore(commitment).ok_or(KvError::Damaged("it has too many buckets"))?;
        if commitment.root(counters) != root {
            return Err(KvError::Damaged("its hashes differ from its root"));
        }
        let records = Records::new(table, commitment, live_bytes)?;
        Ok(Self { records, is_torn: false, counters, height, root, backlog: Backlog::default() })
    }

    /// See [`Table::tidy`].
    pub fn tidy(&self) -> Result<(), KvError> {
        self.records.table.tidy(self.records.live_bytes)
    }

    /// See [`Table::limit_memory`].
    pub fn limit_memory(&mut self, bytes: usize) {
        self.records.table.limit_memory(bytes);
    }

    pub fn scrubber(&self) -> Scrubber {
        self.records.table.scrubber()
    }

    /// The records after the last block.
    pub fn records(&self) -> Result<&Records, KvError> {
        if self.is_torn { Err(KvError::Failed) } else { Ok(&self.records) }
    }

    /// A view of the present state that later blocks leave alone.
    pub fn freeze(&self) -> Result<Frozen, KvError> {
        let Self { height, root, counters, .. } = *self;
        let Records { table, commitment, .. } = self.records()?;
        Ok(Frozen { view: table.view(), height, root, counters, layout: commitment.layout() })
    }

    /// Takes the state from `contents`. A crash meanwhile leaves the old one or an empty one.
    pub fn import(&mut self, height: Height, contents: Contents<'_>) -> Result<(), KvError> {
        self.change(|state| {
            let records = &mut state.records;
            records.clear(contents.layout);
            for item in contents.items {
                if !records.import(item?)? {
                    return Err((contents.fault)("a record cannot be read, or comes twice"));
                }
                if records.table.needs_checkpoint(records.live_bytes) {
                    records.table.checkpoint(&[], records.live_bytes)?;
                }
            }
            if records.commitment.root(contents.counters) != contents.root {
                return Err((contents.fault)("its records differ from its root"));
            }
            (state.height, state.root, state.counters) = (height, contents.root, contents.counters);
            state.write_checkpoint()
        })
    }

    pub fn apply_block<'a>(
        &mut self,
        Head { height, timestamp, format }: Head,
        transactions: impl Iterator<Item = (Transaction<'a>, bool)>,
        context: &mut Context<'_>,
    ) -> Result<Applied, KvError> {
        self.change(|state| {
            let Self { records, counters, backlog, .. } = state;
            if format > 1 {
                records.commitment.join_buckets();
            }
            let (mut execution, mut replies) =
                (Execution::new(records, height, timestamp), BTreeMap::new());
            for (position, (transaction, local)) in transactions.enumerate() {
                backlog.transactions += 1;
                backlog.payload_bytes += transaction.bytes.len() as u64;
                let reply = if transaction.kind == 0 {
                    counters.opaque += 1;
                    continue;
                } else if let Some((lists, operation, lifetime)) = EtagLists::decode(transaction)
                    && (format > 1 || is_of_format_1(transaction))
                {
                    execution.run(operation, &lists, lifetime, local)?
                } else if let Some(approval) = Approval::decode(transaction)
                    && (format > 1 || approval.is_of_format_1())
                {
                    execution.approve(approval, context, local)?
                } else {
                    counters.malformed += 1;
                    continue;
                };
                counters.operations += 1;
                backlog.operations += 1;
                replies.extend(reply.map(|reply| (position, reply)));
            }
            execution.finish()?;
            backlog.blocks += 1;
            (state.height, state.root) = (height, records.commitment.root(*counters));
            if backlog.is_long() || records.table.needs_checkpoint(records.live_bytes) {
                state.write_checkpoint()?;
            }
            Ok(Applied { root: state.root, replies })
        })
    }

    /// Makes the state durable, unless it is so already.
    pub fn checkpoint(&mut self) -> Result<(), KvError> {
        self.change(
            |state| if state.backlog.blocks > 0 { state.write_checkpoint() } else { Ok(()) },
        )
    }

    fn write_checkpoint(&mut self) -> Result<(), KvError> {
        let Self { height, root, counters, .. } = *self;
        let (live_bytes, commitment) = (self.records.live_bytes, self.records.commitment.save());
        let summary = encode(&Summary { height, root, counters, live_bytes, commitment });
        self.backlog = Backlog::default();
        self.records.table.checkpoint(&summary, live_bytes)
    }

    fn change<T>(
        &mut self,
        act: impl FnOnce(&mut Self) -> Result<T, KvError>,
    ) -> Result<T, KvError> {
        if std::mem::replace(&mut self.is_torn, true) {
            return Err(KvError::Failed);
        }
        act(self).inspect(|_| self.is_torn = false)
    }
}
