//! Read-only views of what a validator has stored and sent, for tools and tests.

use crate::api::{Lane, NodeError, Offence, Store};
use crate::archive::Archive;
pub use crate::archive::{Audit, AuditError};
use crate::chain::{BlockSummary, ChainState, Checkpoint, Incident, Lineage, Standing};
use crate::committee::Committee;
use crate::crypto::Scheme;
use crate::io::Message;
use crate::primitives::{Epoch, Height, ValidatorIndex, View};

/// The chain in a store that does not change meanwhile. Nothing is written to the store.
pub struct StoredChain<S> {
    archive: Archive<S>,
    lineage: Lineage,
    tip: Checkpoint,
}

impl<S: Store> StoredChain<S> {
    /// Reads `store`, given the committee that its node starts with.
    ///
    /// # Errors
    /// If the store cannot be read, or holds another chain.
    pub fn open(store: S, committee: &Committee) -> Result<Self, NodeError> {
        let archive = Archive::new(store);
        archive.owner()?;
        let lineage = archive.lineage(committee)?;
        let tip = match archive.last_held(&lineage)? {
            Some(commit) => archive.checkpoint_after(&lineage, &commit)?,
            None => {
                Checkpoint::at_genesis(&lineage.all()[0], ChainState::genesis(&lineage.all()[0]))
            }
        };
        Ok(Self { archive, lineage, tip })
    }

    /// The last committed block.
    pub fn height(&self) -> Height {
        self.tip.root.block.height
    }

    /// The first block that is still held.
    pub fn oldest(&self) -> Height {
        self.archive.oldest()
    }

    /// The committee of the epoch that the chain is in.
    pub fn committee(&self) -> &Committee {
        &self.tip.committee
    }

    /// The committee of `epoch`, if the store knows it.
    pub fn committee_of(&self, epoch: Epoch) -> Option<&Committee> {
        self.lineage.get(epoch)
    }

    /// The standings after the last committed block, in committee order.
    pub fn standings(&self) -> &[Standing] {
        &self.tip.root.after.0
    }

    /// The block at `height`, if it is committed.
    ///
    /// # Errors
    /// If it is pruned, or cannot be read.
    pub fn block(&self, height: Height) -> Result<Option<BlockSummary>, NodeError> {
        let is_committed = (Height(1)..=self.height()).contains(&height);
        let block = is_committed.then(|| self.archive.committed(height)).transpose()?;
        Ok(block.map(|block| block.summary(self.lineage.committee_at(height))))
    }

    /// The first `limit` blocks at `from` or above that show a miss or carry a command.
    ///
    /// # Errors
    /// If the store cannot be read.
    pub fn history(&self, from: Height, limit: usize) -> Result<Vec<Incident>, NodeError> {
        self.archive.history(from, limit)
    }

    /// Checks every change of committee, every block that is held, and the newest snapshot.
    ///
    /// # Errors
    /// The first thing that does not hold.
    pub fn verify(&self) -> Result<Audit, AuditError> {
        self.verify_with(Scheme::Ed25519)
    }

    pub(crate) fn verify_with(&self, scheme: Scheme) -> Result<Audit, AuditError> {
        self.archive.audit(&self.lineage, self.height(), scheme)
    }
}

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
        let key = committee.validator(owner).key;
        let record = Archive::new(store).load(key, committee, Scheme::Ed25519)?.voting;
        Ok(Self {
            vote: record.last_voted,
            newview: record.last_newview,
            proposal: record.last_proposed.max(record.last_early),
        })
    }

    /// What the sender of a frame claims to have signed. No signature is checked.
    ///
    /// # Errors
    /// If the frame is malformed.
    pub fn in_frame(lane: Lane, frame: &[u8]) -> Result<Self, Offence> {
        let mut views = Self::default();
        match Message::from_frame(lane, &frame.to_vec().into())?.1 {
            Message::Vote(vote) => views.vote = vote.block.view,
            Message::Proposal(proposal) => views.proposal = proposal.block.view,
            Message::NewView(newview) => {
                views.newview = newview.signed.view;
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
