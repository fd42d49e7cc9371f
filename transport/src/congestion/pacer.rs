//! Hands bulk to quinn no faster than the window allows, taking the streams in turn.

use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::Notify;
use tokio::time::{sleep, timeout};

use crate::congestion::window::{Acked, Window};
use crate::util::{lock, now};

/// How much of the rate may be saved up while there is nothing to send.
const BURST: Duration = Duration::from_millis(5);
/// How much may be made up for when a timer fires late, as it does on a busy machine.
const LATE_BURST: Duration = Duration::from_millis(25);
/// quinn searches its list of unacknowledged writes for every packet, so the list must be short.
const WRITES_IN_A_WINDOW: u64 = 64;
/// A packet's header, authentication tag and stream frame header.
const PACKET_OVERHEAD: u64 = 42;
/// quinn's window is this many of ours and some headroom, for consensus frames and for what it
/// sends again. It also paces by its window, and must not slow the largest burst.
const BACKSTOP_WINDOWS: u64 = 10;
const HEADROOM: u64 = 32 << 10;
/// quinn forgets some bytes without telling, so a full window is not believed for longer.
const LONGEST_WAIT: Duration = Duration::from_millis(500);

/// The congestion state of one connection.
pub(crate) struct Pacer {
    origin: Instant,
    state: Mutex<State>,
    /// Held by the stream whose turn it is. Its waiters are served in order.
    turn: tokio::sync::Mutex<()>,
    has_room: Notify,
}

struct State {
    window: Window,
    in_flight: u64,
    /// Handed to quinn, and not yet sent.
    unsent: u64,
    /// The bytes that the rate allows now. All that is sent counts, so it can be negative.
    tokens: f64,
    refilled: Instant,
    /// Whether a stream waits for room in the window, or for tokens.
    awaits_room: bool,
    awaits_tokens: bool,
    /// After heavy loss, how much quinn has yet to send of what it held then. Later writes must not
    /// count: quinn's own pacing is slow on a busy machine, and would keep itself in force.
    recovering: Option<u64>,
}

enum Wait {
    Tokens(Duration),
    Window,
}

impl Pacer {
    /// `origin` is the same for all connections of a transport.
    pub fn new(origin: Instant) -> Self {
        let state = Mutex::new(State::new(origin, origin, 1200));
        Self { origin, state, turn: tokio::sync::Mutex::new(()), has_room: Notify::new() }
    }

    /// Waits for a turn to send some of `wanted` bytes. `write` is told how many it may hand to
    /// quinn, and says how many it did.
    pub async fn admit(&self, wanted: usize, write: impl FnOnce(usize) -> usize) -> usize {
        let _turn = self.turn.lock().await;
        let allowed = loop {
            let allowance = lock(&self.state).allowance(now(), wanted as u64);
            match allowance {
                Ok(bytes) => break bytes,
                Err(Wait::Tokens(time)) => sleep(time).await,
                Err(Wait::Window) => {
                    if timeout(LONGEST_WAIT, self.has_room.notified()).await.is_err() {
                        let mut state = lock(&self.state);
                        state.unsent = 0;
                        break state.quantum().min(wanted as u64);
                    }
                }
            }
        };
        // Paid first, since another thread may send the bytes before `write` returns.
        lock(&self.state).prepay(allowed as i64);
        let written = write(allowed as usize);
        if written < allowed as usize {
            lock(&self.state).prepay(written as i64 - allowed as i64);
        }
        written
    }

    /// The bytes that may be in flight.
    pub fn window(&self) -> u64 {
        lock(&self.state).window.bytes()
    }

    /// The shortest recent round trip.
    pub fn distance(&self) -> Option<Duration> {
        lock(&self.state).window.distance()
    }

    pub(super) fn packet_bytes(&self) -> u16 {
        lock(&self.state).window.packet_bytes
    }

    pub(super) fn random_loss(&self) -> Option<f64> {
        lock(&self.state).window.random_loss(now())
    }

    /// Microseconds on this transport's own clock.
    pub(super) fn timestamp(&self) -> i64 {
        (now() - self.origin).as_micros() as i64
    }

    pub(super) fn on_timestamp(&self, theirs: i64) {
        let lag = self.timestamp().wrapping_sub(theirs);
        lock(&self.state).window.return_queue.measure(now(), lag);
    }

    pub(super) fn on_new_path(&self, now: Instant, packet_bytes: u16) {
        *lock(&self.state) = State::new(self.origin, now, packet_bytes);
    }

    pub(super) fn on_packet_size(&self, bytes: u16) {
        lock(&self.state).window.packet_bytes = bytes;
    }

    pub(super) fn on_sent(&self, bytes: u64) {
        let mut state = lock(&self.state);
        let prepaid = state.unsent.min(bytes);
        state.unsent -= prepaid;
        state.recovering = state.recovering.map(|rest| rest.saturating_sub(bytes));
        state.in_flight += bytes;
        state.tokens =
            (state.tokens - (bytes - prepaid) as f64).max(-(state.window.bytes() as f64));
    }

    /// `is_drained` says that quinn has nothing more to send.
    pub(super) fn on_acked(
        &self,
        now: Instant,
        acked: Option<Acked>,
        in_flight: u64,
        is_drained: bool,
    ) {
        let mut state = lock(&self.state);
        state.in_flight = in_flight;
        if !is_drained {
            state.window.on_limited(now);
        }
        state.recovering =
            state.recovering.filter(|rest| state.unsent.min(*rest) > state.quantum());
        if acked.is_some_and(|acked| state.window.on_acked(now, acked)) {
            state.recovering = Some(state.unsent);
        }
        self.wake(now, &mut state);
    }

    pub(super) fn on_loss(&self, now: Instant, sent: Instant, bytes: u64, is_outage: bool) {
        let mut state = lock(&self.state);
        state.in_flight = state.in_flight.saturating_sub(bytes);
        // quinn sends them again by itself.
        state.prepay(bytes as i64);
        state.recovering = state.recovering.map(|rest| rest + bytes);
        state.window.on_loss(sent, bytes);
        if is_outage {
            state.window.on_outage(now);
            state.recovering = Some(state.unsent);
        }
    }

    /// The window that quinn is given.
    pub(super) fn backstop(&self) -> u64 {
        let state = lock(&self.state);
        let window = state.window.most_in_flight(now());
        match state.recovering {
            Some(_) => window + 2 * state.quantum(),
            None => BACKSTOP_WINDOWS * window + HEADROOM,
        }
    }

    fn wake(&self, now: Instant, state: &mut State) {
        if state.awaits_room && state.room(now) >= state.quantum() {
            state.awaits_room = false;
            self.has_room.notify_one();
        }
    }
}

impl State {
    fn new(origin: Instant, now: Instant, packet_bytes: u16) -> Self {
        Self {
            window: Window::new(origin, packet_bytes),
            in_flight: 0,
            unsent: 0,
            tokens: 0.0,
            refilled: now,
            awaits_room: false,
            awaits_tokens: false,
            recovering: None,
        }
    }

    fn allowance(&mut self, now: Instant, wanted: u64) -> Result<u64, Wait> {
        let rate = self.window.rate();
        let burst = if std::mem::take(&mut self.awaits_tokens) { LATE_BURST } else { BURST };
        let burst = (rate * burst.as_secs_f64()).max(2.0 * self.quantum() as f64);
        let elapsed = now - std::mem::replace(&mut self.refilled, now);
        let saved = self.tokens.min(rate * LATE_BURST.as_secs_f64());
        self.tokens = (self.tokens + rate * elapsed.as_secs_f64()).min(burst).max(saved);

        let (least, room) = (self.quantum().min(wanted), self.room(now));
        let allowed = room.min(self.tokens as u64);
        if allowed >= wanted {
            return Ok(wanted);
        }
        self.window.on_limited(now);
        if allowed >= least {
            // Whole packets, and no more than other streams can wait for.
            Ok(allowed.min(4 * least) / self.payload() * self.payload())
        } else if room < least {
            self.awaits_room = true;
            Err(Wait::Window)
        } else {
            self.awaits_tokens = true;
            Err(Wait::Tokens(Duration::from_secs_f64((least as f64 - self.tokens) / rate)))
        }
    }

    fn prepay(&mut self, bytes: i64) {
        self.unsent = self.unsent.saturating_add_signed(bytes);
        self.tokens = (self.tokens - bytes as f64).max(-(self.window.bytes() as f64));
    }

    /// Half a write may overshoot, so that the window is filled on average.
    fn room(&self, now: Instant) -> u64 {
        (self.window.most_in_flight(now) + self.quantum() / 2)
            .saturating_sub(self.in_flight + self.unsent)
    }

    /// The least that is worth a write.
    fn quantum(&self) -> u64 {
        (self.window.bytes() / WRITES_IN_A_WINDOW / self.payload()).max(2) * self.payload()
    }

    fn payload(&self) -> u64 {
        u64::from(self.window.packet_bytes) - PACKET_OVERHEAD
    }
}
