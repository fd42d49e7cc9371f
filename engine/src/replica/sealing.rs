//! Taking submissions, and sealing them into one's own batches (X1).

use std::sync::Arc;
use std::time::Duration;

use super::Replica;
use crate::api::{NodeError, SubmitError};
use crate::io::{Message, Output, Ticket};
use crate::primitives::{Transactions, ValidatorIndex};
use crate::types::Batch;

/// Batches are sealed by demand: a part-filled one only while fewer than this many wait for a
/// block to name them. So a lone transaction leaves at once, and batches grow with the load.
const UNNAMED_BATCHES: usize = 2;
/// Over long links batches wait long to be named, and transactions would wait behind them. So a
/// committee may seal up to this many more in a view timeout.
const PACED_BATCHES: u32 = 400;

#[derive(Default)]
pub(super) struct Sealing {
    /// The size of one's own batches that wait for their sync.
    unsynced_bytes: usize,
    last_sealed: Duration,
}

impl Replica {
    pub(super) fn on_submit(&mut self, ticket: Ticket, transactions: Transactions) {
        let is_validator = self.takes_submissions(&self.committee);
        let admitted = if is_validator {
            self.intake.admit(ticket, transactions)
        } else {
            Err(SubmitError::NotAValidator)
        };
        if let Err(refusal) = admitted {
            self.outbox.push(Output::Answer(ticket, Err(refusal)));
        }
    }

    pub(super) fn seal_batches(&mut self, me: ValidatorIndex) -> Result<(), NodeError> {
        // A batch is of no use without a quorum. And a validator that was started from an old backup
        // is shown its own vote by then, before it can use a sequence number again.
        let has_heard = |heard| {
            self.committee.weight_of(heard) + self.committee.weight(me) >= self.committee.quorum()
        };
        if !self.intake.has_unsealed() || !has_heard(self.reporting.heard()) {
            return Ok(());
        }
        while self.intake.has_unsealed()
            && self.pool.may_author(me, self.notary.next_batch(), self.sealing.unsynced_bytes)
            && (self.intake.has_full_batch() || self.leaders_want_more(me))
        {
            let first_unordered = self.tree.root().next_batches[me.get()];
            let transactions = self.intake.next_batch();
            let batch =
                self.notary.seal(me, transactions.clone(), first_unordered, &mut self.outbox)?;
            self.sealing.unsynced_bytes += batch.footprint();
            self.sealing.last_sealed = self.clock.elapsed();
            self.intake.note_sealed(batch, transactions);
        }
        Ok(())
    }

    fn leaders_want_more(&mut self, me: ValidatorIndex) -> bool {
        let unnamed = self.intake.sealed_from(self.tree.top().next_batches[me.get()]);
        let pace = self.timing.view_timeout * self.committee.size().max(8) as u32 / PACED_BATCHES;
        self.sealing.unsynced_bytes == 0
            && (unnamed < UNNAMED_BATCHES || self.clock.is_due(self.sealing.last_sealed + pace))
    }

    /// One's own batch is safe on disk.
    pub(super) fn on_own_batch(&mut self, batch: Arc<Batch>) {
        self.sealing.unsynced_bytes -= batch.reference.footprint();
        self.outbox.send(self.peers.members(), Message::Batch(batch.clone()));
        self.pool.mark_stored(&batch.reference);
        self.pool.insert(batch);
    }
}
