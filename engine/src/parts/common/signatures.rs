//! Signatures that an asynchronous signer has yet to give.

use std::collections::VecDeque;
use std::time::Duration;

use super::io::Io;
use crate::api::{Event, Scope, SignError, SignRequest};
use crate::io::{Output, RequestId, Unsigned};
use crate::primitives::Signature;
use crate::types::BatchRef;

/// A signer that gave no answer is asked again after this.
const RETRY: Duration = Duration::from_millis(100);
/// The place of the batches among the lanes.
const BATCHES: usize = 3;
/// A restart, or a second node of the signer, can cost a refusal or two. So many in a row are an outage.
const LASTING_REFUSALS: u8 = 3;
const LOG_INTERVAL: Duration = Duration::from_secs(10);

/// One request of each kind is open at a time. Batches wait their turn, and of any other kind only the
/// latest waits, so an outage takes no memory. Votes and NEWVIEWs share their turns.
pub(super) struct Requests {
    scope: Scope,
    lanes: [Lane; 5],
    /// Whether the last answer was an outage.
    is_unavailable: bool,
    /// Those since the last signature.
    refusals: u8,
    next_log: Duration,
}

#[derive(Default)]
struct Lane {
    open: Option<(RequestId, Unsigned)>,
    waiting: VecDeque<Unsigned>,
    paused_until: Duration,
}

impl Requests {
    pub fn new(scope: Scope) -> Self {
        let (lanes, is_unavailable, refusals, next_log) = Default::default();
        Self { scope, lanes, is_unavailable, refusals, next_log }
    }

    pub fn is_failing(&self) -> bool {
        self.is_unavailable || self.refusals >= LASTING_REFUSALS
    }

    pub fn add(&mut self, item: Unsigned) {
        let lane = &mut self.lanes[lane(&item)];
        lane.waiting.retain(|earlier| !replaces(&item, earlier));
        if lane.open.as_ref().is_none_or(|(_, open)| open.subject() != item.subject()) {
            lane.waiting.push_back(item);
        }
    }

    pub fn send(&mut self, io: &mut Io) {
        for lane in self.lanes.iter_mut().filter(|lane| lane.open.is_none()) {
            if let Some(item) = lane.waiting.pop_front_if(|_| io.clock.is_due(lane.paused_until)) {
                let (id, request) =
                    (io.fresh_id(), SignRequest::Consensus(self.scope.clone(), item.subject()));
                io.outbox.push(Output::Sign(id, request));
                lane.open = Some((id, item));
            }
        }
    }

    /// Gives what was asked for, with its signature unless that is refused. After an outage it asks again.
    pub fn on_answer(
        &mut self,
        id: RequestId,
        answer: Result<Signature, SignError>,
        io: &mut Io,
    ) -> Option<(Unsigned, Option<Signature>)> {
        let mut lanes = self.lanes.iter_mut();
        let ((_, item), lane) =
            lanes.find_map(|lane| Some((lane.open.take_if(|(open, _)| *open == id)?, lane)))?;
        self.is_unavailable = matches!(answer, Err(SignError::Unavailable(_)));
        if let Some(error) = answer.as_ref().err().filter(|_| io.now() >= self.next_log) {
            self.next_log = io.now() + LOG_INTERVAL;
            io.outbox.event(Event::SignerFailed(error.clone()));
        }
        if !self.is_unavailable {
            self.refusals = if answer.is_ok() { 0 } else { self.refusals.saturating_add(1) };
            return Some((item, answer.ok()));
        }
        lane.paused_until = io.now() + RETRY;
        if !lane.waiting.iter().any(|later| replaces(later, &item)) {
            lane.waiting.push_front(item);
        }
        None
    }

    /// Takes back the batches that wait.
    pub fn take_batches(&mut self) -> impl Iterator<Item = BatchRef> {
        let batch = |item| if let Unsigned::Batch(batch, _) = item { Some(batch) } else { None };
        self.lanes[BATCHES].waiting.drain(..).filter_map(batch)
    }
}

/// Whether nobody needs `earlier` once `later` is signed. A TC may still need a NEWVIEW after a vote, and
/// nothing would ask for it again.
fn replaces(later: &Unsigned, earlier: &Unsigned) -> bool {
    !matches!(
        (later, earlier),
        (Unsigned::Batch(..), _) | (Unsigned::Vote { .. }, Unsigned::NewView { .. })
    )
}

fn lane(item: &Unsigned) -> usize {
    match item {
        Unsigned::Proposal { is_early, .. } => usize::from(*is_early),
        // They must leave in the order of the record (S3).
        Unsigned::Vote { .. } | Unsigned::NewView { .. } => 2,
        Unsigned::Batch(..) => BATCHES,
        Unsigned::Snapshot(_) => 4,
    }
}
