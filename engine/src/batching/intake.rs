//! This node's submissions, from their arrival to their receipts.

use std::collections::{BTreeMap, VecDeque};

use bytes::Bytes;

use crate::execution::Executed;
use crate::outbox::{Outbox, Output};
use crate::types::{BatchRef, MAX_BATCH_TRANSACTIONS};
use crate::{Committee, Receipt, SubmitError, Transactions};

/// The bytes that may await their receipts, besides one full batch.
const QUEUE_BYTES: usize = 16 << 20;
/// The submissions that may await their receipts.
const QUEUE_SUBMISSIONS: usize = 1 << 16;

/// The driver's name for a submission.
pub(crate) type Ticket = u64;

/// An author's batches are ordered in sequence, so everything here is first in, first out, and no
/// transaction needs an id.
pub(crate) struct Intake {
    committee: Committee,
    unsealed: VecDeque<Transactions>,
    unsealed_bytes: usize,
    /// Batches that are signed and not applied yet.
    sealed: VecDeque<BatchRef>,
    waiting: VecDeque<Submission>,
    waiting_bytes: usize,
}

struct Submission {
    ticket: Ticket,
    count: usize,
    bytes: usize,
    /// How many of its transactions have an outcome.
    settled: usize,
    outcome: Result<Receipt, SubmitError>,
}

impl Intake {
    pub fn new(committee: Committee) -> Self {
        Self {
            committee,
            unsealed: VecDeque::new(),
            unsealed_bytes: 0,
            sealed: VecDeque::new(),
            waiting: VecDeque::new(),
            waiting_bytes: 0,
        }
    }

    /// Takes all of `transactions` or none.
    pub fn admit(&mut self, ticket: Ticket, transactions: Transactions) -> Result<(), SubmitError> {
        let longest = transactions.longest().ok_or(SubmitError::Empty)?;
        let limit = self.committee.spec().limits.max_transaction_bytes as usize;
        if longest > limit {
            return Err(SubmitError::TransactionTooLarge { bytes: longest, limit });
        }
        let bytes = transactions.packed().len();
        let limit = QUEUE_BYTES + self.committee.max_batch_bytes();
        if bytes > limit {
            return Err(SubmitError::SubmissionTooLarge { bytes, limit });
        }
        if self.waiting_bytes + bytes > limit || self.waiting.len() >= QUEUE_SUBMISSIONS {
            return Err(SubmitError::QueueFull);
        }
        let (count, outcome) = (transactions.len(), Ok(Receipt::default()));
        self.waiting.push_back(Submission { ticket, count, bytes, settled: 0, outcome });
        self.waiting_bytes += bytes;
        self.unsealed_bytes += transactions.bytes();
        self.unsealed.push_back(transactions);
        Ok(())
    }

    pub fn has_unsealed(&self) -> bool {
        !self.unsealed.is_empty()
    }

    /// Whether waiting longer would not make the next batch any larger.
    pub fn has_full_batch(&self) -> bool {
        self.unsealed_bytes >= self.committee.max_batch_bytes()
    }

    /// Takes the transactions of the next batch.
    pub fn next_batch(&mut self) -> Transactions {
        let (mut bytes, mut count) = (self.committee.max_batch_bytes(), MAX_BATCH_TRANSACTIONS);
        let mut parts = Vec::new();
        while let Some(first) = self.unsealed.front_mut() {
            let part = first.split_front(bytes, count);
            bytes -= part.bytes();
            count -= part.len();
            self.unsealed_bytes -= part.bytes();
            parts.push(part);
            if self.unsealed.pop_front_if(|first| first.is_empty()).is_none() {
                break;
            }
        }
        parts.retain(|part| !part.is_empty());
        Transactions::concat(&parts)
    }

    pub fn note_sealed(&mut self, batch: BatchRef) {
        self.sealed.push_back(batch);
    }

    /// The batches that are signed and not applied yet, newest first.
    pub fn sealed(&self) -> impl Iterator<Item = &BatchRef> {
        self.sealed.iter().rev()
    }

    /// Answers the submissions that an applied block completes.
    pub fn settle(&mut self, executed: &Executed, outbox: &mut Outbox) {
        let mut place = 0;
        for ordered in &executed.own_batches {
            // A batch from before the last restart has nobody waiting for it, and matches nothing.
            while let Some(own) = self.sealed.pop_front_if(|own| own.position <= ordered.position) {
                let replies = (own == *ordered).then_some(&executed.replies);
                self.settle_batch(executed, place..place + own.count as usize, replies, outbox);
            }
            place += ordered.count as usize;
        }
    }

    /// Settles the oldest transactions, which lie at `places`. Without `replies`, they were lost.
    fn settle_batch(
        &mut self,
        executed: &Executed,
        mut places: std::ops::Range<usize>,
        replies: Option<&BTreeMap<usize, Bytes>>,
        outbox: &mut Outbox,
    ) {
        while let Some(first) = self.waiting.front_mut().filter(|_| !places.is_empty()) {
            let count = places.len().min(first.count - first.settled);
            match (&mut first.outcome, replies) {
                (Ok(receipt), Some(replies)) => {
                    receipt.height = executed.result.height;
                    for (place, reply) in replies.range(places.start..places.start + count) {
                        receipt.replies.insert(place - places.start + first.settled, reply.clone());
                    }
                }
                (outcome, _) => *outcome = Err(SubmitError::Displaced),
            }
            first.settled += count;
            places.start += count;
            if let Some(done) = self.waiting.pop_front_if(|first| first.settled == first.count) {
                self.waiting_bytes -= done.bytes;
                outbox.push(Output::Answer(done.ticket, done.outcome));
            }
        }
    }
}
