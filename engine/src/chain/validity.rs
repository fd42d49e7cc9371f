//! Whether a block may follow its parent. Its signatures are checked elsewhere.

use super::state::ChainState;
use crate::committee::{Committee, CommitteeSpec};
use crate::primitives::ValidatorIndex;
use crate::types::{BatchRef, BlockContent, Command, MAX_BATCH_TRANSACTIONS};

/// The most batches in a block, which keeps a proposal within its frame.
const MAX_BLOCK_BATCHES: usize = 1024;
/// The most transactions in a block, which bounds a payload of empty ones.
const MAX_BLOCK_TRANSACTIONS: u64 = 1 << 20;

/// The rule that a block breaks.
#[derive(Clone, Copy, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum InvalidBlock {
    /// S1: its justify and its TC must verify, and the TC must be for a later view than the
    /// justify and name no QC above it.
    #[error("S1: its certificates are false or do not fit each other")]
    Entry,
    /// L3: it may carry one vote from each suspended validator, for a view above the last that
    /// counted and below its own.
    #[error("L3: it carries an attendance vote that does not count")]
    Attendance,
    /// L5: it must carry exactly the Resumes and Suspends that are due.
    #[error("L5: its commands are not those that are due")]
    Commands,
    /// L6: its view must be the first after its entry whose leader is not suspended.
    #[error("L6: its view is not the next one with an active leader")]
    View,
    /// L7: it must state the hash of the standings in force.
    #[error("L7: its standings differ from those in force")]
    Standings,
    /// P9: timestamps never fall along the chain.
    #[error("P9: its timestamp is before its parent's")]
    Timestamp,
    /// X1: it must name each author's batches in order, within the limits of a block.
    #[error("X1: its batches are out of order or over the limits")]
    Payload,
    /// X3: its result must be its parent's, or for a later height up to its parent's anchor.
    #[error("X3: its execution result is for a height that it may not name")]
    Result,
    /// X4: it may have no payload if its result is more than `max_execution_lag` blocks below it,
    /// nor after the end of its epoch.
    #[error("X4: it has payload although execution lags too far, or the epoch has ended")]
    Lag,
    /// E1: the first block whose result names a committee must hand over to it, and that block's
    /// descendants must be marked as past the end.
    #[error("E1: it does not end the epoch where that is due")]
    End,
    /// Its evidence is false, or is against a validator that the chain has convicted already.
    #[error("its evidence is false or repeated")]
    Evidence,
}

impl ChainState {
    /// Judges a child of this block.
    pub fn check_child(
        &self,
        committee: &Committee,
        block: &BlockContent,
    ) -> Result<(), InvalidBlock> {
        let require = |holds: bool, fault| if holds { Ok(()) } else { Err(fault) };
        let view = self.in_force.next_view(committee, block.entry());
        require(block.view == view, InvalidBlock::View)?;
        require(block.standings == self.in_force.digest(), InvalidBlock::Standings)?;
        let next = block.commands.last().and_then(Command::next_committee);
        let standings = &block.commands[..block.commands.len() - usize::from(next.is_some())];
        require(standings == self.due_commands(committee), InvalidBlock::Commands)?;
        let ends_as_due = next.map(CommitteeSpec::digest) == self.due_end(&block.result);
        require(ends_as_due && block.past_end == self.end.is_some(), InvalidBlock::End)?;
        require(self.attendance_counts(committee, block), InvalidBlock::Attendance)?;
        require(self.evidence_is_new(committee, block), InvalidBlock::Evidence)?;
        require(block.timestamp >= self.timestamp, InvalidBlock::Timestamp)?;
        require(self.payload_follows(committee, &block.payload), InvalidBlock::Payload)?;
        let newer = self.result.height.next()..=self.anchor.height;
        require(
            block.result == self.result || newer.contains(&block.result.height),
            InvalidBlock::Result,
        )?;
        require(
            block.payload.is_empty() || self.allows_payload(committee, &block.result),
            InvalidBlock::Lag,
        )
    }

    fn attendance_counts(&self, committee: &Committee, block: &BlockContent) -> bool {
        distinct_members(committee, block.attendance.iter().map(|(voter, _)| *voter))
            && block.attendance.iter().all(|(voter, vote)| {
                let row = self.after.of(*voter);
                row.suspended && row.credited < vote.block.view && vote.block.view < block.view
            })
    }

    fn evidence_is_new(&self, committee: &Committee, block: &BlockContent) -> bool {
        let (own, late) = block.split_evidence();
        let mut offenders = own.iter().map(|evidence| evidence.offender);
        own.iter().all(|evidence| evidence.epoch.is_none())
            && late.is_none_or(|evidence| evidence.epoch < Some(committee.epoch()))
            && distinct_members(committee, offenders.clone())
            && offenders.all(|offender| !self.convicted.contains(offender))
    }

    fn payload_follows(&self, committee: &Committee, payload: &[BatchRef]) -> bool {
        let mut room = BlockRoom::new(committee);
        let mut previous: Option<&BatchRef> = None;
        payload.iter().all(|batch| {
            let next = match previous.replace(batch) {
                Some(previous) if previous.author > batch.author => None,
                Some(previous) if previous.author == batch.author => Some(previous.position.next()),
                _ => self.next_batches.get(batch.author.get()).copied(),
            };
            next.is_some_and(|next| batch.position.distance_from(next) == Some(0))
                && batch.is_within_limits(committee)
                && room.take(batch)
        })
    }
}

fn distinct_members(
    committee: &Committee,
    mut validators: impl Iterator<Item = ValidatorIndex> + Clone,
) -> bool {
    validators.clone().is_sorted_by(|first, second| first < second)
        && validators.all(|validator| committee.has(validator))
}

impl BatchRef {
    pub fn is_within_limits(&self, committee: &Committee) -> bool {
        (1..=MAX_BATCH_TRANSACTIONS).contains(&(self.count as usize))
            && self.bytes as usize <= committee.max_batch_bytes()
    }
}

/// What is left of a block's limits.
pub(crate) struct BlockRoom {
    batches: usize,
    transactions: u64,
    bytes: u64,
}

impl BlockRoom {
    pub fn new(committee: &Committee) -> Self {
        let bytes = committee.spec().limits.max_block_bytes;
        Self { batches: MAX_BLOCK_BATCHES, transactions: MAX_BLOCK_TRANSACTIONS, bytes }
    }

    /// Counts `batch` in, if it fits.
    pub fn take(&mut self, batch: &BatchRef) -> bool {
        let (count, bytes) = (u64::from(batch.count), u64::from(batch.bytes));
        let fits = self.batches > 0 && count <= self.transactions && bytes <= self.bytes;
        if fits {
            self.batches -= 1;
            self.transactions -= count;
            self.bytes -= bytes;
        }
        fits
    }
}
