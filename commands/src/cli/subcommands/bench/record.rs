//! What a run leaves behind. Times are seconds from the end of the warm-up.

use std::ops::Range;
use std::time::{Duration, Instant};

use rota_transport::relay::Traffic;
use serde::Serialize;

#[derive(Clone, Copy)]
pub struct Clock(Instant);

impl Clock {
    pub fn with_zero_in(seconds: u32) -> Self {
        Self(Instant::now() + Duration::from_secs(seconds.into()))
    }

    pub fn now(self) -> f64 {
        let now = Instant::now();
        (now - self.0).as_secs_f64() - (self.0 - now).as_secs_f64()
    }

    pub fn until(self, time: f64) -> Duration {
        Duration::from_secs_f64((time - self.now()).max(0.0))
    }

    /// The time to the next multiple of `step`. Samples taken so fall on whole seconds too.
    pub fn until_next(self, step: f64) -> Duration {
        self.until(((self.now() / step).floor() + 1.0) * step)
    }
}

/// When transactions are due. They are numbered from 0, and no answer changes their times.
#[derive(Clone, Copy, Default)]
pub struct Pace {
    pub start: f64,
    pub rate: f64,
}

impl Pace {
    pub fn due(self, number: u64) -> f64 {
        self.start + number as f64 / self.rate
    }

    pub fn count_before(self, time: f64) -> u64 {
        ((time - self.start) * self.rate).ceil() as u64
    }
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Committed,
    /// A 429. These are not sent again.
    PushedBack,
    /// A broken connection, a 503 or a 504: they may or may not be committed.
    Unknown,
}

/// The end of one request.
pub struct Answer {
    pub numbers: Range<u64>,
    pub at: f64,
    pub outcome: Outcome,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Event {
    Kill,
    Suspend,
    Restart,
    CaughtUp,
    Resume,
}

impl Event {
    pub fn label(self) -> &'static str {
        match self {
            Self::Kill => "kill",
            Self::Suspend => "Suspend",
            Self::Restart => "restart",
            Self::CaughtUp => "caught up",
            Self::Resume => "Resume",
        }
    }
}

#[derive(Clone, Copy, Serialize)]
pub struct Mark {
    pub second: f64,
    pub event: Event,
    /// Its place in the committee.
    pub validator: usize,
}

/// The first validator's counters.
pub struct Progress {
    pub at: f64,
    pub height: u64,
    pub timeouts: u64,
}

/// What processes have used so far.
#[derive(Clone, Copy, Default)]
pub struct Usage {
    pub cpu_seconds: f64,
    pub written_bytes: u64,
    pub memory_bytes: u64,
    pub peak_memory_bytes: u64,
}

pub struct Sample {
    pub at: f64,
    /// Their sum, but for memory the largest. Known only for the benchmark's own, on Linux.
    pub validators: Option<Usage>,
    /// With the relay, which runs in the same process.
    pub generator: Option<Usage>,
    /// Known only if there is a relay.
    pub traffic: Option<Traffic>,
}

/// Each list is in order of time.
#[derive(Default)]
pub struct Record {
    pub validators: usize,
    pub pace: Pace,
    pub answers: Vec<Answer>,
    pub marks: Vec<Mark>,
    pub progress: Vec<Progress>,
    pub samples: Vec<Sample>,
}
