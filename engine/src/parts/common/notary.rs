//! The only code that holds the signer.

use std::sync::Arc;
use std::time::Duration;

use super::io::Io;
use super::reservations::Reservations;
use super::signatures::Requests;
use crate::api::{NodeError, Scope, SignError};
use crate::chain::{SnapshotId, Tree};
use crate::committee::Committee;
use crate::io::{Held, Outbox, RequestId, Stored, Unsigned};
use crate::primitives::{PublicKey, Signature, Signer, Transactions, ValidatorIndex, View};
use crate::safety::VotingRecord;
use crate::types::{BatchRef, Block, BlockRef, Certificates, Position};

/// A NEWVIEW that the signer has refused is asked for again after this.
const NEWVIEW_RETRY: Duration = Duration::from_secs(1);

/// Where a validator's key is.
#[derive(Clone)]
pub(crate) enum Key {
    Here(Arc<dyn Signer>),
    /// At an asynchronous signer, which the driver asks.
    Elsewhere(PublicKey),
}

/// What comes of an asynchronous signer's answer.
pub(crate) enum Answered {
    /// Its record is synced already.
    Signed(Held),
    /// These batches were sealed, and will never be sent.
    Refused(Vec<BatchRef>),
}

impl Key {
    pub fn public_key(&self) -> PublicKey {
        match self {
            Self::Here(signer) => signer.public_key(),
            Self::Elsewhere(key) => *key,
        }
    }
}

/// Signs what the rules allow. It returns no signature that binds it: each goes into the [`Outbox`] behind the
/// record of it, and comes out only once that is synced (S5). So not even the replica's own
/// tallies, from which a certificate could carry it away, see one early.
pub(crate) struct Notary {
    committee: Committee,
    key: Key,
    /// Only for a key that is elsewhere.
    requests: Requests,
    record: VotingRecord,
    /// Only for a key that is here.
    reservations: Reservations,
    next_batch: Position,
    /// The progress of the certificates last written.
    stored: Option<(View, View)>,
    /// Whether the record has been lost and made whole since the start.
    has_recovered: bool,
    /// Whether the store has yet to be told that the record is lost.
    is_unwritten: bool,
    /// The snapshot whose signature is on its way.
    endorsed: Option<SnapshotId>,
    /// When to ask again for a NEWVIEW that was refused.
    retry_newview: Option<Duration>,
}

impl Notary {
    /// `next_batch` is past every batch that this validator has stored.
    pub fn new(committee: Committee, key: Key, record: VotingRecord, next_batch: Position) -> Self {
        let next_batch = next_batch.max(Position { incarnation: record.incarnation, sequence: 0 });
        Self {
            requests: Requests::new(Scope::of(&committee)),
            committee,
            key,
            record,
            reservations: Reservations::default(),
            next_batch,
            stored: None,
            has_recovered: false,
            is_unwritten: false,
            endorsed: None,
            retry_newview: None,
        }
    }

    /// The notary of a later epoch, in which views and batch numbers start again.
    pub fn for_epoch(&self, committee: Committee) -> Self {
        let record = self.record.in_epoch(committee.epoch());
        let fresh = Self::new(committee, self.key.clone(), record, Position::default());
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
        self.record.incarnation = self.reservations.added_to(self.record).incarnation;
        self.reservations = Reservations::default();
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

    /// Has the vote that follows reserve this validator's turn in `view`, so that its proposal need not
    /// wait for a sync.
    pub fn reserve_turn(&mut self, view: View, outbox: &Outbox) {
        if matches!(self.key, Key::Here(_)) {
            self.reservations.reserve_turn(view, outbox.next_sync());
        }
    }

    pub fn has_reserved_turn(&self) -> bool {
        self.reservations.has_turn_above(self.record.last_proposed)
    }

    /// Gives up a reserved turn, which a crash would otherwise cost this validator.
    pub fn release_turn(&mut self, highest: &Certificates, outbox: &mut Outbox) {
        self.reservations.release_turn();
        self.write_record(highest, outbox);
    }

    /// Gives up all reservations, so that the next start goes on exactly here. Nothing is signed after it.
    pub fn close(&mut self, outbox: &mut Outbox) {
        let reserved = std::mem::take(&mut self.reservations).added_to(self.record);
        if reserved != self.record && !self.record.lost {
            outbox.write(Stored::Voting(self.record));
        }
    }

    /// Votes for `block`, which must be written already, as must its batches.
    pub fn vote(
        &mut self,
        block: &Block,
        highest: &Certificates,
        outbox: &mut Outbox,
    ) -> Result<(), NodeError> {
        assert!(self.record.vote(block), "S2, S3: the replica asks before it votes");
        // S6 finds an unused incarnation by the views, so none may run ahead of those.
        if matches!(self.key, Key::Here(_)) && self.next_batch.incarnation < highest.entry().0 {
            self.reservations.reserve_incarnation(self.next_batch.incarnation, outbox.next_sync());
        }
        self.write_record(highest, outbox);
        let (entry, justify) = (block.entry(), block.parent().view);
        self.sign(Unsigned::Vote { block: block.reference(), entry, justify }, outbox)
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
        self.sign(Unsigned::NewView { view, highest: highest.clone() }, outbox)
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
        self.sign(Unsigned::Proposal { block: block.clone(), is_early: false }, outbox)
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
        self.sign(Unsigned::Proposal { block: block.clone(), is_early: true }, outbox)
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
        self.sign(Unsigned::Batch(reference, transactions), outbox)?;
        Ok(reference)
    }

    /// Says that this validator took `snapshot`. That contradicts nothing, so it needs no record.
    pub fn endorse(&mut self, snapshot: SnapshotId, outbox: &mut Outbox) -> Result<(), NodeError> {
        match self.endorsed.replace(snapshot) == Some(snapshot) {
            true => Ok(()),
            false => self.sign(Unsigned::Snapshot(snapshot), outbox),
        }
    }

    /// P7: signs again, after a restart, what the record says was signed last.
    pub fn restore(
        &mut self,
        tree: &Tree,
        highest: &Certificates,
        outbox: &mut Outbox,
    ) -> Result<(), NodeError> {
        if let Some(node) = self.record.proposed.and_then(|block| tree.node(&block)) {
            self.sign(Unsigned::Proposal { block: node.block.clone(), is_early: false }, outbox)?;
        }
        // A remote signer may have been asked for the NEWVIEW in place of the vote.
        let may_be_new = |block: &BlockRef| {
            matches!(self.key, Key::Elsewhere(_)) && block.view <= self.record.last_newview
        };
        if let Some(block) = self.record.voted_for.filter(|block| !may_be_new(block)) {
            // Without the block, it claims the least that any vote for it uses up.
            let below = View(block.view.0.saturating_sub(1));
            let entry = tree.node(&block).map_or(below, |node| node.block.entry());
            self.sign(Unsigned::Vote { block, entry, justify: self.record.locked }, outbox)?;
        }
        self.repeat_newview(highest, outbox)
    }

    /// A round times out only once, so without this a chain that needs the NEWVIEW would wait for good.
    pub fn retry_newview(&mut self, highest: &Certificates, io: &mut Io) -> Result<(), NodeError> {
        match self.retry_newview.take_if(|at| io.clock.is_due(*at)) {
            Some(_) => self.repeat_newview(highest, &mut io.outbox),
            None => Ok(()),
        }
    }

    fn repeat_newview(
        &mut self,
        highest: &Certificates,
        outbox: &mut Outbox,
    ) -> Result<(), NodeError> {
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
        outbox.write(Stored::Voting(self.reservations.added_to(self.record)));
        self.is_unwritten = false;
    }

    fn sign(&mut self, item: Unsigned, outbox: &mut Outbox) -> Result<(), NodeError> {
        let is_current = self.record.epoch == self.committee.epoch();
        assert!(is_current && !self.record.lost, "S5, S6: nothing is signed without its record");
        match &self.key {
            // A leader's proposal, which leaves in this step, then does not wait for its vote's signature.
            Key::Here(_) if matches!(item, Unsigned::Vote { .. }) => {
                outbox.hold(Held::Unsigned(item))
            }
            Key::Here(signer) => {
                let signed = self.signed_by(signer.as_ref(), item)?;
                self.reservations.hold(signed, outbox);
            }
            // A batch is stored with its signature, so the signer's own record guards its position.
            Key::Elsewhere(_) if matches!(item, Unsigned::Batch(..)) => self.requests.add(item),
            Key::Elsewhere(_) => outbox.hold(Held::Unsigned(item)),
        }
        Ok(())
    }

    /// Gives what was `held` its signature, if it lacks that and the key is here.
    pub fn complete(&self, held: Held) -> Result<Held, NodeError> {
        match (held, &self.key) {
            (Held::Unsigned(item), Key::Here(signer)) => self.signed_by(signer.as_ref(), item),
            (held, _) => Ok(held),
        }
    }

    fn signed_by(&self, signer: &dyn Signer, item: Unsigned) -> Result<Held, NodeError> {
        let signature = signer.sign(&item.subject().statement().message(&self.committee));
        Ok(item.with(signature.map_err(|error| NodeError::Signer(error.into()))?))
    }

    /// The record of `item` is synced, so the signer may be asked.
    pub fn on_recorded(&mut self, item: Unsigned) {
        self.requests.add(item);
    }

    pub fn ask_signer(&mut self, io: &mut Io) {
        self.requests.send(io);
    }

    /// Whether the signer was out of reach when it was last asked, or keeps refusing.
    pub fn is_signer_down(&self) -> bool {
        self.requests.is_failing()
    }

    /// Takes the signer's answer, and gives what may go on now. A refusal costs the vote or the turn.
    pub fn on_signed(
        &mut self,
        id: RequestId,
        answer: Result<Signature, SignError>,
        io: &mut Io,
    ) -> Option<Answered> {
        match self.requests.on_answer(id, answer, io)? {
            (item @ Unsigned::Batch(..), Some(signature)) => {
                self.reservations.hold(item.with(signature), &mut io.outbox)
            }
            (item, Some(signature)) => return Some(Answered::Signed(item.with(signature))),
            // The position was signed before a crash, or by another node, so a new incarnation begins.
            (Unsigned::Batch(first, _), None) => {
                self.record.incarnation = self.next_batch.incarnation.saturating_add(1);
                self.next_batch = Position { incarnation: self.record.incarnation, sequence: 0 };
                // S7: a doubt that may come from another history is not stored.
                if !self.is_unwritten {
                    io.outbox.write(Stored::Voting(self.record));
                }
                return Some(Answered::Refused(
                    [first].into_iter().chain(self.requests.take_batches()).collect(),
                ));
            }
            (Unsigned::NewView { .. }, None) => self.retry_newview = Some(io.now() + NEWVIEW_RETRY),
            (_, None) => {}
        }
        None
    }
}
