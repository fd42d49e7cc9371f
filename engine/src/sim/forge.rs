//! Makes messages by hand, with any validator's key: for faulty validators, and for scenarios.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::Signatures;
use crate::chain::ChainState;
use crate::crypto::Statement;
use crate::message::{Message, NewView, Proposal};
use crate::types::{
    BatchRef, Block, BlockContent, Certificates, Position, Promise, Qc, Signed, Tc,
};
use crate::{
    Batch, BlockRef, Committee, Members, Signature, Signer, Transactions, ValidatorIndex, View,
};

/// Holds every key, and knows every valid block that anyone has made.
pub(crate) struct Forge {
    pub committee: Committee,
    pub signers: Vec<Arc<dyn Signer>>,
    blocks: BTreeMap<BlockRef, Arc<Block>>,
    states: BTreeMap<BlockRef, ChainState>,
    genesis: BlockRef,
}

impl Forge {
    pub fn new(committee: Committee, signatures: Signatures) -> Self {
        let signers = (0..committee.size()).map(|index| signatures.signer(&committee, index));
        let state = ChainState::genesis(&committee);
        let genesis = state.block;
        let states = BTreeMap::from([(genesis, state)]);
        Self { signers: signers.collect(), committee, blocks: BTreeMap::new(), states, genesis }
    }

    pub fn genesis(&self) -> Certificates {
        Certificates { qc: Arc::new(Qc::genesis(self.genesis)), tc: None }
    }

    pub fn block(&self, block: &BlockRef) -> Option<&Arc<Block>> {
        self.blocks.get(block)
    }

    pub fn state(&self, block: &BlockRef) -> Option<&ChainState> {
        self.states.get(block)
    }

    /// Remembers `block`, and the state after it if it is a valid child of a known block.
    pub fn learn(&mut self, block: &Arc<Block>) {
        if self.blocks.insert(block.reference(), block.clone()).is_none()
            && let Some(parent) = self.state(&block.parent())
            && parent.check_child(&self.committee, block).is_ok()
        {
            self.states.insert(block.reference(), parent.child(&self.committee, block).0);
        }
    }

    /// The empty block that an honest leader would propose on `certificates`, if their block is known.
    pub fn child(&self, certificates: &Certificates) -> Option<BlockContent> {
        let parent = self.state(&certificates.qc.block)?;
        Some(BlockContent {
            view: parent.in_force.next_view(&self.committee, certificates.entry()),
            certificates: certificates.clone(),
            commands: parent.due_commands(&self.committee),
            attendance: Vec::new(),
            evidence: Vec::new(),
            standings: parent.in_force.digest(),
            result: parent.result,
            timestamp: parent.timestamp,
            payload: Vec::new(),
        })
    }

    /// Signs `content` as the leader of its view.
    pub fn proposal(&mut self, content: BlockContent) -> Proposal {
        let block = Arc::new(Block::new(content));
        self.learn(&block);
        let leader = self.committee.leader(block.view);
        Proposal { signature: self.sign(leader, Statement::Proposal(block.reference())), block }
    }

    pub fn vote(&self, voter: ValidatorIndex, block: BlockRef) -> Signed {
        Signed { block, signature: self.sign(voter, Statement::Vote(block)) }
    }

    pub fn promise(&self, signer: ValidatorIndex, view: View, qc_view: View) -> Promise {
        Promise {
            view,
            qc_view,
            signature: self.sign(signer, Statement::NewView { view, qc_view }),
        }
    }

    pub fn newview(&self, signer: ValidatorIndex, view: View, highest: Certificates) -> Message {
        let promise = self.promise(signer, view, highest.qc.view());
        Message::NewView(NewView { promise, highest, last_vote: None })
    }

    pub fn qc(&self, block: BlockRef, signers: Members) -> Arc<Qc> {
        let signatures = signers.iter().map(|voter| self.vote(voter, block).signature).collect();
        Arc::new(Qc { block, signers, signatures })
    }

    pub fn tc(&self, view: View, qc_view: View, signers: Members) -> Arc<Tc> {
        let promises = signers.iter().map(|signer| self.promise(signer, view, qc_view)).collect();
        Arc::new(Tc { view, signers, promises })
    }

    pub fn batch(&self, author: ValidatorIndex, position: Position, content: &[u8]) -> Arc<Batch> {
        let transactions = Transactions::new([content]).expect("forged transactions are short");
        let reference = BatchRef::new(author, position, &transactions);
        let signature = self.sign(author, Statement::Batch(reference));
        Arc::new(Batch { reference, transactions, signature })
    }

    fn sign(&self, signer: ValidatorIndex, statement: Statement) -> Signature {
        let message = statement.message(&self.committee);
        self.signers[signer.get()].sign(&message).expect("simulated keys always sign")
    }
}
