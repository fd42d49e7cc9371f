//! Receiving proposals, and judging them once their parents are here.

use std::sync::Arc;
use std::time::Duration;

use super::Replica;
use crate::api::Offence;
use crate::chain::InvalidBlock;
use crate::crypto::{Claim, Statement};
use crate::io::{Proposal, Stored};
use crate::primitives::ValidatorIndex;
use crate::tally::{Seen, Stage};
use crate::types::{Block, Evidence, EvidenceKind, Signed};

impl Replica {
    pub(super) fn on_proposal(
        &mut self,
        leader: ValidatorIndex,
        proposal: Proposal,
    ) -> Result<(), Offence> {
        let signed = proposal.signed();
        let Proposal { block, signature } = proposal;
        if leader != self.committee.leader(block.view) {
            return Err(Offence::Signature);
        }
        let earlier = self.proposals.get(block.view).and_then(|seen| {
            Some(Signed { block: seen.block.reference(), signature: seen.signature? })
        });
        let (root, parent) = (self.tree.root().block, block.parent());
        // One that can never join the tree would never be judged, so it is not worth a signature check.
        let is_old = block.view <= root.view || (parent.height <= root.height && parent != root);
        if is_old || earlier.is_some_and(|earlier| earlier.block == signed.block) {
            return Ok(());
        }
        let statement = Statement::Proposal(signed.block);
        if !self.verifier.one(Claim { signer: leader, statement, signature }) {
            return Err(Offence::Signature);
        }
        if let Some(earlier) = earlier {
            // If this one gets certified after all, it will be fetched.
            let (kind, signed) = (EvidenceKind::Proposals, [earlier, signed]);
            self.convict(Evidence { offender: leader, kind, signed });
            return Ok(());
        }

        self.note_view(leader, block.view);
        self.health.note_proposal(leader, block.entry(), self.clock.elapsed());
        let verdict = self.check_signatures(&block);
        let stage = verdict.map_or_else(Stage::Invalid, |()| Stage::Orphan);
        self.proposals.insert(Seen { leader, block, signature: Some(signature), stage });
        Ok(verdict?)
    }

    fn check_signatures(&mut self, block: &Block) -> Result<(), InvalidBlock> {
        self.learn_certificates(&block.certificates).map_err(|_| InvalidBlock::Entry)?;
        // Distinct signers come first, so that one validator cannot demand thousands of checks.
        let votes = block.attendance.iter().map(|(voter, vote)| Claim::vote(*voter, vote));
        if !votes.clone().is_sorted_by(|a, b| a.signer < b.signer) || !self.verifier.all(votes) {
            return Err(InvalidBlock::Attendance);
        }
        let is_distinct = block.evidence.is_sorted_by(|a, b| a.offender < b.offender);
        if !is_distinct || !block.evidence.iter().all(|one| self.verifier.evidence(one)) {
            return Err(InvalidBlock::Evidence);
        }
        Ok(())
    }

    /// Puts into the tree the proposals whose parents have arrived.
    pub(super) fn adopt_orphans(&mut self) {
        let orphans: Vec<_> = self.proposals.at(Stage::Orphan).cloned().collect();
        for block in orphans {
            if self.tree.is_full() || self.tree.state(&block.parent()).is_none() {
                continue;
            }
            let verdict = self.add_block(&block, Some(self.clock.elapsed()));
            self.proposals
                .set_stage(block.view, verdict.map_or_else(Stage::Invalid, |()| Stage::Valid));
            if let Err(rule) = verdict {
                self.blame(&self.key_of(self.committee.leader(block.view)), rule.into());
            }
        }
    }

    /// Adds a block whose parent is in the tree, and stores it.
    pub(super) fn add_block(
        &mut self,
        block: &Arc<Block>,
        proposed_at: Option<Duration>,
    ) -> Result<(), InvalidBlock> {
        if self.tree.node(&block.reference()).is_none() {
            self.tree.insert(&self.committee, block.clone(), proposed_at)?;
            self.outbox.write(Stored::Block(block.clone()));
        }
        Ok(())
    }

    pub(super) fn note_own_proposal(&mut self, me: ValidatorIndex, block: Arc<Block>) {
        self.proposals.insert(Seen { leader: me, block, signature: None, stage: Stage::Valid });
    }
}
