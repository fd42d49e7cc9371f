//! What the engine needs of an application, and what it gives it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use crate::{
    Batch, BoxError, Command, Digest, Dummy, Epoch, Evidence, ExecutionResult, Height, Timestamp,
    Transaction, ValidatorIndex, View,
};

/// The replicated state machine. It runs on a thread of its own, so it never delays a vote.
pub trait Application: Send + 'static {
    /// The height of the last block in its state, and the root that [`apply`](Self::apply) gave
    /// for it. The engine asks once, at the start, and goes on from the next height. So the
    /// application need not sync anything, and one that keeps nothing answers height 0.
    fn last_applied(&self) -> (Height, Digest);

    /// Applies the next committed block. Blocks come in order, with no gaps.
    ///
    /// A faulty validator can get any bytes ordered, so this must accept every transaction, if
    /// only to ignore it, and must reach the same root on every validator.
    ///
    /// # Errors
    /// Only for a failure of this machine. The node stops, and gives the block again next time.
    fn apply(&mut self, block: &CommittedBlock) -> Result<Applied, BoxError>;

    /// Called when the node stops cleanly, to spare the next start a replay.
    ///
    /// # Errors
    /// They are passed on to whoever stopped the node.
    fn flush(&mut self) -> Result<(), BoxError> {
        Ok(())
    }
}

/// What applying a block gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Applied {
    /// A hash of the whole state. Validators compare it, and one that differs stops (X3).
    pub root: Digest,
    /// Answers for submitters, by place in [`CommittedBlock::transactions`].
    pub replies: BTreeMap<usize, Bytes>,
}

/// A committed block with its transactions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedBlock {
    /// All but the transactions.
    pub summary: BlockSummary,
    /// The transactions, by the validator that took them.
    pub batches: Vec<Arc<Batch>>,
    /// The places of the transactions that were submitted through this node: only they need
    /// replies. It differs between nodes, so it must not affect the state.
    pub local: Range<usize>,
}

impl CommittedBlock {
    /// The transactions, in the order in which to apply them.
    pub fn transactions(&self) -> impl Iterator<Item = Transaction<'_>> {
        self.batches.iter().flat_map(|batch| batch.transactions().iter())
    }
}

/// A committed block without its transactions.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct BlockSummary {
    /// Its place in the chain.
    pub height: Height,
    /// Its hash.
    pub id: Digest,
    /// The epoch of the committee that committed it.
    pub epoch: Epoch,
    /// The view in which it was proposed.
    pub view: View,
    /// That view's leader.
    pub proposer: ValidatorIndex,
    /// The proposer's time. It never falls along the chain (P9).
    pub timestamp: Timestamp,
    /// How many transactions it orders.
    pub transactions: u64,
    /// The views between its parent and it.
    pub dummies: Vec<Dummy>,
    /// Whom it resumes and suspends.
    pub commands: Vec<Command>,
    /// Verified proofs of double signing, at most one against each validator in an epoch.
    pub evidence: Vec<Evidence>,
    /// The result of executing an earlier block, which this one certifies.
    pub result: ExecutionResult,
}

/// Tells a submitter that all its transactions are committed, and applied on this node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    /// The height of the block that ordered the last of them.
    pub height: Height,
    /// The application's replies, by place in the submission.
    pub replies: BTreeMap<usize, Bytes>,
}
