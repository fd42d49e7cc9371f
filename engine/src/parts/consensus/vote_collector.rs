//! Making QCs of everyone's votes.

use std::sync::Arc;

use super::block_store::BlockStore;
use super::tally::Votes;
use crate::api::Offence;
use crate::chain::ChainState;
use crate::crypto::Claim;
use crate::parts::common::{EpochConfig, Io, Note};
use crate::primitives::{Members, ValidatorIndex, View};
use crate::types::{BlockRef, Evidence, EvidenceKind, Qc, Signed};

/// Votes are counted unchecked, and those that make a QC are checked together.
pub(super) struct VoteCollector {
    config: EpochConfig,
    votes: Votes,
    quorum_checks: u64,
}

impl VoteCollector {
    pub fn new(config: EpochConfig) -> Self {
        Self { votes: Votes::new(config.committee.clone()), config, quorum_checks: 0 }
    }

    /// How many signatures it has checked to make QCs. P10 charges those to no peer: they give a QC,
    /// or else find a false vote, which is its voter's offence.
    pub fn quorum_checks(&self) -> u64 {
        self.quorum_checks
    }

    pub fn voters(&self, block: &BlockRef) -> Members {
        self.votes.voters(block)
    }

    /// Counts a peer's vote, or gives the evidence if it has voted for another block in that view.
    pub fn on_vote(
        &mut self,
        voter: ValidatorIndex,
        vote: Signed,
        store: &mut BlockStore,
        io: &mut Io,
    ) -> Result<Option<Evidence>, Offence> {
        if let Some(earlier) = self.votes.of(voter, vote.block.view) {
            if earlier == vote {
                return Ok(None);
            }
            if !store.verifier().one(Claim::vote(voter, &vote)) {
                return Err(Offence::Signature);
            }
            if self.check(voter, earlier, store, io) {
                let evidence = Evidence::new(voter, EvidenceKind::Votes, [earlier, vote]);
                return Ok((earlier.block != vote.block).then_some(evidence));
            }
        }
        self.count(voter, vote, store, io);
        Ok(None)
    }

    pub fn count(
        &mut self,
        voter: ValidatorIndex,
        vote: Signed,
        store: &mut BlockStore,
        io: &mut Io,
    ) {
        self.votes.insert(voter, vote);
        if vote.block.view > store.highest().qc.view() {
            self.certify(&vote.block, store, io);
        }
    }

    /// Makes the QC of `block`, if a quorum's votes for it hold.
    pub fn certify(
        &mut self,
        block: &BlockRef,
        store: &mut BlockStore,
        io: &mut Io,
    ) -> Option<Arc<Qc>> {
        let before = store.verifier().checks();
        let qc = self.try_qc(block, store).unwrap_or_else(|_| {
            for voter in self.votes.voters(block).iter() {
                if let Some(vote) = self.votes.of(voter, block.view) {
                    self.check(voter, vote, store, io);
                }
            }
            self.try_qc(block, store).ok()?
        });
        self.quorum_checks += store.verifier().checks() - before;
        qc
    }

    /// The latest vote of `voter` below `view`, if it holds.
    pub fn latest_below(
        &mut self,
        voter: ValidatorIndex,
        view: View,
        store: &mut BlockStore,
        io: &mut Io,
    ) -> Option<Signed> {
        self.votes.latest_below(voter, view).filter(|vote| self.check(voter, *vote, store, io))
    }

    /// L3: a block carries the latest vote of each suspended validator, if that has not counted yet.
    pub fn attendance(
        &mut self,
        parent: &ChainState,
        view: View,
        store: &mut BlockStore,
        io: &mut Io,
    ) -> Vec<(ValidatorIndex, Signed)> {
        let members = self.config.committee.indexes();
        members
            .filter(|voter| parent.after.of(*voter).suspended)
            .filter_map(|voter| {
                let vote = self.votes.latest_below(voter, view)?;
                let is_new = vote.block.view > parent.after.of(voter).credited;
                (is_new && self.check(voter, vote, store, io)).then_some((voter, vote))
            })
            .collect()
    }

    #[cfg(any(test, feature = "sim"))]
    pub fn size(&self) -> usize {
        self.votes.size()
    }

    /// Makes a QC if a quorum has voted. Fails if one of those votes is false.
    fn try_qc(&self, block: &BlockRef, store: &mut BlockStore) -> Result<Option<Arc<Qc>>, Offence> {
        let qc = self.votes.quorum(block).map(Arc::new);
        qc.iter().try_for_each(|qc| store.learn_qc(qc))?;
        Ok(qc)
    }

    /// Tells whether a vote that was counted unchecked holds, and drops it if not.
    fn check(
        &mut self,
        voter: ValidatorIndex,
        vote: Signed,
        store: &mut BlockStore,
        io: &mut Io,
    ) -> bool {
        let holds = store.verifier().one(Claim::vote(voter, &vote));
        if !holds {
            self.votes.remove(voter, &vote.block);
            io.note(Note::Offence(self.config.key_of(voter), Offence::Signature));
        }
        holds
    }
}
