//! The highest rate that a link has shown lately.

use std::time::Duration;

/// A sample counts for one to two periods.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PeakRate {
    /// The number of the latest period with a sample.
    period: u128,
    /// In bytes a second, for that period and the one before.
    peaks: [f64; 2],
}

impl PeakRate {
    pub fn note(&mut self, rate: f64, now: Duration, period: Duration) {
        let [latest, earlier] = self.peaks_at(now, period);
        *self = Self { period: number(now, period), peaks: [latest.max(rate), earlier] };
    }

    pub fn get(&self, now: Duration, period: Duration) -> f64 {
        let [latest, earlier] = self.peaks_at(now, period);
        latest.max(earlier)
    }

    fn peaks_at(&self, now: Duration, period: Duration) -> [f64; 2] {
        match number(now, period) - self.period {
            0 => self.peaks,
            1 => [0.0, self.peaks[0]],
            _ => [0.0; 2],
        }
    }
}

fn number(now: Duration, period: Duration) -> u128 {
    now.as_nanos() / period.as_nanos()
}
