//! Time, as the state machines are told it.

use std::time::Duration;

use crate::primitives::Timestamp;

/// A moment, on both clocks.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Now {
    /// The monotonic clock, from any origin. Timers use only this (P9).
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

    pub fn wake_at(&mut self, deadline: Duration) {
        self.wake = self.wake.min(deadline);
    }

    pub fn next_wake(&self) -> Duration {
        self.wake
    }
}
