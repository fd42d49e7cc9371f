//! All that the chain up to a block means for that block's children.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::dispute::{Dispute, Parent};
use super::standings::{Dummy, Standings};
use crate::committee::Committee;
use crate::primitives::{Digest, Height, Members, Timestamp, ValidatorIndex};
use crate::safety::commits_parent;
use crate::types::{Block, BlockRef, Command, ExecutionResult, Position};

/// How far below the anchor a timeout still lengthens the view timer (P3).
const TIMEOUT_MEMORY_BLOCKS: u64 = 32;
/// More than the dead of the largest committee leave, and than it takes to reach any maximum.
pub(super) const MAX_REMEMBERED_TIMEOUTS: usize = 1024;

/// The state after a block. It follows from the parent's state and the block alone, so replicas
/// agree on it however much each of them has committed.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct ChainState {
    pub block: BlockRef,
    /// The last block that a QC for `block` proves committed.
    pub anchor: BlockRef,
    /// The height of the epoch's genesis.
    pub start: Height,
    /// The block that ends the epoch, if that is this one or an ancestor.
    pub end: Option<BlockRef>,
    pub timestamp: Timestamp,
    pub result: ExecutionResult,
    /// `after(block)`.
    pub after: Arc<Standings>,
    /// `in_force(block)`, which is `after(anchor)`.
    pub in_force: Arc<Standings>,
    /// Each author's first batch that is not ordered yet.
    pub next_batches: Vec<Position>,
    /// Who is named by a command above the anchor.
    pub named: Members,
    pub dispute: Dispute,
    /// Whether a block above the anchor has payload or a command.
    pub busy: bool,
    /// Against whom the chain holds evidence.
    pub convicted: Members,
    /// The leaders of recent timed-out views, each with the height of the block that followed.
    pub timeouts: Vec<(Height, ValidatorIndex)>,
}

impl ChainState {
    /// E2: whether this is the last block of its epoch.
    pub fn is_end(&self) -> bool {
        self.end == Some(self.block)
    }

    /// The state after a child that has passed [`check_child`](Self::check_child), and its dummies.
    pub fn child(&self, committee: &Committee, block: &Block) -> (Self, Vec<Dummy>) {
        let mut state = self.clone();
        state.block = block.reference();
        state.timestamp = block.timestamp;
        state.result = block.result;
        if commits_parent(&**block) {
            state.anchor = self.block;
            state.in_force = self.after.clone();
            state.dispute.lately_named = std::mem::take(&mut state.named);
            state.busy = false;
        }

        let (named, lately_named) = (self.named, self.dispute.lately_named);
        let parent = Parent { in_force: &self.in_force, named, lately_named };
        let excuses = |view, is_liable| state.dispute.excuses(committee, parent, view, is_liable);
        let dummies =
            Arc::make_mut(&mut state.after).apply(committee, &self.in_force, block, excuses);
        state.dispute.note_block(committee, parent, block);
        for batch in &block.payload {
            state.next_batches[batch.author.get()] = batch.position.next();
        }
        state.named.extend(block.commands.iter().filter_map(Command::validator));
        if block.commands.last().and_then(Command::next_committee).is_some() {
            state.end = Some(state.block);
        }
        state.busy |= !block.payload.is_empty() || !block.commands.is_empty();
        state.convicted.extend(block.split_evidence().0.iter().map(|evidence| evidence.offender));

        // A turn in dispute blames nobody, but it has timed out all the same.
        let timed_out = dummies.iter().filter(|dummy| !self.in_force.of(dummy.leader).suspended);
        state.timeouts.extend(timed_out.map(|dummy| (block.height(), dummy.leader)));
        let anchor = state.anchor.height;
        state.timeouts.retain(|(height, _)| anchor.above(*height) <= TIMEOUT_MEMORY_BLOCKS);
        state.timeouts.drain(..state.timeouts.len().saturating_sub(MAX_REMEMBERED_TIMEOUTS));
        (state, dummies)
    }

    /// Whether a child that carries `result` may have payload. It may not if the result is more than
    /// `max_execution_lag` blocks below it (X4), nor after the end of the epoch (E1).
    pub fn allows_payload(&self, committee: &Committee, result: &ExecutionResult) -> bool {
        let lag = self.block.height.next().above(result.height);
        self.end.is_none() && lag <= committee.spec().limits.max_execution_lag
    }

    pub fn digest(&self) -> Digest {
        Digest::of("rota chain state", self)
    }
}
