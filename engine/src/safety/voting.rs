//! The voting rules S1 to S3, with nothing else in the way.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::primitives::{Epoch, View};
use crate::types::{Block, BlockRef, Certificates};

/// S1, apart from the signatures: a TC is for a view above the justify's, and names no higher QC.
pub(crate) fn is_valid_entry(certificates: &Certificates) -> bool {
    let justify = certificates.qc.view();
    certificates.tc.as_ref().is_none_or(|tc| tc.view > justify && tc.qc_view() <= justify)
}

/// All that a validator must never forget about what it has signed (S5). No field ever falls.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub(crate) struct VotingRecord {
    pub epoch: Epoch,
    pub last_voted: View,
    pub last_newview: View,
    pub last_proposed: View,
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
}
