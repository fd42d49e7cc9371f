//! A committed block, as it is stored and as it is shown.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::standings::{Dummy, DummyReason};
use super::state::ChainState;
use crate::committee::{Committee, CommitteeSpec};
use crate::primitives::{Digest, Epoch, Height, Timestamp, ValidatorIndex, View};
use crate::types::{Block, Command, Evidence, ExecutionResult, Qc};

/// Marks a stored block as committed. Its batches are stored before it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Commit {
    pub epoch: Epoch,
    pub qc: Arc<Qc>,
    pub state: Arc<ChainState>,
    pub dummies: Vec<Dummy>,
}

/// The next committee, and the first block of the epoch whose execution named one (E1).
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct NextCommittee {
    pub height: Height,
    pub spec: CommitteeSpec,
    /// Whether it came with a snapshot, so that its names, addresses and timeouts are one peer's word.
    #[borsh(skip)]
    pub is_borrowed: bool,
}

impl NextCommittee {
    /// One that this node's application has named.
    pub fn new(height: Height, spec: CommitteeSpec) -> Self {
        Self { height, spec, is_borrowed: false }
    }

    /// K2: a snapshot's next committee as a node keeps it, whose `own` may be the very same.
    pub fn borrowed(&self, own: Option<Arc<Self>>) -> Arc<Self> {
        own.filter(|own| (own.height, &own.spec) == (self.height, &self.spec))
            .unwrap_or_else(|| Arc::new(Self { is_borrowed: true, ..self.clone() }))
    }

    /// E1: a change waits, and can be replaced, once a block's result covers it and does not hand over.
    pub fn waits_in(&self, block: &Block) -> bool {
        block.result.height >= self.height && block.result.next_committee.is_none()
    }
}

/// A committed block that shows a missed turn or carries a command. These are never pruned.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Incident {
    /// The block's height.
    pub height: Height,
    /// Its epoch, to whose committee the indexes refer.
    pub epoch: Epoch,
    /// Its timestamp.
    pub timestamp: Timestamp,
    /// The turns missed just before it.
    pub missed: Vec<Dummy>,
    /// Its commands.
    pub commands: Vec<Command>,
}

/// A committed block, all but its batches.
#[derive(Clone, Debug)]
pub(crate) struct Committed {
    pub commit: Arc<Commit>,
    pub block: Arc<Block>,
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
    /// Whom it resumes and suspends, and whether it ends the epoch.
    pub commands: Vec<Command>,
    /// Verified proofs of double signing, at most one against each validator in an epoch. Those
    /// that missed the end of their epoch come by [`Context::late_evidence`](crate::Context::late_evidence).
    pub evidence: Vec<Evidence>,
    /// The result of executing an earlier block, which this one certifies.
    pub result: ExecutionResult,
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
            evidence: block.split_evidence().0.to_vec(),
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
