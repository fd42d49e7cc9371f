//! Taking others' batches, storing them, and sending one's own again (X1).

use std::sync::Arc;

use super::Replica;
use crate::api::Offence;
use crate::io::{Message, Stored};
use crate::primitives::{Members, ValidatorIndex};
use crate::types::{Batch, BatchRef, Position};

#[derive(Default)]
pub(super) struct Spreading {
    /// One's own batches below this were sent before the last tick.
    stale_below: Position,
}

impl Replica {
    /// Stores the batches of a block that gets a vote or is committed. Others' are stored no sooner,
    /// or an author could fill the disk with batches that no block can name.
    pub(super) fn store_batches(&mut self, payload: &[BatchRef]) {
        for batch in payload {
            if self.pool.mark_stored(batch) {
                let batch = self.pool.get(batch).expect("a vote or a commit waits for its batches");
                self.outbox.write(Stored::Batch(batch.clone()));
            }
        }
    }

    pub(super) fn on_batch(
        &mut self,
        from: ValidatorIndex,
        batch: Arc<Batch>,
    ) -> Result<(), Offence> {
        if batch.author() != from {
            return Err(Offence::Signature);
        }
        let reference = &batch.reference;
        // One that has no place now is sent again, or fetched when a block names it.
        if self.pool.has_room_for(reference) || self.catch_up.wants(reference) {
            self.keep_batches(vec![batch])?;
        }
        Ok(())
    }

    /// Checks and keeps those of the members' `batches` that are not here yet.
    pub(super) fn keep_batches(&mut self, mut batches: Vec<Arc<Batch>>) -> Result<(), Offence> {
        batches.retain(|batch| !self.pool.holds(&batch.reference));
        let limit = self.committee.spec().limits.max_transaction_bytes as usize;
        let fits = |batch: &Arc<Batch>| {
            batch.reference.is_within_limits(&self.committee)
                && (batch.transactions.bytes() <= limit
                    || batch.transactions.longest() <= Some(limit))
        };
        if !batches.iter().all(fits) {
            return Err(Offence::Malformed);
        }
        if !self.verifier.batches(batches.iter().map(Arc::as_ref)) {
            return Err(Offence::Signature);
        }
        for batch in batches {
            let BatchRef { author, position, digest, .. } = batch.reference;
            if self.pool.holds(&batch.reference) {
                continue;
            }

            if self.pool.insert(batch) && !self.health.catching_up {
                self.reporting.news.batches.push((author, position, digest));
            }
        }
        Ok(())
    }

    /// Makes up for lost reports and batches.
    pub(super) fn spread_again(&mut self) {
        self.report_all(self.peers.members());
        let stale_below = std::mem::replace(&mut self.spreading.stale_below, self.pool.own_end());
        self.resend_batches(self.peers.connected(), stale_below);
    }

    pub(super) fn spread_again_to(&mut self, peer: ValidatorIndex) {
        self.report_all(peer.into());
        self.resend_batches(peer.into(), self.pool.own_end());
    }

    /// Sends one's own batches below `end` to those of `peers` that have not reported them.
    fn resend_batches(&mut self, peers: Members, end: Position) {
        for batch in self.pool.own().take_while(|batch| batch.reference.position < end) {
            let lacking = peers.without(self.pool.holders(&batch.reference));
            self.outbox.send(lacking, Message::Batch(batch.clone()));
        }
    }
}
