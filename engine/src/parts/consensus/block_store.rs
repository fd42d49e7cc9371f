//! The uncommitted blocks and the highest certificates. Nothing gets in unverified.

use std::sync::Arc;
use std::time::Duration;

use crate::api::Offence;
use crate::chain::{Commit, CommitProof, InvalidBlock, Node, Tree};
use crate::crypto::Verifier;
use crate::io::{MAX_ANSWERED_BLOCKS, Outbox, Stored};
use crate::parts::common::EpochConfig;
use crate::primitives::View;
use crate::safety::is_valid_entry;
use crate::types::{BatchRef, Block, BlockFormat, BlockRef, Certificates, Qc, Tc, is_chain};

pub(super) struct BlockStore {
    config: EpochConfig,
    verifier: Verifier,
    highest: Certificates,
    tree: Tree,
    own: OwnSignatures,
    /// The view of the highest TC that it has had. A QC of that view takes it out of `highest`.
    timed_out: Option<View>,
}

/// The highest views of this validator's own signatures in the certificates that came lately.
#[derive(Clone, Copy, Default)]
pub(super) struct OwnSignatures {
    pub vote: View,
    pub newview: View,
}

impl BlockStore {
    pub fn new(config: EpochConfig, genesis: BlockRef, highest: Certificates, tree: Tree) -> Self {
        let verifier = Verifier::new(config.committee.clone(), config.scheme, Some(genesis));
        let timed_out = highest.tc.as_ref().map(|tc| tc.view);
        Self { config, verifier, highest, tree, own: OwnSignatures::default(), timed_out }
    }

    pub fn highest(&self) -> &Certificates {
        &self.highest
    }

    pub fn tree(&self) -> &Tree {
        &self.tree
    }

    pub fn verifier(&mut self) -> &mut Verifier {
        &mut self.verifier
    }

    /// Whether it has had a TC for `view` or a later one.
    pub fn has_timed_out(&self, view: View) -> bool {
        self.timed_out >= Some(view)
    }

    pub fn qc_of(&self, block: &BlockRef) -> Option<Arc<Qc>> {
        let highest = Some(&self.highest.qc).filter(|qc| qc.block == *block);
        highest.or_else(|| self.tree.node(block)?.qc.as_ref()).cloned()
    }

    pub fn take_own_signatures(&mut self) -> OwnSignatures {
        std::mem::take(&mut self.own)
    }

    /// Takes whatever is new in a peer's highest certificates.
    pub fn learn_if_useful(&mut self, theirs: &Certificates) -> Result<(), Offence> {
        if theirs.entry() > self.highest.entry() {
            self.learn(theirs)
        } else {
            self.learn_qc_if_useful(&theirs.qc)
        }
    }

    /// S1: both certificates must verify, and fit each other. Moves on if they are higher.
    pub fn learn(&mut self, theirs: &Certificates) -> Result<(), Offence> {
        let hold = is_valid_entry(theirs)
            && self.verifier.qc(&theirs.qc)
            && theirs.tc.as_ref().is_none_or(|tc| self.verifier.tc(tc));
        if !hold {
            return Err(Offence::Certificate);
        }
        self.take_qc(&theirs.qc);
        if let Some(tc) = &theirs.tc {
            self.raise_tc(tc);
            let mut newviews = tc.signers.iter().zip(&tc.newviews);
            if let Some((_, own)) = newviews.find(|(signer, _)| Some(*signer) == self.config.me) {
                self.own.newview = self.own.newview.max(own.view);
            }
        }
        Ok(())
    }

    /// Spends no signature check on a QC that would tell nothing new.
    pub fn learn_qc_if_useful(&mut self, qc: &Arc<Qc>) -> Result<(), Offence> {
        let useful = qc.view() > self.highest.qc.view()
            || self.tree.node(&qc.block).is_some_and(|node| node.qc.is_none());
        if useful { self.learn_qc(qc) } else { Ok(()) }
    }

    pub fn learn_qc(&mut self, qc: &Arc<Qc>) -> Result<(), Offence> {
        if !self.verifier.qc(qc) {
            return Err(Offence::Certificate);
        }
        self.take_qc(qc);
        Ok(())
    }

    fn take_qc(&mut self, qc: &Arc<Qc>) {
        self.highest.raise_qc(qc);
        self.tree.certify(qc);
        if self.config.me.is_some_and(|me| qc.signers.contains(me)) {
            self.own.vote = self.own.vote.max(qc.view());
        }
    }

    /// Takes a TC that this replica made of verified NEWVIEWs.
    pub fn take_tc(&mut self, tc: Tc) {
        assert!(tc.qc_view() <= self.highest.qc.view(), "a NEWVIEW counts only with its QC");
        self.raise_tc(&Arc::new(tc));
    }

    fn raise_tc(&mut self, tc: &Arc<Tc>) {
        self.highest.raise_tc(tc);
        self.timed_out = self.timed_out.max(Some(tc.view));
    }

    /// Applies the highest QC to its block, which may have come after it.
    pub fn certify_highest(&mut self) {
        self.tree.certify(&self.highest.qc);
    }

    /// S7: while the highest QC may be of another history, it is neither stored nor signed for.
    pub fn is_adrift(&self) -> bool {
        self.tree.is_adrift(&self.highest.qc.block)
    }

    pub fn look_for_fork(&mut self) {
        self.tree.compare_certified(&self.highest.qc.block);
    }

    /// Adds a block whose parent is here and whose signatures hold, and stores it.
    pub fn insert(
        &mut self,
        block: &Arc<Block>,
        proposed_at: Option<Duration>,
        outbox: &mut Outbox,
    ) -> Result<(), InvalidBlock> {
        if self.tree.node(&block.reference()).is_none() {
            self.tree.insert(&self.config.committee, block.clone(), proposed_at)?;
            outbox.write(Stored::Block(block.clone()));
        }
        Ok(())
    }

    /// Adds a fetched run, and tells whether it joins on to what is here.
    ///
    /// Each block's hash covers its parent's, so one QC certifies them all, and shows that honest
    /// voters have checked every signature inside them. Only their justifies are outside the hashes.
    pub fn insert_run(
        &mut self,
        blocks: &[Arc<Block>],
        qc: &Arc<Qc>,
        outbox: &mut Outbox,
    ) -> Result<bool, Offence> {
        let is_run = blocks.len() <= MAX_ANSWERED_BLOCKS
            && is_chain(blocks)
            && blocks.last().is_some_and(|last| last.reference() == qc.block);
        if !is_run {
            return Err(Offence::Malformed);
        }
        // P10: one that ends among the decided blocks adds none, and is worth no signature check.
        if qc.block.height <= self.tree.last_decided().height {
            return self.learn_qc_if_useful(qc).map(|()| true);
        }
        self.learn_qc(qc)?;
        self.tree.compare_run(blocks);
        let root = self.tree.root().block.height;
        for block in blocks.iter().filter(|block| block.height() > root) {
            if self.tree.state(&block.parent()).is_none() {
                return Ok(false);
            }
            if self.tree.is_full() {
                break;
            }
            if self.tree.node(&block.reference()).is_none() {
                if block.format != BlockFormat::One && !self.verifier.qc(&block.certificates.qc) {
                    return Err(Offence::Certificate);
                }
                self.insert(block, None, outbox)?;
            }
        }
        self.tree.certify(qc);
        Ok(true)
    }

    /// Takes a verified proof's word for which block ends the epoch.
    pub fn close(&mut self, proof: &CommitProof) {
        self.highest.raise_qc(&proof.qc);
        self.tree.close(proof.headers[0].block());
    }

    /// The proof that the epoch has ended, if the certificates here have decided its last block.
    pub fn proof_of_end(&self) -> Option<CommitProof> {
        let last = self.tree.node(&self.tree.last_decided())?;
        last.state.end?;
        let mut proof = self.tree.proof_above(&last.state.block).expect("S4 decided it");
        proof.headers.insert(0, last.block.header());
        Some(proof)
    }

    /// Makes the lowest decided block the root. Gives it, and the batches that no block names now.
    pub fn advance_root(&mut self) -> (Node, Vec<BatchRef>) {
        let (node, abandoned) = self.tree.advance_root().expect("a block is decided");
        (node, self.unnamed(&abandoned))
    }

    /// Makes a snapshot's block the root, and gives the batches that no block names now.
    pub fn skip_to(&mut self, commit: &Commit) -> Vec<BatchRef> {
        assert!(commit.state.block.height > self.tree.root().block.height, "the root only rises");
        self.highest.raise_qc(&commit.qc);
        let abandoned = self.tree.set_root(commit.state.clone());
        self.unnamed(&abandoned)
    }

    fn unnamed(&self, abandoned: &[Node]) -> Vec<BatchRef> {
        let batches = abandoned.iter().flat_map(|node| &node.block.payload);
        batches.filter(|batch| !self.tree.names(batch)).copied().collect()
    }
}
