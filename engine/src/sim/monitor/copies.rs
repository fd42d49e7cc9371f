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
    pub fn note(&mut self, to: usize, message: &Message) {
        let receiver = self.receivers.entry(to).or_default();
        let (batches, total) = match message {
            Message::Batch(batch) => (std::slice::from_ref(batch), &mut receiver.streamed),
            Message::Carried(batches) => (&batches[..], &mut receiver.streamed),
            Message::Batches { batches, .. } => (&batches[..], &mut receiver.fetched),
            _ => return,
        };
        for batch in batches {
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
