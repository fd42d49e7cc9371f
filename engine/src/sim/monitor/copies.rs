//! Counts how often honest hosts send each other the same batch.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::verdict::{Property, Verdict, require};
use crate::io::Message;
use crate::primitives::ValidatorIndex;
use crate::types::{Batch, BatchRef};

/// The most that a host may be sent, in percent of the payload.
const MOST_PERCENT: u64 = 120;
/// A host that is the only author gets next to nothing, and one repeated answer would double that.
const SPARE_BYTES: u64 = 256;
/// P14: an author whose load grows streams after all what it had given to leaders, which is at most this.
const CARRIED_BYTES: u64 = 16 << 10;

pub(in crate::sim) struct CopyMonitor {
    receivers: BTreeMap<usize, Receiver>,
    /// The host whose links are too slow for the load.
    slow: Option<usize>,
}

#[derive(Default)]
struct Receiver {
    batches: BTreeSet<BatchRef>,
    /// The bytes of those batches, each counted once.
    payload: u64,
    streamed: u64,
    fetched: u64,
    carried: BTreeSet<BatchRef>,
    /// For each author, the bytes that were streamed after they had been carried.
    streamed_after_all: BTreeMap<ValidatorIndex, u64>,
    /// What has been streamed and has not arrived.
    on_the_way: BTreeSet<BatchRef>,
    /// What was on the way at the first answer, and has not been fetched since.
    before_fetching: Option<BTreeSet<BatchRef>>,
    /// The bytes of that which were fetched all the same.
    overtaken: u64,
    /// The most bytes that one answer has repeated.
    repeated: u64,
}

impl CopyMonitor {
    pub fn new(slow: Option<usize>) -> Self {
        Self { receivers: BTreeMap::new(), slow }
    }

    pub fn note(&mut self, to: usize, message: &Message) {
        let receiver = self.receivers.entry(to).or_default();
        match message {
            Message::Batch(batch) => receiver.note_streamed(batch),
            Message::Carried(batches) => batches.iter().for_each(|one| receiver.note_carried(one)),
            Message::Batches { batches, .. } => receiver.note_answer(batches),
            _ => {}
        }
    }

    pub fn note_arrival(&mut self, to: usize, batch: &BatchRef) {
        self.receivers.entry(to).or_default().on_the_way.remove(batch);
    }

    /// F3 has a host stop waiting for what is late. So the slow host may fetch, once, what its streams had
    /// on the way, and a follower, which nobody slows down for, may ask a second peer for one answer.
    pub fn check(&self, is_follower: impl Fn(usize) -> bool) -> Verdict {
        self.receivers.iter().try_for_each(|(host, receiver)| {
            let Receiver { payload, streamed, fetched, overtaken, repeated, .. } = receiver;
            let after_all = receiver.streamed_after_all.values();
            let excused = after_all.map(|bytes| CARRIED_BYTES.min(*bytes)).sum::<u64>()
                + overtaken * u64::from(self.slow == Some(*host))
                + repeated * u64::from(is_follower(*host));
            let most = (payload + SPARE_BYTES) * MOST_PERCENT / 100 + excused;
            require(streamed + fetched <= most, Property::SentOnce, || {
                format!(
                    "for a payload of {payload} bytes, host {host} was streamed {streamed} and \
                     fetched {fetched}"
                )
            })
        })
    }
}

impl Receiver {
    fn note_streamed(&mut self, batch: &Batch) {
        self.streamed += bytes(batch);
        self.add(batch);
        self.on_the_way.insert(batch.reference);
        if self.carried.remove(&batch.reference) {
            *self.streamed_after_all.entry(batch.author()).or_default() += bytes(batch);
        }
    }

    fn note_carried(&mut self, batch: &Batch) {
        self.streamed += bytes(batch);
        self.add(batch);
        self.carried.insert(batch.reference);
    }

    fn note_answer(&mut self, batches: &[Arc<Batch>]) {
        let before = self.before_fetching.get_or_insert_with(|| self.on_the_way.clone());
        let overtaken = batches.iter().filter(|batch| before.remove(&batch.reference));
        self.overtaken += overtaken.map(|batch| bytes(batch)).sum::<u64>();
        self.fetched += batches.iter().map(|batch| bytes(batch)).sum::<u64>();
        let repeated = batches.iter().filter(|one| !self.add(one)).map(|one| bytes(one)).sum();
        self.repeated = self.repeated.max(repeated);
    }

    /// Counts `batch` as payload if it is new, and tells whether it was.
    fn add(&mut self, batch: &Batch) -> bool {
        let is_new = self.batches.insert(batch.reference);
        self.payload += bytes(batch) * u64::from(is_new);
        is_new
    }
}

fn bytes(batch: &Batch) -> u64 {
    batch.transactions.packed().len() as u64
}
