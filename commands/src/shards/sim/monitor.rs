//! Checks from the applications' side that mail arrives once and in order.

use std::collections::{BTreeMap, VecDeque};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use crate::shards::{Changes, Mail, ShardApplication, ShardContext, ShardSnapshots, Stored};
use crate::sim::Violation;
use crate::{BoxError, Bytes, Digest, Gate, Height, Policy, Shard, Transaction};

/// A promise that a run broke.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum Failure {
    /// One of the engine's, in this shard.
    #[error("in shard {0}, {1}")]
    Engine(Shard, Violation),
    /// An application got mail that was never sent, that it had before, or out of its turn.
    #[error("{0}")]
    Delivery(String),
    /// The network did not settle in time. This says what it still waits for.
    #[error("the network has not settled: {0}")]
    Unsettled(String),
    /// The simulator cannot do what was asked.
    #[error("{0}")]
    Setup(String),
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Kind {
    Sent,
    Received,
    Returned,
}

/// What happened to a message of a pair, or to a state.
type Event = (Kind, (Shard, Shard), Digest);

#[derive(Default)]
pub struct Books {
    /// How far each shard has been followed, by whichever host got there first.
    heights: BTreeMap<Shard, Height>,
    /// What each shard has sent to each, and is yet to arrive or to come back.
    pub under_way: BTreeMap<(Shard, Shard), VecDeque<Digest>>,
    pub delivered: u64,
    pub returned: u64,
    pub failure: Option<Failure>,
}

#[derive(Clone, Default)]
pub struct Monitor(Arc<Mutex<Books>>);

impl Monitor {
    pub fn books(&self) -> MutexGuard<'_, Books> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl Books {
    fn note(&mut self, height: Height, (kind, (from, to), digest): Event) {
        let queue = self.under_way.entry((from, to)).or_default();
        if kind == Kind::Sent {
            return queue.push_back(digest);
        }
        let fault = match queue.iter().position(|sent| *sent == digest) {
            Some(0) => None,
            Some(_) => Some("before an earlier one"),
            None => Some("twice, or without having been sent"),
        };
        queue.pop_front();
        if queue.is_empty() {
            self.under_way.remove(&(from, to));
        }
        let (count, verb) = match kind {
            Kind::Returned => (&mut self.returned, "came back"),
            _ => (&mut self.delivered, "arrived"),
        };
        *count += 1;
        if let Some(fault) = fault {
            let text = format!("at height {height}, mail from shard {from} to {to} {verb} {fault}");
            self.failure.get_or_insert(Failure::Delivery(text));
        }
    }
}

/// An application that tells the monitor what it sends and gets.
pub struct Watched<A> {
    pub inner: A,
    shard: Shard,
    monitor: Monitor,
    events: Vec<Event>,
}

impl<A: ShardApplication> Watched<A> {
    pub fn new(inner: A, shard: Shard, monitor: Monitor) -> Self {
        Self { inner, shard, monitor, events: Vec::new() }
    }

    fn watch<T>(
        &mut self,
        context: &mut ShardContext<'_>,
        call: impl FnOnce(&mut A, &mut ShardContext<'_>) -> T,
    ) -> T {
        context.sent = Some(Vec::new());
        let outcome = call(&mut self.inner, context);
        let sent = context.sent.take().into_iter().flatten();
        let event = |(to, bytes)| (Kind::Sent, (self.shard, to), Digest::of("message", &bytes));
        self.events.extend(sent.map(event));
        outcome
    }
}

impl<A: ShardApplication> ShardApplication for Watched<A> {
    const OUTBOX_BYTES: usize = A::OUTBOX_BYTES;

    fn begin(&mut self, context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        self.watch(context, |inner, context| inner.begin(context))
    }

    fn apply(
        &mut self,
        transaction: Transaction<'_>,
        context: &mut ShardContext<'_>,
    ) -> Result<Option<Bytes>, BoxError> {
        self.watch(context, |inner, context| inner.apply(transaction, context))
    }

    fn receive(&mut self, mail: Mail<'_>, context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        let (own, message) = (self.shard, |bytes: &[u8]| Digest::of("message", &bytes));
        self.events.extend(match mail {
            Mail::Message { from, bytes } => Some((Kind::Received, (from, own), message(bytes))),
            Mail::Returned { from, to, bytes } => {
                Some((Kind::Returned, (from, to), message(bytes)))
            }
            Mail::State { from, bytes } => {
                Some((Kind::Received, (from, own), Digest::of("state", &bytes)))
            }
            Mail::HandedOver { to } => {
                Some((Kind::Sent, (own, to), Digest::of("state", &self.inner.state_for(to)?)))
            }
            Mail::Room { .. } | Mail::CalledOff { .. } => None,
        });
        self.watch(context, |inner, context| inner.receive(mail, context))
    }

    fn state_for(&self, to: Shard) -> Result<Vec<u8>, BoxError> {
        self.inner.state_for(to)
    }

    fn inherits_from(&self, shard: Shard) -> bool {
        self.inner.inherits_from(shard)
    }

    fn commit(&mut self, height: Height, changes: Changes) -> Result<Digest, BoxError> {
        let (mut books, events) = (self.monitor.books(), std::mem::take(&mut self.events));
        if books.heights.get(&self.shard).is_none_or(|followed| *followed < height) {
            books.heights.insert(self.shard, height);
            events.into_iter().for_each(|event| books.note(height, event));
        }
        self.inner.commit(height, changes)
    }

    fn stored(&self) -> Result<Stored, BoxError> {
        self.inner.stored()
    }

    fn gate(&self) -> Option<Gate> {
        self.inner.gate()
    }

    fn policy(&self) -> Option<Arc<dyn Policy>> {
        self.inner.policy()
    }

    fn snapshots(&mut self) -> Option<&mut dyn ShardSnapshots> {
        self.inner.snapshots()
    }
}
