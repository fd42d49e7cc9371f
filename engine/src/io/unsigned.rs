//! What a validator is about to sign.

use std::sync::Arc;

use super::message::{NewViewMessage, Proposal};
use super::outbox::Held;
use crate::api::Subject;
use crate::chain::SnapshotId;
use crate::primitives::{Signature, Transactions, View};
use crate::types::{Batch, BatchRef, Block, BlockRef, Certificates, NewView, Position, Signed};

/// Something that lacks only its signature.
#[derive(Debug)]
pub(crate) enum Unsigned {
    Proposal { block: Arc<Block>, is_early: bool },
    Vote { block: BlockRef, entry: View, justify: View },
    NewView { view: View, highest: Certificates },
    Batch(BatchRef, Transactions),
    Snapshot(SnapshotId),
}

impl Unsigned {
    pub fn subject(&self) -> Subject {
        match *self {
            Self::Proposal { ref block, is_early: false } => Subject::Proposal(block.reference()),
            Self::Proposal { ref block, is_early: true } => {
                Subject::EarlyProposal(block.reference())
            }
            Self::Vote { block, entry, justify } => Subject::Vote { block, entry, justify },
            Self::NewView { view, ref highest } => {
                Subject::NewView { view, qc_view: highest.qc.view() }
            }
            Self::Batch(BatchRef { author, position, digest, count, bytes }, _) => {
                let Position { incarnation, sequence } = position;
                Subject::Batch { author, incarnation, sequence, digest, count, bytes }
            }
            Self::Snapshot(SnapshotId { height, digest }) => Subject::Snapshot(height, digest),
        }
    }

    pub fn with(self, signature: Signature) -> Held {
        match self {
            Self::Proposal { block, is_early } => {
                Held::Proposal(Proposal { block, signature, is_early })
            }
            Self::Vote { block, .. } => Held::Vote(Signed { block, signature }),
            Self::NewView { view, highest } => {
                let signed = NewView { view, qc_view: highest.qc.view(), signature };
                Held::NewView(NewViewMessage { signed, highest, last_vote: None })
            }
            Self::Batch(reference, transactions) => {
                Held::Batch(Arc::new(Batch::new(reference, transactions, signature)))
            }
            Self::Snapshot(snapshot) => Held::Endorsement(snapshot, signature),
        }
    }
}
