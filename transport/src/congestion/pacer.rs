//! Hands bulk to quinn no faster than the window allows, taking the streams in turn.

use std::collections::VecDeque;
use std::convert::Infallible;
use std::future::pending;
use std::sync::Mutex;
use std::time::{Duration, Instant};

use tokio::sync::{Notify, oneshot};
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
    /// Held by the stream that watches the clock and the window for all that wait.
    server: tokio::sync::Mutex<()>,
    has_room: Notify,
}

struct State {
    window: Window,
    /// The streams in the order of their turns: what each wants to send, and where it is told how much it may.
    waiting: VecDeque<(u64, oneshot::Sender<u64>)>,
    /// By how much consensus frames have outdone bulk while a stream waited, up to a window. They are not
    /// paced, and those of many shards can fill the window by themselves. So bulk may send this beyond it.
    owed: u64,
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
        Self { origin, state, server: tokio::sync::Mutex::new(()), has_room: Notify::new() }
    }

    /// Waits for a turn to send some of `wanted` bytes. `write` is told how many it may hand to
    /// quinn, and says how many it did.
    pub async fn admit(&self, wanted: usize, write: impl FnOnce(usize) -> usize) -> usize {
        let (grant, granted) = oneshot::channel();
        {
            let mut state = lock(&self.state);
            state.waiting.push_back((wanted as u64, grant));
            if state.waiting.len() == 1 {
                state.serve(now());
            }
        }
        let allowed = tokio::select! {
            biased;
            allowed = granted => allowed.expect("a stream waits until it is served"),
            never = self.keep_serving() => match never {},
        };
        let written = write(allowed as usize);
        if written < allowed as usize {
            lock(&self.state).prepay(written as i64 - allowed as i64);
        }
        written
    }

    /// One of the streams that wait does this for all. If each passed the turn on to the next, a busy
    /// runtime would serve only one of them in each round of its tasks.
    async fn keep_serving(&self) -> Infallible {
        let _server = self.server.lock().await;
        loop {
            let wait = lock(&self.state).serve(now());
            match wait {
                None => return pending().await,
                Some(Wait::Tokens(time)) => sleep(time).await,
                Some(Wait::Window) => {
                    if timeout(LONGEST_WAIT, self.has_room.notified()).await.is_err() {
                        let mut state = lock(&self.state);
                        state.unsent = 0;
                        let quantum = state.quantum();
                        state.grant(quantum);
                    }
                }
            }
        }
    }

    /// Notes `bytes` of consensus frames, which wait for no turn.
    pub fn on_urgent(&self, bytes: usize) {
        let mut state = lock(&self.state);
        if !state.waiting.is_empty() {
            state.owed = (state.owed + bytes as u64).min(state.window.bytes());
            state.serve(now());
        }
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
        let mut state = lock(&self.state);
        let waiting = std::mem::take(&mut state.waiting);
        *state = State { waiting, ..State::new(self.origin, now, packet_bytes) };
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
            waiting: VecDeque::new(),
            owed: 0,
            in_flight: 0,
            unsent: 0,
            tokens: 0.0,
            refilled: now,
            awaits_room: false,
            awaits_tokens: false,
            recovering: None,
        }
    }

    /// Gives the streams their turns, until none is left or the next has to wait.
    fn serve(&mut self, now: Instant) -> Option<Wait> {
        loop {
            while self.waiting.pop_front_if(|(_, grant)| grant.is_closed()).is_some() {}
            let wanted = self.waiting.front()?.0;
            match self.allowance(now, wanted) {
                Ok(bytes) => self.grant(bytes),
                Err(_) if self.owed >= self.quantum().min(wanted) => self.grant(self.quantum()),
                Err(wait) => return Some(wait),
            }
        }
    }

    /// Lets the next stream send up to `most`, unless it has ended.
    fn grant(&mut self, most: u64) {
        let Some((wanted, grant)) = self.waiting.pop_front() else { return };
        let bytes = wanted.min(most);
        if grant.send(bytes).is_ok() {
            self.owed = self.owed.saturating_sub(bytes);
            // Paid first, since another thread may send the bytes before the write returns.
            self.prepay(bytes as i64);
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

#[cfg(test)]
mod tests {
    use futures_util::FutureExt;

    use super::*;

    /// Its window is full, and its rate is no limit.
    fn full() -> Pacer {
        let pacer = Pacer::new(now());
        pacer.on_sent(2 * pacer.window());
        pacer
    }

    #[tokio::test(start_paused = true)]
    async fn room_in_the_window_serves_all_streams_that_it_can_at_once() {
        let pacer = full();
        let mut streams: Vec<_> =
            (0..50).map(|_| pacer.admit(100, |bytes| bytes).boxed()).collect();
        assert!(streams.iter_mut().all(|stream| stream.now_or_never().is_none()));
        tokio::time::advance(Duration::from_millis(1)).await;
        pacer.on_acked(now(), None, 0, true);
        // The first hands out the turns, and none of the others needs the one before it to have run.
        assert_eq!((&mut streams[0]).now_or_never(), None);
        assert!(streams.into_iter().rev().all(|stream| stream.now_or_never() == Some(100)));
    }

    #[tokio::test(start_paused = true)]
    async fn bulk_may_send_as_much_as_the_consensus_frames_that_fill_the_window() {
        let pacer = full();
        pacer.on_urgent(5000);
        let [mut first, mut second] = [0, 1].map(|_| pacer.admit(1000, |bytes| bytes).boxed());
        let mut sent = || [&mut first, &mut second].map(FutureExt::now_or_never);
        assert_eq!(sent(), [None, None]);
        pacer.on_urgent(999);
        assert_eq!(sent(), [None, None]);
        pacer.on_urgent(999);
        assert_eq!(sent(), [Some(1000), None]);
        pacer.on_urgent(1002);
        assert_eq!(second.now_or_never(), Some(1000));
        let mut later = (0..2).map(|_| pacer.admit(1000, |bytes| bytes).now_or_never());
        assert_eq!([later.next(), later.next()], [Some(Some(1000)), Some(None)]);
    }
}
