//! Makes messages by hand, with any validator's key: for faulty validators, and for scenarios.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::signing::Signatures;
use crate::chain::ChainState;
use crate::committee::Committee;
use crate::crypto::Statement;
use crate::io::{Message, NewViewMessage, Proposal};
use crate::primitives::{
    Epoch, Members, PublicKey, Signature, Signer, Transactions, ValidatorIndex, View,
};
use crate::types::{
    Batch, BatchRef, Block, BlockContent, BlockRef, Certificates, Command, NewView, Position, Qc,
    Signed, Tc,
};

/// Holds every key, and knows every valid block that anyone has made. It works in one epoch at a
/// time, and its indexes are that committee's. Keys have numbers, which are epoch 0's indexes.
pub(crate) struct Forge {
    pub epoch: Epoch,
    pub committee: Committee,
    /// By number.
    pub signers: Vec<Arc<dyn Signer>>,
    numbers: BTreeMap<PublicKey, ValidatorIndex>,
    /// Each epoch's committee and genesis.
    epochs: Vec<(Committee, BlockRef)>,
    blocks: BTreeMap<BlockRef, Arc<Block>>,
    states: BTreeMap<BlockRef, (Epoch, ChainState)>,
}

impl Forge {
    /// `spares` is the number of keys outside `committee`.
    pub fn new(committee: Committee, spares: usize, signatures: Signatures) -> Self {
        let signers: Vec<_> =
            (0..committee.size() + spares).map(|number| signatures.signer(number)).collect();
        let state = ChainState::genesis(&committee);
        Self {
            epoch: Epoch(0),
            numbers: signers
                .iter()
                .map(|one| one.public_key())
                .zip((0..).map(ValidatorIndex))
                .collect(),
            signers,
            epochs: vec![(committee.clone(), state.block)],
            committee,
            blocks: BTreeMap::new(),
            states: BTreeMap::from([(state.block, (Epoch(0), state))]),
        }
    }

    pub fn select(&mut self, epoch: Epoch) {
        if epoch != self.epoch {
            self.epoch = epoch;
            if let Some(committee) = self.committee_of(epoch) {
                self.committee = committee.clone();
            }
        }
    }

    pub fn committee_of(&self, epoch: Epoch) -> Option<&Committee> {
        self.epochs.get(epoch.0 as usize).map(|(committee, _)| committee)
    }

    pub fn number_of(&self, key: &PublicKey) -> ValidatorIndex {
        self.numbers[key]
    }

    /// The members whose keys have these `numbers`.
    pub fn members(&self, numbers: Members) -> Members {
        let keys = numbers.iter().map(|number| self.signers[number.get()].public_key());
        keys.filter_map(|key| self.committee.index_of(&key)).collect()
    }

    pub fn genesis(&self) -> Certificates {
        Certificates {
            qc: Arc::new(Qc::genesis(self.epochs[self.committee.epoch().0 as usize].1)),
            tc: None,
        }
    }

    pub fn block(&self, block: &BlockRef) -> Option<&Arc<Block>> {
        self.blocks.get(block)
    }

    pub fn state(&self, block: &BlockRef) -> Option<&ChainState> {
        self.states.get(block).filter(|(epoch, _)| *epoch == self.epoch).map(|(_, state)| state)
    }

    /// Remembers `block`, and the state after it if it is a valid child of a known block.
    pub fn learn(&mut self, block: &Arc<Block>) {
        if self.blocks.insert(block.reference(), block.clone()).is_none()
            && let Some(parent) = self.state(&block.parent())
            && parent.check_child(&self.committee, block).is_ok()
        {
            let state = parent.child(&self.committee, block).0;
            let next = block.commands.last().and_then(Command::next_committee);
            if let Some(next) = next.and_then(|spec| self.committee.successor(spec.clone()).ok()) {
                let genesis = state.next_genesis(&self.committee, &next);
                // Of several blocks that would end the epoch, the last one made is the likeliest to.
                match self.epochs.get_mut(next.epoch().0 as usize) {
                    Some((_, block)) => *block = genesis.block,
                    None => self.epochs.push((next.clone(), genesis.block)),
                }
                self.states.insert(genesis.block, (next.epoch(), genesis));
            }
            self.states.insert(block.reference(), (self.epoch, state));
        }
    }

    /// The empty block that an honest leader would propose on `certificates`, if their block is known.
    pub fn child(&self, certificates: &Certificates) -> Option<BlockContent> {
        let parent = self.state(&certificates.qc.block)?;
        Some(BlockContent {
            format: Default::default(),
            view: parent.in_force.next_view(&self.committee, certificates.entry()),
            certificates: certificates.clone(),
            past_end: parent.end.is_some(),
            commands: parent.due_commands(&self.committee),
            attendance: Vec::new(),
            evidence: Vec::new(),
            standings: parent.in_force.digest(),
            result: parent.result,
            timestamp: parent.timestamp,
            payload: Vec::new(),
        })
    }

    /// Signs `content` as the leader of its view, and as an early proposal if it lacks its parent's QC.
    pub fn proposal(&mut self, content: BlockContent) -> Proposal {
        let block = Arc::new(Block::new(content));
        self.learn(&block);
        let leader = self.committee.leader(block.view);
        let is_early = block.is_direct()
            && block.certificates.qc.signers.is_empty()
            && block.entry() > View(0);
        let signature = self.sign(leader, Statement::proposal(block.reference(), is_early));
        Proposal { block, signature, is_early }
    }

    pub fn vote(&self, voter: ValidatorIndex, block: BlockRef) -> Signed {
        Signed { block, signature: self.sign(voter, Statement::Vote(block)) }
    }

    pub fn signed_newview(&self, signer: ValidatorIndex, view: View, qc_view: View) -> NewView {
        NewView {
            view,
            qc_view,
            signature: self.sign(signer, Statement::NewView { view, qc_view }),
        }
    }

    pub fn newview(&self, signer: ValidatorIndex, view: View, highest: Certificates) -> Message {
        let signed = self.signed_newview(signer, view, highest.qc.view());
        Message::NewView(NewViewMessage { signed, highest, last_vote: None })
    }

    pub fn qc(&self, block: BlockRef, signers: Members) -> Arc<Qc> {
        let signatures = signers.iter().map(|voter| self.vote(voter, block).signature).collect();
        Arc::new(Qc { block, signers, signatures })
    }

    pub fn tc(&self, view: View, qc_view: View, signers: Members) -> Arc<Tc> {
        let newviews =
            signers.iter().map(|signer| self.signed_newview(signer, view, qc_view)).collect();
        Arc::new(Tc { view, signers, newviews })
    }

    pub fn batch(&self, author: ValidatorIndex, position: Position, content: &[u8]) -> Arc<Batch> {
        let transactions = Transactions::new([content]).expect("forged transactions are short");
        let reference = BatchRef::new(author, position, &transactions);
        let signature = self.sign(author, Statement::Batch(reference));
        Arc::new(Batch::new(reference, transactions, signature))
    }

    fn sign(&self, signer: ValidatorIndex, statement: Statement) -> Signature {
        let message = statement.message(&self.committee);
        let number = self.number_of(&self.committee.validator(signer).key);
        self.signers[number.get()].sign(&message).expect("simulated keys always sign")
    }
}
