//! Time, as the state machines are told it.

use std::time::Duration;

use crate::primitives::Timestamp;

/// The wall clock counts whole milliseconds, so a moment may seem this much earlier on it.
const ROUNDING: Duration = Duration::from_millis(2);

/// A moment, on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// The monotonic clock, from any origin. Timers run on this (P9).
    pub elapsed: Duration,
    pub wall: Timestamp,
}

/// The present, and the earliest moment for which something waits.
///
/// No timer is ever set or cancelled. Each step derives its deadlines from the state and asks
/// whether they are due, so none can outlive its reason.
pub(crate) struct Clock {
    pub now: Now,
    wake: Duration,
}

impl Clock {
    pub fn new(now: Now) -> Self {
        Self { now, wake: now.elapsed }
    }

    pub fn elapsed(&self) -> Duration {
        self.now.elapsed
    }

    /// Forgets the deadlines of the last step.
    pub fn begin_step(&mut self, now: Now) {
        *self = Self { now, wake: Duration::MAX };
    }

    /// Whether `deadline` has come. If not, there will be a step when it does.
    pub fn is_due(&mut self, deadline: Duration) -> bool {
        let due = deadline <= self.now.elapsed;
        if !due {
            self.wake_at(deadline);
        }
        due
    }

    /// Whether something that recurs is due, `interval` after the `last` time, which it then sets.
    ///
    /// `in_unison`, it comes up to half an interval sooner to fall on a multiple of that on the wall clock.
    /// All shards of all peers then act together, and share their packets and wake-ups.
    pub fn recurs(&mut self, last: &mut Duration, interval: Duration, in_unison: bool) -> bool {
        let Now { elapsed, wall } = self.now;
        let after = |last: Duration| {
            let latest = last + interval;
            let on_wall =
                (Duration::from_millis(wall.0) + latest + ROUNDING).saturating_sub(elapsed);
            let over = Duration::from_nanos_u128(on_wall.as_nanos() % interval.as_nanos().max(1));
            latest - over.saturating_sub(ROUNDING).min(interval / 2) * u32::from(in_unison)
        };
        let is_due = self.is_due(after(*last));
        if is_due {
            *last = elapsed;
            self.wake_at(after(elapsed));
        }
        is_due
    }

    pub fn wake_at(&mut self, deadline: Duration) {
        self.wake = self.wake.min(deadline);
    }

    pub fn next_wake(&self) -> Duration {
        self.wake
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The first times of something that recurs every 100 ms, on a wall clock that starts at `start`.
    fn times(start: u64, in_unison: bool) -> Vec<u64> {
        let at = |elapsed: Duration| Now {
            elapsed,
            wall: Timestamp(start + elapsed.as_millis() as u64),
        };
        let (mut clock, mut last, mut times) =
            (Clock::new(at(Duration::ZERO)), Duration::ZERO, Vec::new());
        while times.len() < 3 {
            // Timers fire a little late.
            clock.begin_step(at(clock.next_wake() + Duration::from_micros(100)));
            if clock.recurs(&mut last, Duration::from_millis(100), in_unison) {
                times.push(clock.now.wall.0);
            }
        }
        times
    }

    #[test]
    fn what_recurs_in_unison_comes_to_fall_on_the_same_times_and_is_never_late() {
        assert_eq!(times(1000, true), [1100, 1200, 1300]);
        assert_eq!(times(1030, true), [1100, 1200, 1300]);
        assert_eq!(times(1080, true), [1130, 1200, 1300]);
        assert_eq!(times(1030, false), [1130, 1230, 1330]);
    }
}
