//! Work for the application, and what came of it.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use super::damage::Damage;
use super::intake::{Authored, Ordered};
use super::task::FrozenState;
use crate::api::Peer;
use crate::chain::{Cadence, Commit, Committed, Manifest, NextCommittee};
use crate::committee::Committee;
use crate::primitives::{Epoch, Height};
use crate::types::{Batch, BatchRef, ExecutionResult};

/// The next thing for the application to do.
#[derive(Clone, Debug)]
pub(crate) enum Job {
    Apply {
        committee: Committee,
        height: Height,
        /// `None` if the application is behind, so that the block waited on disk.
        held: Option<(Committed, Vec<Arc<Batch>>)>,
        /// `None` if a snapshot at this block would be of no use.
        cadence: Option<Cadence>,
    },
    /// The blocks that it needs are not held, so it starts again from a snapshot.
    Restore(Arc<Manifest>),
}

/// What a job gave.
#[derive(Debug, Default)]
pub(crate) struct Executed {
    pub epoch: Epoch,
    pub result: ExecutionResult,
    /// The earlier result that the block certifies.
    pub certified: ExecutionResult,
    /// The committee that `result` names.
    pub next_committee: Option<Arc<NextCommittee>>,
    /// This node's batches in the block.
    pub own_batches: Vec<BatchRef>,
    /// By place among the transactions of those batches.
    pub replies: BTreeMap<usize, Bytes>,
    /// All the block's transactions, if the application has a policy.
    pub ordered: Vec<Ordered>,
    /// The parts of those to whom this node has forwarded writes.
    pub watched: Vec<Authored>,
    pub snapshot: Option<FrozenState>,
    /// Whom the application admits, if that has changed.
    pub peers: Option<Vec<Peer>>,
    /// The last commit in the snapshot, if the job was to import one.
    pub restored: Option<Arc<Commit>>,
    /// A snapshot has taken the block's place, or the job or an earlier one was blocked. So nothing
    /// was done, and no field above counts.
    pub is_superseded: bool,
    /// What the job could not read.
    pub blocked_by: Option<Damage>,
}

impl Executed {
    pub fn blocked(damage: Damage) -> Self {
        Self { is_superseded: true, blocked_by: Some(damage), ..Self::default() }
    }
}
