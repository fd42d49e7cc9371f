//! What one host sends over links of limited bandwidth: the queues, and how they share the rate.
//!
//! Bytes flow as a fluid, so the only events are the ends of frames. Busy links share the uplink
//! equally, as their congestion controls would. Within a link the consensus lane goes first, and
//! the two bulk lanes share what is left.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::api::Lane;

/// The most bytes that wait in each lane. An empty lane takes a frame of any size.
const QUEUE_BYTES: [u64; 3] = [2 << 20, 18 << 20, 12 << 20];
/// How often the progress of a long frame is recorded.
const SAMPLE: Duration = Duration::from_millis(25);
/// A rate in bits a second, times a number of nanoseconds, is in billionths of a bit.
const NANOBITS_PER_BYTE: u64 = 8_000_000_000;

pub(super) struct Frame<T> {
    pub bytes: u64,
    /// From the moment that a byte of it leaves until that byte arrives.
    pub travel: Duration,
    pub content: T,
}

/// What came of letting time pass.
#[derive(Debug, PartialEq)]
pub(super) enum Sent<T> {
    /// The last byte of a frame has left.
    Frame { to: usize, arrival: Duration, content: T },
    /// A queue that dropped frames is empty again.
    Drained { to: usize },
}

struct Queue<T> {
    frames: VecDeque<Frame<T>>,
    bytes: u64,
    /// The nanobits of the first frame that have left.
    progress: u64,
    /// Its present share, in bits a second.
    rate: u64,
    has_overflowed: bool,
    /// The bytes of all frames before the first.
    departed: u64,
    /// When the count of arrived bytes will reach each value. The first may be in the past.
    arrivals: VecDeque<(Duration, u64)>,
}

impl<T> Queue<T> {
    fn new() -> Self {
        let (frames, arrivals) = Default::default();
        Self {
            frames,
            bytes: 0,
            progress: 0,
            rate: 0,
            has_overflowed: false,
            departed: 0,
            arrivals,
        }
    }

    fn is_busy(&self) -> bool {
        !self.frames.is_empty()
    }

    fn time_to_finish(&self) -> Option<Duration> {
        let first = self.frames.front().filter(|_| self.rate > 0)?;
        let left = first.bytes * NANOBITS_PER_BYTE - self.progress;
        Some(Duration::from_nanos(left.div_ceil(self.rate)))
    }

    /// Sends for the `elapsed` that ends `now`. Gives the first frame and its arrival, if it is done.
    fn flow(&mut self, now: Duration, elapsed: Duration) -> Option<(Duration, T)> {
        let first = self.frames.front().filter(|_| self.rate > 0)?;
        let whole = first.bytes * NANOBITS_PER_BYTE;
        let sent = self.rate.saturating_mul(elapsed.as_nanos() as u64);
        self.progress = self.progress.saturating_add(sent).min(whole);
        // Nothing overtakes in a stream.
        let arrival = self.arrivals.back().map_or(now, |last| last.0).max(now + first.travel);
        self.arrivals.push_back((arrival, self.departed + self.progress / NANOBITS_PER_BYTE));
        while self.arrivals.get(1).is_some_and(|(at, _)| *at <= now) {
            self.arrivals.pop_front();
        }
        let frame = self.frames.pop_front_if(|_| self.progress == whole)?;
        self.bytes -= frame.bytes;
        self.departed += frame.bytes;
        self.progress = 0;
        Some((arrival, frame.content))
    }
}

/// One direction of one link.
struct Pipe<T> {
    bandwidth: Option<u64>,
    lanes: [Queue<T>; 3],
}

impl<T> Pipe<T> {
    fn is_busy(&self) -> bool {
        self.lanes.iter().any(Queue::is_busy)
    }

    fn share(&mut self, rate: u64) {
        let [consensus, batches, catch_up] = &mut self.lanes;
        let bulk = if consensus.is_busy() { 0 } else { rate };
        let each = if batches.is_busy() && catch_up.is_busy() { bulk.div_ceil(2) } else { bulk };
        (consensus.rate, batches.rate, catch_up.rate) = (rate, each, each);
    }
}

/// A change takes effect from the last call of [`advance`](Self::advance), which must also be
/// called at each time that [`next_wake`](Self::next_wake) gives.
pub(super) struct Uplink<T> {
    bandwidth: Option<u64>,
    /// By receiver. A link that was never limited has none.
    pipes: BTreeMap<usize, Pipe<T>>,
    advanced: Duration,
    wake: Option<Duration>,
}

impl<T> Uplink<T> {
    pub fn new() -> Self {
        Self { bandwidth: None, pipes: BTreeMap::new(), advanced: Duration::ZERO, wake: None }
    }

    /// Limits the link to one receiver, or else all links together.
    pub fn set_bandwidth(&mut self, to: Option<usize>, bandwidth: Option<u64>) {
        match to {
            Some(to) => self.pipe(to).bandwidth = bandwidth,
            None => self.bandwidth = bandwidth,
        }
    }

    /// Whether frames for `to` must queue here.
    pub fn limits(&self, to: usize) -> bool {
        self.bandwidth.is_some()
            || self.pipes.get(&to).is_some_and(|pipe| pipe.bandwidth.is_some() || pipe.is_busy())
    }

    /// Queues a frame, or drops it if its lane is full.
    pub fn push(&mut self, to: usize, lane: Lane, frame: Frame<T>) {
        let queue = &mut self.pipe(to).lanes[lane as usize];
        if queue.is_busy() && queue.bytes + frame.bytes > QUEUE_BYTES[lane as usize] {
            queue.has_overflowed = true;
        } else {
            queue.bytes += frame.bytes;
            queue.frames.push_back(frame);
        }
    }

    /// Loses all that waits for `to`.
    pub fn disconnect(&mut self, to: usize) {
        for queue in self.pipes.get_mut(&to).into_iter().flat_map(|pipe| &mut pipe.lanes) {
            queue.departed += std::mem::take(&mut queue.progress) / NANOBITS_PER_BYTE;
            queue.frames.clear();
            (queue.bytes, queue.has_overflowed) = (0, false);
        }
    }

    /// The bytes that have reached `to` by `now`, with those of unfinished frames.
    pub fn arrived(&self, to: usize, lane: Lane, now: Duration) -> u64 {
        let arrivals = self.pipes.get(&to).map(|pipe| &pipe.lanes[lane as usize].arrivals);
        let past = arrivals.into_iter().flatten().take_while(|(at, _)| *at <= now);
        past.last().map_or(0, |(_, bytes)| *bytes)
    }

    /// Sends what the time up to `now` allows.
    pub fn advance(&mut self, now: Duration) -> Vec<Sent<T>> {
        let elapsed = now - std::mem::replace(&mut self.advanced, now);
        self.wake.take_if(|wake| *wake <= now);
        let mut sent = Vec::new();
        for (&to, pipe) in self.pipes.iter_mut().filter(|_| !elapsed.is_zero()) {
            for queue in &mut pipe.lanes {
                let Some((arrival, content)) = queue.flow(now, elapsed) else { continue };
                sent.push(Sent::Frame { to, arrival, content });
                if !queue.is_busy() && std::mem::take(&mut queue.has_overflowed) {
                    sent.push(Sent::Drained { to });
                }
            }
        }
        sent
    }

    /// Shares out the bandwidth anew. Gives the time to advance to, unless an earlier one stands.
    pub fn next_wake(&mut self) -> Option<Duration> {
        let mut busy: Vec<_> = self.pipes.values_mut().filter(|pipe| pipe.is_busy()).collect();
        // What a thin link cannot use goes to the others.
        busy.sort_by_key(|pipe| pipe.bandwidth.unwrap_or(u64::MAX));
        let mut left = self.bandwidth.unwrap_or(u64::MAX);
        for (sharers, pipe) in (1..=busy.len() as u64).rev().zip(&mut busy) {
            let rate = pipe.bandwidth.unwrap_or(u64::MAX).min(left / sharers);
            left -= rate;
            pipe.share(rate);
        }
        let queues = busy.iter().flat_map(|pipe| &pipe.lanes);
        let at = self.advanced + queues.filter_map(Queue::time_to_finish).min()?.min(SAMPLE);
        self.wake.is_none_or(|wake| at < wake).then(|| *self.wake.insert(at))
    }

    fn pipe(&mut self, to: usize) -> &mut Pipe<T> {
        let new = || Pipe { bandwidth: None, lanes: Lane::ALL.map(|_| Queue::new()) };
        self.pipes.entry(to).or_insert_with(new)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const MIB: u64 = 1 << 20;

    fn ms(millis: u64) -> Duration {
        Duration::from_millis(millis)
    }

    /// Host 1 gets 1,000 bytes in each millisecond.
    fn thin() -> Uplink<char> {
        let mut uplink = Uplink::new();
        uplink.set_bandwidth(Some(1), Some(8_000_000));
        uplink
    }

    fn frame(bytes: u64, content: char) -> Frame<char> {
        Frame { bytes, travel: ms(10), content }
    }

    /// Each frame's content and the millisecond of its arrival. A drained queue shows as `!`.
    fn run(uplink: &mut Uplink<char>, end: u64) -> Vec<(char, u128)> {
        let mut seen = Vec::new();
        loop {
            let now = uplink.next_wake().or(uplink.wake).map_or(ms(end), |at| at.min(ms(end)));
            seen.extend(uplink.advance(now).into_iter().map(|sent| match sent {
                Sent::Frame { arrival, content, .. } => (content, arrival.as_millis()),
                Sent::Drained { .. } => ('!', now.as_millis()),
            }));
            if now == ms(end) {
                return seen;
            }
        }
    }

    #[test]
    fn a_lane_keeps_its_order_whatever_each_frame_s_delay() {
        let mut uplink = thin();
        uplink.push(1, Lane::Batches, Frame { travel: ms(50), ..frame(5000, 'a') });
        uplink.push(1, Lane::Batches, frame(5000, 'b'));
        uplink.push(1, Lane::Batches, frame(90_000, 'c'));
        assert_eq!(run(&mut uplink, 1000), [('a', 55), ('b', 55), ('c', 110)]);
    }

    #[test]
    fn consensus_interrupts_bulk_and_uses_capacity() {
        let mut uplink = thin();
        uplink.push(1, Lane::Batches, frame(100_000, 'b'));
        assert_eq!(run(&mut uplink, 40), []);
        uplink.push(1, Lane::Consensus, frame(2000, 'v'));
        assert_eq!(run(&mut uplink, 1000), [('v', 52), ('b', 112)]);
    }

    #[test]
    fn the_bulk_lanes_share_equally() {
        let mut uplink = thin();
        uplink.push(1, Lane::Batches, frame(100_000, 'b'));
        uplink.push(1, Lane::CatchUp, frame(20_000, 'c'));
        assert_eq!(run(&mut uplink, 1000), [('c', 50), ('b', 130)]);
    }

    #[test]
    fn links_share_the_uplink_and_a_thin_one_leaves_its_rest_to_the_others() {
        let mut uplink = thin();
        uplink.set_bandwidth(None, Some(40_000_000));
        for (to, content) in [(1, 'a'), (2, 'b'), (3, 'c')] {
            uplink.push(to, Lane::Batches, frame(100_000, content));
        }
        assert_eq!(run(&mut uplink, 1000), [('b', 60), ('c', 60), ('a', 110)]);
    }

    #[test]
    fn a_full_lane_drops_frames_and_tells_when_it_has_drained() {
        let mut uplink = thin();
        uplink.push(1, Lane::Consensus, frame(3 * MIB, 'a'));
        uplink.push(1, Lane::Consensus, frame(1, 'b'));
        assert_eq!(run(&mut uplink, 9000), [('a', 3155), ('!', 3145)]);
    }

    #[test]
    fn a_frame_arrives_gradually_and_its_rest_is_lost_with_the_link() {
        let mut uplink = thin();
        uplink.push(1, Lane::CatchUp, frame(MIB, 'a'));
        run(&mut uplink, 100);
        assert_eq!(uplink.arrived(1, Lane::CatchUp, ms(100)), 75_000);
        uplink.disconnect(1);
        uplink.push(1, Lane::CatchUp, frame(1000, 'b'));
        assert_eq!(run(&mut uplink, 9000), [('b', 111)]);
        assert_eq!(uplink.arrived(1, Lane::CatchUp, ms(9000)), 101_000);
    }
}
