//! This node's submissions, from their arrival to their receipts.

use std::collections::VecDeque;
use std::ops::Range;
use std::sync::Arc;

use super::meter::Meter;
use crate::api::{Policy, Receipt, SubmitError};
use crate::committee::Committee;
use crate::io::{Executed, Outbox, Output, Span, Ticket};
use crate::parts::common::Load;
use crate::primitives::{Epoch, Transactions};
use crate::types::{Batch, BatchRef, MAX_BATCH_TRANSACTIONS, Position};

/// The bytes that may await their receipts, besides one full batch.
const QUEUE_BYTES: usize = 16 << 20;
/// The submissions that may await their receipts.
const QUEUE_SUBMISSIONS: usize = 1 << 16;

/// An author's batches are ordered in sequence, so everything here is first in, first out, and no
/// transaction needs an id.
pub(super) struct Submissions {
    committee: Committee,
    meter: Option<Meter>,
    unsealed: VecDeque<Transactions>,
    unsealed_bytes: usize,
    unsealed_cost: u64,
    sealed: VecDeque<Sealed>,
    waiting: VecDeque<Submission>,
    waiting_bytes: usize,
    placed: Vec<Placed>,
}

/// Where the chain has ordered what another part gave the mempool, or why it has not.
pub(crate) type Placed = (Ticket, Result<Vec<Span>, SubmitError>);

/// Who waits for a submission.
#[derive(Clone, Copy)]
pub(super) enum Owner {
    Client(Ticket),
    Part(Ticket),
    /// It is a batch from before the last start.
    Nobody,
}

/// Transactions that have left the queue and have no answer yet.
struct Sealed {
    transactions: Transactions,
    cost: u64,
    /// Their batch and its epoch, or why they will get no receipt.
    fate: Result<(Epoch, BatchRef), SubmitError>,
}

struct Submission {
    owner: Owner,
    count: usize,
    bytes: usize,
    /// How many of its transactions have an outcome.
    settled: usize,
    outcome: Result<Receipt, SubmitError>,
    /// Kept only for a part.
    spans: Vec<Span>,
}

impl Submissions {
    pub fn new(committee: Committee, policy: Option<Arc<dyn Policy>>) -> Self {
        let (unsealed, unsealed_bytes, unsealed_cost, sealed) = Default::default();
        let (waiting, waiting_bytes, placed) = Default::default();
        let meter = policy.map(|policy| Meter::new(policy, &committee));
        Self {
            committee,
            meter,
            unsealed,
            unsealed_bytes,
            unsealed_cost,
            sealed,
            waiting,
            waiting_bytes,
            placed,
        }
    }

    pub fn meter(&self) -> Option<&Meter> {
        self.meter.as_ref()
    }

    pub fn take_placed(&mut self) -> impl Iterator<Item = Placed> {
        self.placed.drain(..)
    }

    /// How much more a policy's queue may give it, with the batches from `unnamed` on in no block yet.
    pub fn room(&self, unnamed: Position) -> Load {
        let Some(meter) = self.meter.as_ref().filter(|_| self.waiting.len() < QUEUE_SUBMISSIONS)
        else {
            return Load::default();
        };
        let mut room = meter.window();
        let ahead = self.sealed.iter().rev().take(self.sealed_from(unnamed));
        let ahead = ahead.map(|one| (one.transactions.packed().len(), one.cost));
        for (bytes, cost) in ahead.chain([(self.unsealed_bytes, self.unsealed_cost)]) {
            room = Load {
                bytes: room.bytes.saturating_sub(bytes),
                cost: room.cost.saturating_sub(cost),
            };
        }
        let batch = self.committee.max_batch_bytes().saturating_sub(self.unsealed_bytes);
        // The last transaction may go beyond the room by its length and its prefix.
        let queue = QUEUE_BYTES.saturating_sub(self.waiting_bytes + size_of::<u32>());
        Load { bytes: room.bytes.min(batch).min(queue), ..room }
    }

    fn cost(&self, transactions: &Transactions) -> u64 {
        self.meter.as_ref().map_or(0, |meter| meter.cost(transactions))
    }

    /// Takes all of `transactions` or none.
    pub fn admit(
        &mut self,
        owner: Owner,
        transactions: Transactions,
        are_links_full: bool,
    ) -> Result<(), SubmitError> {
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
        let is_full = self.waiting_bytes + bytes > limit || self.waiting.len() >= QUEUE_SUBMISSIONS;
        if is_full || are_links_full {
            return Err(SubmitError::QueueFull);
        }
        self.wait_for(owner, &transactions);
        self.unsealed_cost = self.unsealed_cost.saturating_add(self.cost(&transactions));
        self.unsealed_bytes += transactions.bytes();
        self.unsealed.push_back(transactions);
        Ok(())
    }

    /// Takes up one's own batch from before the start, to see it into the next epoch if need be.
    pub fn adopt(&mut self, batch: &Batch) {
        self.wait_for(Owner::Nobody, &batch.transactions);
        self.note_sealed(batch.reference, batch.transactions.clone());
    }

    fn wait_for(&mut self, owner: Owner, transactions: &Transactions) {
        let (count, bytes) = (transactions.len(), transactions.packed().len());
        self.waiting.push_back(Submission {
            owner,
            spans: Vec::new(),
            count,
            bytes,
            settled: 0,
            outcome: Ok(Receipt::default()),
        });
        self.waiting_bytes += bytes;
    }

    pub fn unsealed_bytes(&self) -> usize {
        self.unsealed_bytes
    }

    pub fn has_unsealed(&self) -> bool {
        !self.unsealed.is_empty()
    }

    /// Whether waiting longer would not make the next batch any larger.
    pub fn has_full_batch(&self) -> bool {
        self.unsealed_bytes >= self.committee.max_batch_bytes()
            || self.meter.as_ref().is_some_and(|meter| self.unsealed_cost >= meter.share())
    }

    /// Takes the transactions of the next batch.
    pub fn next_batch(&mut self) -> Transactions {
        let (mut bytes, mut count) = (self.committee.max_batch_bytes(), MAX_BATCH_TRANSACTIONS);
        let (mut parts, mut cost) = (Vec::new(), self.meter.as_ref().map_or(0, Meter::share));
        while let Some(first) = self.unsealed.front_mut() {
            let affordable =
                self.meter.as_ref().map(|one| one.take(first, &mut cost, parts.is_empty()));
            let part = first.split_front(bytes, count.min(affordable.unwrap_or(count)));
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

    pub fn note_sealed(&mut self, batch: BatchRef, transactions: Transactions) {
        let (cost, fate) = (self.cost(&transactions), Ok((self.committee.epoch(), batch)));
        self.unsealed_cost =
            self.unsealed_cost.saturating_sub(cost) * u64::from(self.has_unsealed());
        self.sealed.push_back(Sealed { transactions, cost, fate });
    }

    /// How many of this epoch's batches at `position` or later have no answer yet.
    pub fn sealed_from(&self, position: Position) -> usize {
        let from = (self.committee.epoch(), position);
        self.sealed
            .iter()
            .rev()
            .take_while(|sealed| sealed.place().is_some_and(|at| at >= from))
            .count()
    }

    /// E5: takes back the batches from `unordered` on, to sign them again for `next`. If this node
    /// leaves, or they break the new limits, their submitters are told that they were not ordered.
    pub fn begin_epoch(
        &mut self,
        next: Committee,
        unordered: Position,
        stays: bool,
        outbox: &mut Outbox,
    ) {
        for _ in 0..self.sealed_from(unordered) {
            let transactions =
                self.sealed.pop_back().map(|sealed| sealed.transactions).unwrap_or_default();
            self.unsealed_bytes += transactions.bytes();
            self.unsealed.push_front(transactions);
        }
        // Those that a refused batch follows cannot be taken back without changing the order.
        let from = Some((self.committee.epoch(), unordered));
        for stranded in self.sealed.iter_mut().filter(|one| one.place() >= from) {
            stranded.fate = Err(SubmitError::NotOrdered);
        }
        let limit = next.spec().limits.max_transaction_bytes as usize;
        self.meter = self.meter.take().map(|meter| Meter::new(meter.policy, &next));
        let is_too_much = |one: &Transactions| {
            one.longest() > Some(limit) || self.meter.as_ref().is_some_and(|meter| meter.bars(one))
        };
        if !stays || self.unsealed.iter().any(is_too_much) {
            let failed =
                |transactions| Sealed { transactions, cost: 0, fate: Err(SubmitError::NotOrdered) };
            self.sealed.extend(self.unsealed.drain(..).map(failed));
            self.unsealed_bytes = 0;
        }
        self.unsealed_cost =
            self.unsealed.iter().map(|one| self.cost(one)).fold(0, u64::saturating_add);
        self.committee = next;
        self.settle_failed(outbox);
    }

    /// A snapshot takes the place of the blocks that may have ordered the batches before `next`.
    pub fn skip_to(&mut self, next: (Epoch, Position), outbox: &mut Outbox) {
        for sealed in self.sealed.iter_mut().filter(|one| one.place().is_some_and(|at| at < next)) {
            sealed.fate = Err(SubmitError::Skipped);
        }
        self.settle_failed(outbox);
    }

    /// These batches will never be ordered.
    pub fn displace(&mut self, batches: &[BatchRef], outbox: &mut Outbox) {
        let epoch = self.committee.epoch();
        for sealed in &mut self.sealed {
            if batches.iter().any(|batch| sealed.fate == Ok((epoch, *batch))) {
                sealed.fate = Err(SubmitError::Displaced);
            }
        }
        self.settle_failed(outbox);
    }

    /// Answers the submissions that an applied block completes.
    pub fn settle(&mut self, executed: &Executed, outbox: &mut Outbox) {
        let mut start = 0;
        for ordered in &executed.own_batches {
            // A batch that was committed before the last start matches nothing.
            let is_due = |own: &mut Sealed| own.place() <= Some((executed.epoch, ordered.position));
            while let Some(own) = self.sealed.pop_front_if(is_due) {
                let is_ordered = |batch| batch == (executed.epoch, *ordered);
                let fate = own.fate.and_then(|batch| {
                    is_ordered(batch).then_some(executed).ok_or(SubmitError::Displaced)
                });
                self.settle_oldest(start..start + own.transactions.len(), fate, outbox);
            }
            start += ordered.count as usize;
        }
        self.settle_failed(outbox);
    }

    fn settle_failed(&mut self, outbox: &mut Outbox) {
        while let Some(Sealed { transactions, fate: Err(error), .. }) =
            self.sealed.pop_front_if(|one| one.fate.is_err())
        {
            self.settle_oldest(0..transactions.len(), Err(error), outbox);
        }
    }

    /// Settles the oldest transactions, which lie at `places` among those that were executed.
    fn settle_oldest(
        &mut self,
        mut places: Range<usize>,
        fate: Result<&Executed, SubmitError>,
        outbox: &mut Outbox,
    ) {
        while let Some(first) = self.waiting.front_mut().filter(|_| !places.is_empty()) {
            let count = places.len().min(first.count - first.settled);
            match (&mut first.outcome, &fate) {
                (Ok(_), Ok(executed)) if matches!(first.owner, Owner::Part(_)) => {
                    let (start, count) = (places.start as u32, count as u32);
                    first.spans.push(Span { height: executed.result.height, start, count });
                }
                (Ok(receipt), Ok(executed)) => {
                    receipt.height = executed.result.height;
                    for (place, reply) in executed.replies.range(places.start..places.start + count)
                    {
                        receipt.replies.insert(place - places.start + first.settled, reply.clone());
                    }
                }
                (outcome @ Ok(_), Err(error)) => *outcome = Err(error.clone()),
                (Err(_), _) => {}
            }
            first.settled += count;
            places.start += count;
            if let Some(done) = self.waiting.pop_front_if(|first| first.settled == first.count) {
                self.waiting_bytes -= done.bytes;
                match done.owner {
                    Owner::Client(ticket) => outbox.push(Output::Answer(ticket, done.outcome)),
                    Owner::Part(ticket) => {
                        self.placed.push((ticket, done.outcome.map(|_| done.spans)))
                    }
                    Owner::Nobody => {}
                }
            }
        }
    }
}

impl Sealed {
    fn place(&self) -> Option<(Epoch, Position)> {
        self.fate.as_ref().ok().map(|(epoch, batch)| (*epoch, batch.position))
    }
}
