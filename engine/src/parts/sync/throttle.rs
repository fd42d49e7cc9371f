//! How fast a node catches up, so that its peers keep processor time for their own clients (F4).

use std::time::Duration;

use crate::parts::common::Io;

/// A node may always fetch at this rate,
const BYTES_PER_SECOND: f64 = 80e6;
/// and fetch blocks this many times as fast as they were made.
const SPEED: f64 = 1.5;
/// How much unused time it may make up for.
const BURST: Duration = Duration::from_millis(50);

#[derive(Default)]
pub(super) struct Throttle {
    /// When all that has been let through is paid for.
    paid_at: Duration,
}

impl Throttle {
    /// Whether more may be asked for now. If not, there will be a step when it may.
    pub fn is_open(&self, io: &mut Io) -> bool {
        io.clock.is_due(self.paid_at.saturating_sub(BURST))
    }

    pub fn take_bytes(&mut self, bytes: usize, now: Duration) {
        self.take_block(bytes, Duration::from_secs(1), now);
    }

    /// Takes a block of `bytes`, whose timestamp is `gap` after its parent's.
    pub fn take_block(&mut self, bytes: usize, gap: Duration, now: Duration) {
        let seconds = (bytes as f64 / BYTES_PER_SECOND).min(gap.as_secs_f64() / SPEED);
        self.paid_at = self.paid_at.max(now) + Duration::from_secs_f64(seconds);
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::fixture::{Fixture, ME, at, ms};

    /// How many blocks of a megabyte get through in ten seconds.
    fn blocks(gap: Duration) -> usize {
        let (mut throttle, mut io, mut count) = (Throttle::default(), Fixture::new(ME).io(), 0);
        for now in 0..10_000 {
            io.clock.begin_step(at(now));
            while throttle.is_open(&mut io) {
                throttle.take_block(1_000_000, gap, io.now());
                count += 1;
            }
        }
        count
    }

    #[test]
    fn a_quiet_chain_is_fetched_at_a_fixed_rate_and_a_busy_one_faster_than_it_grows() {
        assert_eq!([100, 10].map(|gap| blocks(ms(gap)) / 50), [800 / 50, 1500 / 50]);
    }
}
