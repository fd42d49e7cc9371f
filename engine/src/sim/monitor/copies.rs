//! Counts how often honest hosts send each other the same batch.

use std::collections::{BTreeMap, BTreeSet};

use super::verdict::{Property, Verdict, require};
use crate::io::Message;
use crate::types::BatchRef;

/// The most that a host may be sent, in percent of the payload.
const MOST_PERCENT: u64 = 120;
/// A host that is the only author gets next to nothing, and one repeated answer would double that.
const SPARE_BYTES: u64 = 256;

#[derive(Default)]
pub(in crate::sim) struct CopyMonitor {
    receivers: BTreeMap<usize, Receiver>,
    /// F3: a host that is too slow for the load stops waiting for the streams. It may fetch, once, what
    /// they had on the way at that moment.
    slow: Option<usize>,
    /// What had been streamed to that host before its first fetch, and has not been fetched since.
    overtaken: Option<BTreeSet<BatchRef>>,
}

#[derive(Default)]
struct Receiver {
    batches: BTreeSet<BatchRef>,
    /// The bytes of those batches, each counted once.
    payload: u64,
    streamed: u64,
    fetched: u64,
}

impl CopyMonitor {
    pub fn new(slow: Option<usize>) -> Self {
        Self { slow, ..Self::default() }
    }

    pub fn note(&mut self, to: usize, message: &Message) {
        let receiver = self.receivers.entry(to).or_default();
        let (batches, total) = match message {
            Message::Batch(batch) => (std::slice::from_ref(batch), &mut receiver.streamed),
            Message::Carried(batches) => (&batches[..], &mut receiver.streamed),
            Message::Batches { batches, .. } => (&batches[..], &mut receiver.fetched),
            _ => return,
        };
        let mut overtaken = (self.slow == Some(to) && matches!(message, Message::Batches { .. }))
            .then(|| self.overtaken.get_or_insert_with(|| receiver.batches.clone()));
        for batch in batches {
            if overtaken.as_mut().is_some_and(|all| all.remove(&batch.reference)) {
                continue;
            }
            let bytes = batch.transactions.packed().len() as u64;
            *total += bytes;
            receiver.payload += bytes * u64::from(receiver.batches.insert(batch.reference));
        }
    }

    pub fn check(&self) -> Verdict {
        self.receivers.iter().try_for_each(|(host, Receiver { payload, streamed, fetched, .. })| {
            require(
                (streamed + fetched) * 100 <= (payload + SPARE_BYTES) * MOST_PERCENT,
                Property::SentOnce,
                || {
                    format!(
                        "for a payload of {payload} bytes, host {host} was streamed {streamed} and \
                     fetched {fetched}"
                    )
                },
            )
        })
    }
}
