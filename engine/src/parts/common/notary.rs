//! The only code that holds the signer.

use std::sync::Arc;

use crate::api::NodeError;
use crate::chain::{SnapshotId, Tree};
use crate::committee::Committee;
use crate::crypto::Statement;
use crate::io::{Held, NewViewMessage, Outbox, Proposal, Stored};
use crate::primitives::{Signature, Signer, Transactions, ValidatorIndex, View};
use crate::safety::VotingRecord;
use crate::types::{Batch, BatchRef, Block, BlockRef, Certificates, NewView, Position, Signed};

/// Signs what the rules allow. It returns no signature that binds it: each goes into the [`Outbox`] behind the
/// record of it, and comes out only once that is synced (S5). So not even the replica's own
/// tallies, from which a certificate could carry it away, see one early.
pub(crate) struct Notary {
    committee: Committee,
    signer: Arc<dyn Signer>,
    record: VotingRecord,
    next_batch: Position,
    /// The progress of the certificates last written.
    stored: Option<(View, View)>,
    /// Whether the record has been lost and made whole since the start.
    has_recovered: bool,
    /// Whether the store has yet to be told that the record is lost.
    is_unwritten: bool,
}

impl Notary {
    /// `next_batch` is past every batch that this validator has stored.
    pub fn new(
        committee: Committee,
        signer: Arc<dyn Signer>,
        record: VotingRecord,
        next_batch: Position,
    ) -> Self {
        let next_batch = next_batch.max(Position { incarnation: record.incarnation, sequence: 0 });
        Self {
            committee,
            signer,
            record,
            next_batch,
            stored: None,
            has_recovered: false,
            is_unwritten: false,
        }
    }

    /// The notary of a later epoch, in which views and batch numbers start again.
    pub fn for_epoch(&self, committee: Committee) -> Self {
        let record = self.record.in_epoch(committee.epoch());
        let fresh = Self::new(committee, self.signer.clone(), record, Position::default());
        Self { has_recovered: self.has_recovered, is_unwritten: self.is_unwritten, ..fresh }
    }

    /// Peers have shown a signature that the record does not know.
    pub fn distrust_record(&mut self) {
        (self.record.lost, self.is_unwritten) = (true, true);
    }

    /// Makes that outlast a restart, once the signature is known not to be of another history (S7).
    pub fn write_distrust(&mut self, highest: &Certificates, outbox: &mut Outbox) {
        if self.is_unwritten {
            self.write_record(highest, outbox);
        }
    }

    /// S6: signs again, in the views above `view` and in a new incarnation.
    pub fn recover(&mut self, view: View, highest: &Certificates, outbox: &mut Outbox) {
        assert!(!self.has_twin(), "S6: a key that runs twice stays silent");
        self.has_recovered = true;
        self.record.recover(view, highest.qc.view());
        self.next_batch =
            self.next_batch.max(Position { incarnation: self.record.incarnation, sequence: 0 });
        self.write_record(highest, outbox);
    }

    /// S6: a record that was made whole covers all that came before. So a signature that it does not
    /// know is new, and another process is using the key.
    pub fn has_twin(&self) -> bool {
        self.record.lost && self.has_recovered
    }

    pub fn record(&self) -> &VotingRecord {
        &self.record
    }

    pub fn next_batch(&self) -> Position {
        self.next_batch
    }

    /// Votes for `block`, which must be written already, as must its batches.
    pub fn vote(
        &mut self,
        block: &Block,
        highest: &Certificates,
        outbox: &mut Outbox,
    ) -> Result<(), NodeError> {
        assert!(self.record.vote(block), "S2, S3: the replica asks before it votes");
        self.write_record(highest, outbox);
        self.hold_vote(block.reference(), outbox)
    }

    pub fn newview(
        &mut self,
        view: View,
        highest: &Certificates,
        outbox: &mut Outbox,
    ) -> Result<(), NodeError> {
        let qc_view = highest.qc.view();
        assert!(self.record.newview(view, qc_view), "S3: the highest QC covers every justify");
        self.write_record(highest, outbox);
        let signature = self.sign(Statement::NewView { view, qc_view })?;
        let signed = NewView { view, qc_view, signature };
        outbox.hold(Held::NewView(NewViewMessage {
            signed,
            highest: highest.clone(),
            last_vote: None,
        }));
        Ok(())
    }

    /// Proposes `block`, which must be written already.
    pub fn propose(
        &mut self,
        block: &Arc<Block>,
        highest: &Certificates,
        outbox: &mut Outbox,
    ) -> Result<(), NodeError> {
        assert!(self.record.propose(block.reference()), "S5: one proposal for a view");
        self.write_record(highest, outbox);
        self.hold_proposal(block, false, outbox)
    }

    /// Proposes `block` before its parent's QC. The block is not written: one that is lost in a crash
    /// is never signed again.
    pub fn propose_early(
        &mut self,
        block: &Arc<Block>,
        highest: &Certificates,
        outbox: &mut Outbox,
    ) -> Result<(), NodeError> {
        assert!(self.record.propose_early(block.view), "S5: one early proposal for a view");
        self.write_record(highest, outbox);
        self.hold_proposal(block, true, outbox)
    }

    /// Signs the next batch. `first_unordered` is what the chain expects of the author, which is
    /// further on only if another process has used its key.
    pub fn seal(
        &mut self,
        author: ValidatorIndex,
        transactions: Transactions,
        first_unordered: Position,
        outbox: &mut Outbox,
    ) -> Result<BatchRef, NodeError> {
        let position = self.next_batch.max(first_unordered);
        self.next_batch = position.next();
        let reference = BatchRef::new(author, position, &transactions);
        let signature = self.sign(Statement::Batch(reference))?;
        let batch = Arc::new(Batch { reference, transactions, signature });
        outbox.write(Stored::Batch(batch.clone()));
        outbox.hold(Held::Batch(batch));
        Ok(reference)
    }

    /// Says that this validator took `snapshot`. That contradicts nothing, so it needs no record.
    pub fn endorse(&self, snapshot: SnapshotId) -> Result<Signature, NodeError> {
        self.sign(snapshot.statement())
    }

    /// P7: signs again, after a restart, what the record says was signed last.
    pub fn restore(
        &mut self,
        tree: &Tree,
        highest: &Certificates,
        outbox: &mut Outbox,
    ) -> Result<(), NodeError> {
        if let Some(node) = self.record.proposed.and_then(|block| tree.node(&block)) {
            self.hold_proposal(&node.block, false, outbox)?;
        }
        if let Some(block) = self.record.voted_for {
            self.hold_vote(block, outbox)?;
        }
        if self.record.last_newview > highest.entry() {
            self.newview(self.record.last_newview, highest, outbox)?;
        }
        Ok(())
    }

    /// Writes the highest certificates, unless they are written already.
    pub fn write_certificates(&mut self, highest: &Certificates, outbox: &mut Outbox) {
        if self.stored.replace(highest.progress()) != Some(highest.progress()) {
            outbox.write(Stored::Certificates(highest.clone()));
        }
    }

    /// The certificates go first: a crash keeps a prefix, and no record may outrun its QC.
    fn write_record(&mut self, highest: &Certificates, outbox: &mut Outbox) {
        self.write_certificates(highest, outbox);
        outbox.write(Stored::Voting(self.record));
        self.is_unwritten = false;
    }

    fn hold_vote(&self, block: BlockRef, outbox: &mut Outbox) -> Result<(), NodeError> {
        outbox.hold(Held::Vote(Signed { block, signature: self.sign(Statement::Vote(block))? }));
        Ok(())
    }

    fn hold_proposal(
        &self,
        block: &Arc<Block>,
        is_early: bool,
        outbox: &mut Outbox,
    ) -> Result<(), NodeError> {
        let signature = self.sign(Statement::proposal(block.reference(), is_early))?;
        outbox.hold(Held::Proposal(Proposal { block: block.clone(), signature, is_early }));
        Ok(())
    }

    fn sign(&self, statement: Statement) -> Result<Signature, NodeError> {
        let is_current = self.record.epoch == self.committee.epoch();
        assert!(is_current && !self.record.lost, "S5, S6: nothing is signed without its record");
        let message = statement.message(&self.committee);
        self.signer.sign(&message).map_err(|error| NodeError::Signer(error.into()))
    }
}
