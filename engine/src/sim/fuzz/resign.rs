//! Makes one member's own signatures in a spoilt message valid again.

use std::sync::Arc;

use crate::crypto::Statement;
use crate::io::Message;
use crate::primitives::{Signature, ValidatorIndex};
use crate::sim::forge::Forge;
use crate::types::{
    Batch, Block, BlockContent, Certificates, Evidence, EvidenceKind, NewView, Qc, Signed,
};

/// Uses the key of `me` and no other, so that the run stays within what one faulty member can do.
pub(super) struct Resigner<'a> {
    pub forge: &'a Forge,
    pub me: ValidatorIndex,
}

impl Resigner<'_> {
    pub fn message(&self, message: &mut Message) {
        match message {
            Message::Proposal(proposal) => {
                self.block(&mut proposal.block);
                let statement = Statement::proposal(proposal.block.reference(), proposal.is_early);
                proposal.signature = self.sign(statement);
            }
            Message::Vote(vote) => self.vote(vote),
            Message::NewView(newview) => {
                self.signed_newview(&mut newview.signed);
                self.certificates(&mut newview.highest);
                newview.last_vote.iter_mut().for_each(|vote| self.vote(vote));
            }
            Message::Certificates { highest, .. } => self.certificates(highest),
            Message::Batch(batch) => self.batch(batch),
            Message::Batches { batches, .. } | Message::Carried(batches) => {
                batches.iter_mut().for_each(|one| self.batch(one))
            }
            Message::Evidence(evidence) => self.evidence(evidence),
            // Any other kind goes out as the edits left it.
            _ => {}
        }
    }

    fn block(&self, block: &mut Arc<Block>) {
        let mut content = BlockContent::clone(block);
        self.certificates(&mut content.certificates);
        let own = content.attendance.iter_mut().filter(|(voter, _)| *voter == self.me);
        own.for_each(|(_, vote)| self.vote(vote));
        content.evidence.iter_mut().for_each(|evidence| self.evidence(evidence));
        *block = Arc::new(Block::new(content));
    }

    fn certificates(&self, certificates: &mut Certificates) {
        let Qc { block, signers, signatures } = Arc::make_mut(&mut certificates.qc);
        if let Some((_, own)) = signers.iter().zip(signatures).find(|(by, _)| *by == self.me) {
            *own = self.sign(Statement::Vote(*block));
        }
        if let Some(tc) = certificates.tc.as_mut().map(Arc::make_mut) {
            let own = tc.signers.iter().zip(&mut tc.newviews).filter(|(by, _)| *by == self.me);
            own.for_each(|(_, signed)| self.signed_newview(signed));
        }
    }

    fn vote(&self, vote: &mut Signed) {
        *vote = self.forge.vote(self.me, vote.block);
    }

    fn signed_newview(&self, signed: &mut NewView) {
        *signed = self.forge.signed_newview(self.me, signed.view, signed.qc_view);
    }

    fn batch(&self, batch: &mut Arc<Batch>) {
        if batch.author() == self.me {
            let signature = self.sign(Statement::Batch(batch.reference));
            *batch = Arc::new(Batch::new(batch.reference, batch.transactions.clone(), signature));
        }
    }

    fn evidence(&self, evidence: &mut Evidence) {
        for signed in evidence.signed.iter_mut().filter(|_| evidence.offender == self.me) {
            signed.signature = self.sign(match evidence.kind {
                EvidenceKind::Proposals => Statement::Proposal(signed.block),
                EvidenceKind::Votes => Statement::Vote(signed.block),
            });
        }
    }

    fn sign(&self, statement: Statement) -> Signature {
        let message = statement.message(&self.forge.committee);
        self.forge.signers[self.me.get()].sign(&message).expect("simulated keys always sign")
    }
}
