//! Streaming this node's batches to each member, and telling when the links are full (F1, F2).
//!
//! Each batch is sent to a peer once. Its report is the acknowledgement, and a window keeps the
//! rest back, so that a batch that is decided before a slow peer's turn is never sent to it.

use std::collections::BTreeMap;
use std::ops::Range;
use std::time::Duration;

use super::pool::Pool;
use super::stream::Stream;
use crate::io::{Message, RequestId};
use crate::parts::common::{EpochConfig, Io, highest_reached};
use crate::primitives::{Members, ValidatorIndex};
use crate::types::Position;

/// Clients are not refused while less than this waits for a peer.
const LEAST_BACKLOG: usize = 64 << 10;
/// A peer outside the fastest quorum is waited for if it has this part of that quorum's rate.
const NEARLY_AS_FAST: f64 = 0.8;
/// For how many periods the rate at which a quorum's links were full is taken for their capacity.
const CAPACITY_PERIODS: u32 = 4;
const BACKED_UP_PERIODS: u32 = 10;

pub(super) struct Streams {
    config: EpochConfig,
    peers: BTreeMap<ValidatorIndex, Stream>,
    /// When the links to a quorum were last full, and at what rate.
    capacity: Option<(Duration, f64)>,
}

impl Streams {
    /// A follower has none. The batches before `next` may have been sent by an earlier run.
    pub fn new(config: EpochConfig, next: Position) -> Self {
        let peers = config.others.iter().filter(|_| config.me.is_some());
        let peers = peers.map(|peer| (peer, Stream::new(next, config.link_period()))).collect();
        Self { config, peers, capacity: None }
    }

    /// Sends each of the `connected` what its window allows of these batches. Peers share a frame.
    pub fn send(&mut self, pool: &Pool, batches: Range<Position>, connected: Members, io: &mut Io) {
        let (now, Range { start: first, end }) = (io.now(), batches);
        let mut due: BTreeMap<_, (_, Members)> = BTreeMap::new();
        for (&peer, stream) in &mut self.peers {
            if stream.next() >= end || !connected.contains(peer) {
                continue;
            }
            stream.skip_to(first);
            for batch in pool.own_from(stream.next()) {
                if !stream.is_open(now) || batch.reference.position >= end {
                    break;
                }
                let reference = &batch.reference;
                if stream.take(reference, pool.holders(reference).contains(peer), now) {
                    let entry = due.entry(reference.position);
                    entry.or_insert((batch, Members::default())).1.insert(peer);
                }
            }
        }
        due.into_values().for_each(|(batch, to)| io.outbox.send(to, Message::Batch(batch.clone())));
    }

    pub fn on_report(&mut self, peer: ValidatorIndex, position: Position, now: Duration) {
        self.peers.entry(peer).and_modify(|stream| stream.on_report(position, now));
    }

    /// Asks each of the `connected` what has arrived, if a batch has gone unreported for a tick.
    /// It also measures the round trip to those to whom batches flow, and to the `busy`.
    pub fn tick(&mut self, pool: &Pool, connected: Members, mut busy: Members, io: &mut Io) {
        for (&peer, stream) in self.peers.iter_mut().filter(|(peer, _)| connected.contains(**peer))
        {
            if stream.is_in_doubt(pool.first_unreported(peer)) {
                let mark = stream.mark(io.fresh_id());
                io.outbox.send(peer, Message::Mark(mark));
            }
            if stream.in_flight_bytes() > 0 {
                busy.insert(peer);
            }
        }
        ping(busy, io);
    }

    /// `peer` may have lost what it was sent, since its link or its epoch is new.
    pub fn greet(&mut self, peer: ValidatorIndex, pool: &Pool, io: &mut Io) {
        let Some(stream) = self.peers.get_mut(&peer) else { return };
        let has_sent = pool.own_start() < stream.next().min(pool.own_end());
        if has_sent || stream.in_flight_bytes() > 0 || stream.is_paused() {
            stream.forget_mark();
            let mark = stream.mark(io.fresh_id());
            io.outbox.send(peer, Message::Mark(mark));
        }
        stream.forget_distance();
        ping(peer.into(), io);
    }

    pub fn on_marked(&mut self, peer: ValidatorIndex, id: RequestId, wanted: Option<Position>) {
        self.peers.entry(peer).and_modify(|stream| stream.on_marked(id, wanted));
    }

    pub fn on_round_trip(&mut self, peer: ValidatorIndex, round_trip: Duration) {
        self.peers.entry(peer).and_modify(|stream| stream.set_round_trip(round_trip));
    }

    /// F2: whether clients must be refused, with `unsent` bytes that are in no stream yet.
    ///
    /// The links are full once more waits than the fastest quorum's windows hold. A peer that is
    /// nearly as fast is waited for too, or it would drift out of reach on links that are all alike.
    pub fn are_full(
        &mut self,
        pool: &Pool,
        unsent: usize,
        connected: Members,
        now: Duration,
    ) -> bool {
        let has_room = |stream: &Stream| {
            let queued = || pool.own_from(stream.next()).map(|batch| batch.reference.footprint());
            let backlog = || unsent + stream.in_flight_bytes() + queued().sum::<usize>();
            !stream.is_full(now) || backlog() < stream.window(now).max(LEAST_BACKLOG)
        };
        if !self.is_any_full(connected, now) {
            return false;
        }
        let (open, full): (Vec<_>, Vec<_>) =
            self.taking(connected).partition(|(_, stream)| has_room(stream));
        if full.is_empty() {
            return false;
        }
        let rate = self.quorum_rate(connected, now);
        if !self.config.is_quorum_with_me(open.iter().map(|(peer, _)| *peer).collect()) {
            self.capacity = Some((now, rate));
            return true;
        }
        let lasts = self.config.link_period() * CAPACITY_PERIODS;
        self.capacity.is_some_and(|(at, capacity)| {
            let least = capacity.max(rate) * NEARLY_AS_FAST;
            let keeps_up = |stream: &Stream| {
                stream.rate(now) > least && stream.present_rate(now) > least * NEARLY_AS_FAST
            };
            now < at + lasts && full.iter().any(|(_, stream)| keeps_up(stream))
        })
    }

    pub fn is_any_full(&self, connected: Members, now: Duration) -> bool {
        self.taking(connected).any(|(_, stream)| stream.is_full(now))
    }

    /// What the fastest quorum receives in `time`, as far as its links have shown.
    pub fn quorum_bytes(&self, connected: Members, time: Duration, now: Duration) -> usize {
        (self.quorum_rate(connected, now) * time.as_secs_f64()) as usize
    }

    /// What `peer` can be sent in `time`, which is nothing while anything on its way to it is queued or
    /// being sent again. Gives `None` if the link is full.
    pub fn spare_bytes(
        &self,
        peer: ValidatorIndex,
        time: Duration,
        now: Duration,
    ) -> Option<usize> {
        let stream = self.peers.get(&peer).filter(|stream| !stream.is_full(now))?;
        Some(if stream.is_prompt(now) {
            (stream.rate(now) * time.as_secs_f64()) as usize
        } else {
            0
        })
    }

    /// The shortest round trip to the nearest quorum, once that has been measured.
    pub fn quorum_distance(&self, connected: Members) -> Option<Duration> {
        let nearness = |stream: &Stream| stream.distance().map(std::cmp::Reverse);
        self.reached_by_quorum(connected, nearness).flatten().map(|nearest| nearest.0)
    }

    /// Those to whom a batch has long been on its way.
    pub fn backed_up(&self, now: Duration) -> Members {
        let limit = self.config.link_period() * BACKED_UP_PERIODS;
        let is_stuck = |stream: &Stream| stream.wait(now) > limit;
        self.peers.iter().filter(|(_, stream)| is_stuck(stream)).map(|(peer, _)| *peer).collect()
    }

    fn quorum_rate(&self, connected: Members, now: Duration) -> f64 {
        self.reached_by_quorum(connected, |stream| stream.rate(now) as u64).unwrap_or(0) as f64
    }

    /// The highest `value` that the streams to a quorum reach. This node counts, and has no stream.
    fn reached_by_quorum<T: Ord>(
        &self,
        connected: Members,
        value: impl Fn(&Stream) -> T,
    ) -> Option<T> {
        let (committee, me) = (&self.config.committee, self.config.me?);
        let values = self.taking(connected).map(|(peer, stream)| (peer, value(stream)));
        highest_reached(committee, values, |peers| {
            peers + committee.weight(me) >= committee.quorum()
        })
    }

    fn taking(&self, connected: Members) -> impl Iterator<Item = (ValidatorIndex, &Stream)> {
        let all = self.peers.iter().map(|(peer, stream)| (*peer, stream));
        all.filter(move |(peer, stream)| connected.contains(*peer) && !stream.is_paused())
    }
}

fn ping(to: Members, io: &mut Io) {
    io.outbox.send(to, Message::Ping(io.now().as_micros() as u64));
}
