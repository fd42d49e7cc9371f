//! One peer's share of this node's batches: what is on its way, and how fast it gets there.

use std::collections::VecDeque;
use std::time::Duration;

use super::peak_rate::PeakRate;
use crate::io::RequestId;
use crate::types::{BatchRef, Position};

/// This much may always be on its way, whatever the link's rate.
const LEAST_WINDOW: usize = 16 << 10;
/// A burst may send this much before the link has had time to show its rate.
const BURST_WINDOW: usize = 1 << 20;

pub(super) struct Stream {
    /// The time in which the pace of a link is judged.
    period: Duration,
    /// The first batch that may not have been sent.
    next: Position,
    sent: u64,
    /// In the order of sending.
    in_flight: VecDeque<Sent>,
    in_flight_bytes: usize,
    delivered: u64,
    rate: PeakRate,
    round_trip: Duration,
    /// The shortest round trip on this link, which leaves out queues and a busy machine.
    distance: Option<Duration>,
    /// A link that has been late gets no burst before this.
    full_until: Duration,
    /// The mark that awaits its answer, and how many batches were sent before it.
    mark: Option<(RequestId, u64)>,
    /// Whether the peer has said that it has no use for batches.
    is_paused: bool,
    /// `next` and `sent` as they were at the last tick.
    at_tick: (Position, u64),
}

struct Sent {
    number: u64,
    position: Position,
    bytes: usize,
    at: Duration,
    /// How much had been delivered by then.
    delivered: u64,
}

impl Stream {
    /// The batches before `next` may have been sent by an earlier run.
    pub fn new(next: Position, period: Duration) -> Self {
        Self {
            period,
            next,
            sent: 0,
            in_flight: VecDeque::new(),
            in_flight_bytes: 0,
            delivered: 0,
            rate: PeakRate::default(),
            round_trip: Duration::ZERO,
            distance: None,
            full_until: Duration::ZERO,
            mark: None,
            is_paused: false,
            at_tick: (next, 0),
        }
    }

    pub fn next(&self) -> Position {
        self.next
    }

    pub fn is_paused(&self) -> bool {
        self.is_paused
    }

    pub fn in_flight_bytes(&self) -> usize {
        self.in_flight_bytes
    }

    /// In bytes a second. It is never above the link's, and is close to it while the link is full.
    pub fn rate(&self, now: Duration) -> f64 {
        self.rate.get(now, self.period)
    }

    /// The rate since the oldest batch was sent. It falls as soon as the peer stops reporting.
    pub fn present_rate(&self, now: Duration) -> f64 {
        let Some(oldest) = self.in_flight.front() else { return 0.0 };
        let bytes = (self.delivered - oldest.delivered) as usize + oldest.bytes;
        self.rate(now).min(bytes as f64 / self.wait(now).as_secs_f64())
    }

    pub fn distance(&self) -> Option<Duration> {
        self.distance
    }

    /// A new link may take another route.
    pub fn forget_distance(&mut self) {
        self.distance = None;
    }

    /// A peer that answers late gains no more than a period.
    pub fn set_round_trip(&mut self, round_trip: Duration) {
        self.round_trip = round_trip.min(self.period);
        self.distance = Some(self.distance.unwrap_or(self.period).min(round_trip));
    }

    /// What the link delivers in a round trip and a third of a period: enough to keep it full.
    pub fn window(&self, now: Duration) -> usize {
        let horizon = self.round_trip + self.period / 3;
        LEAST_WINDOW.max((self.rate(now) * horizon.as_secs_f64()) as usize)
    }

    /// How long the oldest batch has been on its way.
    pub fn wait(&self, now: Duration) -> Duration {
        self.in_flight.front().map_or(Duration::ZERO, |oldest| now.saturating_sub(oldest.at))
    }

    /// Whether a batch has been on its way for longer than an empty link would take.
    pub fn is_late(&self, now: Duration) -> bool {
        self.wait(now) > self.round_trip + self.period / 4
    }

    /// Whether all that was sent a round trip ago is reported, as it is to a leader on a clear link.
    pub fn is_prompt(&self, now: Duration) -> bool {
        self.wait(now) <= self.round_trip + self.period / 32
    }

    /// Whether the link is late, or has been within a period.
    pub fn is_full(&self, now: Duration) -> bool {
        self.is_late(now) || now < self.full_until
    }

    pub fn is_open(&self, now: Duration) -> bool {
        let burst = if self.is_full(now) { 0 } else { BURST_WINDOW };
        !self.is_paused && self.in_flight_bytes < self.window(now).max(burst)
    }

    pub fn skip_to(&mut self, position: Position) {
        self.next = self.next.max(position);
    }

    /// Moves past `batch`, and tells whether to send it: not if it `is_held` or is on its way.
    pub fn take(&mut self, batch: &BatchRef, is_held: bool, now: Duration) -> bool {
        let (position, bytes) = (batch.position, batch.footprint());
        assert!(position >= self.next, "batches are taken in order");
        self.next = position.next();
        let is_due = !is_held && self.place_of(position).is_none();
        if is_due {
            let (number, delivered) = (self.sent, self.delivered);
            self.in_flight.push_back(Sent { number, position, bytes, at: now, delivered });
            self.sent += 1;
            self.in_flight_bytes += bytes;
        }
        is_due
    }

    /// The peer holds this batch, so all that was sent before it has arrived too, or is lost.
    pub fn on_report(&mut self, position: Position, now: Duration) {
        let Some(place) = self.place_of(position) else { return };
        if self.is_late(now) {
            self.full_until = now + self.period;
        }
        let Sent { at, delivered: before, .. } = self.in_flight[place];
        let bytes: usize = self.in_flight.drain(..=place).map(|sent| sent.bytes).sum();
        self.in_flight_bytes -= bytes;
        self.delivered += bytes as u64;
        let elapsed = (now - at).max(self.round_trip).max(Duration::from_millis(1));
        let rate = (self.delivered - before) as f64 / elapsed.as_secs_f64();
        self.rate.note(rate, now, self.period);
    }

    /// At each tick: whether to ask what has arrived. `unreported` is the first uncommitted batch
    /// that the peer has not reported.
    pub fn is_in_doubt(&mut self, unreported: Option<Position>) -> bool {
        let (next, sent) = std::mem::replace(&mut self.at_tick, (self.next, self.sent));
        self.is_paused
            || self.in_flight.front().is_some_and(|oldest| oldest.number < sent)
            || unreported.is_some_and(|position| position < next.min(self.next))
    }

    /// The mark to send. One that has no answer yet is repeated, since its first copy may be lost.
    pub fn mark(&mut self, fresh: RequestId) -> RequestId {
        self.mark.get_or_insert((fresh, self.sent)).0
    }

    /// A new link has lost what the old one carried, so only a new mark can cover all of that.
    pub fn forget_mark(&mut self) {
        self.mark = None;
    }

    /// What was sent before the mark has arrived or is lost. The peer wants batches from `wanted` on.
    pub fn on_marked(&mut self, id: RequestId, wanted: Option<Position>) {
        let Some((_, before)) = self.mark.take_if(|(mark, _)| *mark == id) else { return };
        self.in_flight.retain(|sent| sent.number >= before);
        self.in_flight_bytes = self.in_flight.iter().map(|sent| sent.bytes).sum();
        self.is_paused = wanted.is_none();
        self.next = self.next.min(wanted.unwrap_or(self.next));
    }

    fn place_of(&self, position: Position) -> Option<usize> {
        self.in_flight.iter().position(|sent| sent.position == position)
    }
}
