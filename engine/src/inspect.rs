//! Read-only views of what a validator has stored and sent, for tools and tests.

use crate::archive::Archive;
use crate::message::Message;
use crate::{Committee, Lane, NodeError, Offence, Store, ValidatorIndex, View};

/// The highest views for which a validator has signed, or 0. By S5, those in its store are never
/// below those in any frame that it has sent.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct SignedViews {
    /// Of a vote.
    pub vote: View,
    /// Of a NEWVIEW.
    pub newview: View,
    /// Of a proposal.
    pub proposal: View,
}

impl SignedViews {
    /// What the voting record in the store of `owner` says.
    ///
    /// # Errors
    /// If the store cannot be read, or is another validator's.
    pub fn in_store(
        store: impl Store,
        committee: &Committee,
        owner: ValidatorIndex,
    ) -> Result<Self, NodeError> {
        let record = Archive::new(store).load(committee.validator(owner).key, committee)?.voting;
        Ok(Self {
            vote: record.last_voted,
            newview: record.last_newview,
            proposal: record.last_proposed,
        })
    }

    /// What the sender of a frame claims to have signed. No signature is checked.
    ///
    /// # Errors
    /// If the frame is malformed.
    pub fn in_frame(lane: Lane, frame: &[u8]) -> Result<Self, Offence> {
        let mut views = Self::default();
        match Message::from_frame(lane, frame)?.1 {
            Message::Vote(vote) => views.vote = vote.block.view,
            Message::Proposal(proposal) => views.proposal = proposal.block.view,
            Message::NewView(newview) => {
                views.newview = newview.promise.view;
                views.vote = newview.last_vote.map(|vote| vote.block.view).unwrap_or_default();
            }
            _ => {}
        }
        Ok(views)
    }

    /// The higher view of each kind.
    #[must_use]
    pub fn join(self, other: Self) -> Self {
        Self {
            vote: self.vote.max(other.vote),
            newview: self.newview.max(other.newview),
            proposal: self.proposal.max(other.proposal),
        }
    }
}
