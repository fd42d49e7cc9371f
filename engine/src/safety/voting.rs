//! The voting rules S1 to S3, with nothing else in the way.

use std::io;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::primitives::{Epoch, View, read_format, write_format};
use crate::types::{Block, BlockRef, Certificates, Qc};

/// S1, apart from the signatures: a TC is for a view above the justify's, and names no higher QC.
pub(crate) fn is_valid_entry(certificates: &Certificates) -> bool {
    let justify = certificates.qc.view();
    certificates.tc.as_ref().is_none_or(|tc| tc.view > justify && tc.qc_view() <= justify)
}

/// S1 for an early proposal: it becomes a block that may get a vote only with its parent's QC, which
/// the caller has verified.
pub(crate) fn justify(early: &Block, qc: &Arc<Qc>) -> Option<Block> {
    (qc.block == early.parent()).then(|| early.with_justify(qc.clone()))
}

/// All that a validator must never forget about what it has signed (S5). No field ever falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(crate) struct VotingRecord {
    pub epoch: Epoch,
    pub last_voted: View,
    pub last_newview: View,
    pub last_proposed: View,
    /// The view of the last early proposal.
    pub last_early: View,
    /// The highest justify among the blocks voted for.
    pub locked: View,
    /// The block of the last vote, and of the last proposal, to send them again after a restart.
    pub voted_for: Option<BlockRef>,
    pub proposed: Option<BlockRef>,
    /// That of the batches that it signs.
    pub incarnation: u64,
    /// Whether it may have signed things that this record does not know. It then signs nothing (S6).
    pub lost: bool,
}

impl VotingRecord {
    pub fn new(epoch: Epoch) -> Self {
        Self {
            epoch,
            last_voted: View(0),
            last_newview: View(0),
            last_proposed: View(0),
            last_early: View(0),
            locked: View(0),
            voted_for: None,
            proposed: None,
            incarnation: 0,
            lost: false,
        }
    }

    /// The record for `epoch`, in which views start again unless it is this one's.
    pub fn in_epoch(self, epoch: Epoch) -> Self {
        if epoch <= self.epoch { self } else { Self { lost: self.lost, ..Self::new(epoch) } }
    }

    /// S6: takes every view up to `view` as spent, and the record as whole again.
    pub fn recover(&mut self, view: View, locked: View) {
        self.last_voted = self.last_voted.max(view);
        self.last_newview = self.last_newview.max(view);
        self.last_proposed = self.last_proposed.max(view);
        self.last_early = self.last_early.max(view);
        self.locked = self.locked.max(locked);
        // Views only rise, so this is above every incarnation that the lost record can have had.
        self.incarnation = self.incarnation.max(view.0).saturating_add(1);
        (self.voted_for, self.proposed, self.lost) = (None, None, false);
    }

    /// Whether the validator may vote for `block`, whose certificates are verified.
    pub fn allows_vote(&self, block: &Block) -> bool {
        // S2: a vote uses up every view after the block's entry, so none of those may be used yet.
        let span_is_free = self.last_voted <= block.entry();
        // S3: a NEWVIEW rules out any later vote in its view or an earlier one.
        let is_open = block.view > self.last_newview;
        is_valid_entry(&block.certificates) && block.entry() < block.view && span_is_free && is_open
    }

    /// Records a vote, if it is allowed.
    #[must_use]
    pub fn vote(&mut self, block: &Block) -> bool {
        let allowed = self.allows_vote(block);
        if allowed {
            self.last_voted = block.view;
            self.locked = self.locked.max(block.parent().view);
            self.voted_for = Some(block.reference());
        }
        allowed
    }

    /// Records a NEWVIEW for `view` that states a QC of `qc_view`, if it is allowed.
    ///
    /// S3: the QC must be at least as high as the justify of every block that has had a vote.
    #[must_use]
    pub fn newview(&mut self, view: View, qc_view: View) -> bool {
        let allowed = qc_view >= self.locked;
        if allowed {
            self.last_newview = self.last_newview.max(view);
        }
        allowed
    }

    /// Records a proposal, if it is the first for its view or any later one.
    #[must_use]
    pub fn propose(&mut self, block: BlockRef) -> bool {
        let allowed = block.view > self.last_proposed;
        if allowed {
            self.last_proposed = block.view;
            self.proposed = Some(block);
        }
        allowed
    }

    /// Records an early proposal, if it is the first of either kind for its view or any later one.
    #[must_use]
    pub fn propose_early(&mut self, view: View) -> bool {
        let allowed = self.allows_early(view);
        if allowed {
            self.last_early = view;
        }
        allowed
    }

    pub fn allows_early(&self, view: View) -> bool {
        view > self.last_early.max(self.last_proposed)
    }
}

const FORMAT: u8 = 2;

impl BorshSerialize for VotingRecord {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        write_format(FORMAT, writer)?;
        let views = [self.last_voted, self.last_newview, self.last_proposed, self.locked];
        let blocks = [self.voted_for, self.proposed];
        (self.epoch, views, blocks, self.incarnation, self.lost, self.last_early).serialize(writer)
    }
}

impl BorshDeserialize for VotingRecord {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (format, mut fields) = read_format(FORMAT, reader)?;
        let (epoch, views, blocks, incarnation, lost): (_, [View; 4], [_; 2], _, _) =
            BorshDeserialize::deserialize_reader(&mut fields)?;
        let ([last_voted, last_newview, last_proposed, locked], [voted_for, proposed]) =
            (views, blocks);
        let last_early = if format == 1 { View(0) } else { View::deserialize_reader(&mut fields)? };
        Ok(Self {
            epoch,
            last_voted,
            last_newview,
            last_proposed,
            last_early,
            locked,
            voted_for,
            proposed,
            incarnation,
            lost,
        })
    }
}
