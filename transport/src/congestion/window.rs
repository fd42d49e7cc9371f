//! How many bytes may be in flight. It has no clock of its own.
//!
//! The window grows while it holds the sender back and the path's queue is short. When a queue
//! stands, it is cut to what the path delivers without one. Every flow through that queue sees the
//! same and cuts too, and small windows grow faster for their size, so flows end up with like shares.

use std::time::{Duration, Instant};

use crate::congestion::delay::{RecentMin, ReturnQueue};
use crate::congestion::loss::LossFilter;

const FIRST_BYTES: f64 = (64 << 10) as f64;
const MOST_BYTES: f64 = (24 << 20) as f64;
/// A peer acknowledges every second packet at once.
const LEAST_PACKETS: f64 = 2.0;

/// The queue that is borne. A vote waits this long at most, and half as long on average.
const TARGET: Duration = Duration::from_millis(20);
/// A slow flow also bears the time that its least window takes, up to this.
const MOST_EXTRA_TARGET: Duration = Duration::from_millis(40);
/// How long a queue must stand after its first sample, since a process that waits for a core
/// looks like one.
const STANDING: Duration = Duration::from_millis(45);

/// A sample lasts half a round trip, and at least this long.
const SHORTEST_SAMPLE: Duration = Duration::from_millis(20);
/// Paths nearer than this grow no faster, since a queue takes them as long to believe.
const GROWTH_PERIOD: Duration = Duration::from_millis(100);
/// After this many samples of growth without a queue, each step is half as large again.
const CALM_SAMPLES: i32 = 8;
const MOST_CALM: i32 = 24;

/// A queue that outlasts this many cuts and this much time is kept full by other traffic.
const VAIN_CUTS: u32 = 3;
const VAIN_TIME: Duration = Duration::from_secs(1);
/// How often all connections of a transport try together whether that still holds.
const RETRY_SECONDS: u64 = 10;

/// A path counts as lossy for this long after a loss, unless it is near or was full just now.
const LOSSY_FOR: Duration = Duration::from_secs(30);
const NEAR: Duration = Duration::from_millis(4);
const FULL_FOR: Duration = Duration::from_secs(3);

/// The packets that one acknowledgement confirmed.
#[derive(Clone, Copy)]
pub(super) struct Acked {
    pub bytes: u64,
    pub packets: u32,
    /// When the last of them was sent.
    pub sent: Instant,
}

#[derive(Clone, Copy)]
struct Sample {
    start: Instant,
    first_sent: Instant,
    bytes: u64,
    /// The shortest, which leaves out delayed acknowledgements and brief stalls.
    round_trip: Duration,
}

#[derive(Clone, Copy)]
enum Mode {
    /// A standing queue cuts the window.
    Delay,
    /// Likewise, and the queue has not emptied since the last cut.
    Draining(Drain),
    /// Other traffic fills the queue, and would take all that we yield. Only loss cuts the window.
    Competing { until: Instant },
}

#[derive(Clone, Copy)]
struct Drain {
    since: Instant,
    cuts: u32,
    /// These two are from before the first cut.
    bytes: f64,
    target: Duration,
}

pub(super) struct Window {
    /// It leaves out what is in flight only because acknowledgements wait in the return queue.
    bytes: f64,
    pub packet_bytes: u16,
    /// The round trip without queues.
    base: Option<Duration>,
    least_round_trip: RecentMin<Duration>,
    pub return_queue: ReturnQueue,
    loss: LossFilter,
    /// Whether a router has marked a packet in place of dropping it.
    is_marked: bool,
    /// When the last packet was sent that was lost with no queue or cut to explain it.
    lost_at: Option<Instant>,
    /// When a queue last cut the window.
    full_at: Option<Instant>,
    mode: Mode,
    sample: Option<Sample>,
    /// The bytes and length of the sample before.
    previous: (u64, Duration),
    /// When the sender last had to wait.
    limited_at: Option<Instant>,
    /// The end of the first sample of the present queue.
    queued_since: Option<Instant>,
    /// What was sent before this says nothing of the present window.
    cut_at: Option<Instant>,
    calm: i32,
    /// The queue on the way to the peer, in the last sample.
    queue: Duration,
    /// The same for all connections of a transport.
    origin: Instant,
}

impl Window {
    pub fn new(origin: Instant, packet_bytes: u16) -> Self {
        Self {
            bytes: FIRST_BYTES,
            packet_bytes,
            base: None,
            least_round_trip: RecentMin::default(),
            return_queue: ReturnQueue::default(),
            loss: LossFilter::new(),
            is_marked: false,
            lost_at: None,
            full_at: None,
            mode: Mode::Delay,
            sample: None,
            previous: (0, Duration::ZERO),
            limited_at: None,
            queued_since: None,
            cut_at: None,
            calm: MOST_CALM,
            queue: Duration::ZERO,
            origin,
        }
    }

    pub fn bytes(&self) -> u64 {
        self.bytes.max(self.least_bytes()) as u64
    }

    /// The window, and what it sends while acknowledgements wait in the return queue.
    pub fn most_in_flight(&self, now: Instant) -> u64 {
        let span = self.base_round_trip().max(TARGET / 2) + self.queue;
        let waiting = self.return_queue.latest(now, span).div_duration_f64(span);
        (self.bytes() as f64 * (1.0 + waiting.min(3.0))).min(MOST_BYTES) as u64
    }

    /// How fast to send, in bytes a second. It is a little over a window in a round trip, so that a
    /// late timer leaves none of the window unused, and more while no queue is in sight.
    pub fn rate(&self) -> f64 {
        let gain = if self.calm == MOST_CALM { 1.3 } else { 1.1 };
        gain * self.bytes() as f64 / self.base_round_trip().as_secs_f64().max(1e-6)
    }

    /// The shortest recent round trip.
    pub fn distance(&self) -> Option<Duration> {
        self.base
    }

    fn base_round_trip(&self) -> Duration {
        self.base.unwrap_or_default()
    }

    /// The share of packets that is lost, on a far path that has lost one lately and is not full.
    pub fn random_loss(&self, now: Instant) -> Option<f64> {
        let is_lossy = self.lost_at.is_some_and(|at| now - at < LOSSY_FOR)
            && self.full_at.is_none_or(|at| now - at >= FULL_FOR)
            && self.base_round_trip() > NEAR;
        is_lossy.then(|| self.loss.average())
    }

    pub fn on_limited(&mut self, now: Instant) {
        self.limited_at = Some(now);
    }

    /// `bytes` is 0 for a router's mark.
    pub fn on_loss(&mut self, sent: Instant, bytes: u64) {
        if self.cut_at.is_none_or(|cut| sent > cut) {
            self.is_marked |= bytes == 0;
            if bytes > 0 && self.queued_since.is_none() {
                self.lost_at = Some(sent);
            }
            self.loss.count(0.0, (bytes as f64 / f64::from(self.packet_bytes)).ceil());
        }
    }

    /// Nothing got through for several round trips, so the path may be another by now.
    pub fn on_outage(&mut self, now: Instant) {
        self.cut(now, 0.0);
        self.calm = MOST_CALM;
    }

    /// Says whether loss has cut the window.
    pub fn on_acked(&mut self, now: Instant, acked: Acked) -> bool {
        let round_trip = now - acked.sent;
        let base = *self.base.insert(self.least_round_trip.update(now, round_trip));
        if self.cut_at.is_some_and(|cut| acked.sent <= cut) {
            return false;
        }
        self.loss.count(acked.packets.into(), 0.0);
        let next =
            Sample { start: now, first_sent: acked.sent, bytes: 0, round_trip: Duration::MAX };
        let Some(sample) = &mut self.sample else {
            self.sample = Some(next);
            return false;
        };
        sample.bytes += acked.bytes;
        sample.round_trip = round_trip.min(sample.round_trip);
        if now - sample.start < SHORTEST_SAMPLE.max(base / 2) {
            return false;
        }
        let sample = std::mem::replace(sample, next);
        self.judge(now, base, sample)
    }

    fn judge(&mut self, now: Instant, base: Duration, sample: Sample) -> bool {
        let length = now - sample.start;
        let (bytes_before, length_before) =
            std::mem::replace(&mut self.previous, (sample.bytes, length));
        let rate = (sample.bytes + bytes_before) as f64 / (length + length_before).as_secs_f64();
        let both_queues = sample.round_trip.saturating_sub(base);
        let return_queue = self.return_queue.take(sample.first_sent).min(both_queues);
        let queue = both_queues - return_queue;
        let target = match self.mode {
            Mode::Draining(drain) => drain.target,
            _ => {
                let extra = (self.least_bytes() / rate).min(MOST_EXTRA_TARGET.as_secs_f64());
                TARGET + Duration::from_secs_f64(extra)
            }
        };
        let is_limited = self.limited_at.is_some_and(|at| at >= sample.first_sent);
        // A near path keeps some slack, or it would wait for the scheduler at every turn.
        let slack = (TARGET / 2).saturating_sub(base);
        // The window tells the rate more exactly, unless the sender does not fill it.
        let filled = self.bytes / (base + queue).max(TARGET).as_secs_f64();
        let drained = 0.97 * filled.min(1.2 * rate) * (base + slack).as_secs_f64();

        let is_queued = queue > target;
        self.queue = queue;
        self.queued_since = is_queued.then(|| self.queued_since.unwrap_or(now));
        self.mode = match self.mode {
            Mode::Competing { until } if now < until && queue > target / 4 => self.mode,
            Mode::Draining(_) if queue + TARGET / 2 > target + slack => self.mode,
            _ => Mode::Delay,
        };
        let is_competing = matches!(self.mode, Mode::Competing { .. });

        let lost = self.loss.excess(is_queued);
        if let Some(share) = lost.or(std::mem::take(&mut self.is_marked).then_some(0.0)) {
            let eased = self.bytes * (1.0 - share).min(0.85);
            let bytes = match (is_competing, is_limited) {
                (true, _) => eased.min(self.bytes * 0.7),
                (false, true) => drained.min(0.95 * rate * (base + slack).as_secs_f64()).min(eased),
                (false, false) => eased,
            };
            if let Mode::Draining(drain) = &mut self.mode {
                drain.bytes *= 0.7;
            }
            if is_queued {
                (self.full_at, self.lost_at) = (Some(now), None);
            }
            self.cut(now, bytes.max(self.bytes / 4.0));
            return true;
        }
        if is_limited && (is_competing || !is_queued) {
            // What the path has just delivered, twice over, bounds the queue that a ramp builds.
            let latest = sample.bytes as f64 / length.as_secs_f64();
            let span = if is_competing { base + queue } else { base };
            let most = 2.0 * rate.max(latest) * span.max(SHORTEST_SAMPLE).as_secs_f64();
            self.grow(sample.round_trip, queue <= target / 4, most);
        } else if is_limited && self.queued_since.is_some_and(|at| now - at >= STANDING) {
            self.drain(now, target, drained);
        }
        false
    }

    fn grow(&mut self, round_trip: Duration, is_calm: bool, most: f64) {
        if self.bytes >= most {
            return;
        }
        self.calm = (self.calm + if is_calm { 1 } else { -4 }).clamp(0, MOST_CALM);
        let sample = SHORTEST_SAMPLE.max(self.base_round_trip() / 2);
        let periods = sample.div_duration_f64(round_trip.max(GROWTH_PERIOD));
        let step = periods * (self.bytes * f64::from(self.packet_bytes)).sqrt() / 2.0;
        let step = step * 1.5f64.powi((self.calm - CALM_SAMPLES).max(0));
        self.bytes = (self.bytes + step.min(self.bytes)).min(most).min(MOST_BYTES);
    }

    fn drain(&mut self, now: Instant, target: Duration, drained: f64) {
        self.full_at = Some(now);
        let drain = match self.mode {
            Mode::Draining(drain) => drain,
            _ => Drain { since: now, cuts: 0, bytes: self.bytes, target },
        };
        if drain.cuts >= VAIN_CUTS && now - drain.since >= VAIN_TIME {
            let period = (now - self.origin).as_secs() / RETRY_SECONDS;
            let until = self.origin + Duration::from_secs((period + 1) * RETRY_SECONDS);
            (self.mode, self.bytes) = (Mode::Competing { until }, drain.bytes.max(self.bytes));
        } else {
            self.mode = Mode::Draining(Drain { cuts: drain.cuts + 1, ..drain });
            self.cut(now, drained.clamp(self.bytes / 4.0, self.bytes * 0.95));
        }
    }

    fn cut(&mut self, now: Instant, bytes: f64) {
        self.bytes = bytes.max(self.least_bytes());
        (self.cut_at, self.sample, self.queued_since, self.calm) = (Some(now), None, None, 0);
        (self.previous, self.queue) = ((0, Duration::ZERO), Duration::ZERO);
    }

    fn least_bytes(&self) -> f64 {
        LEAST_PACKETS * f64::from(self.packet_bytes)
    }
}
