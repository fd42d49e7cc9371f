//! Thins out repeats, so that nobody can flood the log.

use std::time::Duration;

use tokio::time::Instant;

const FIRST_QUIET: Duration = Duration::from_secs(10);
const LONGEST_QUIET: Duration = Duration::from_secs(600);

/// Lets one kind of line through ever more rarely while its cause lasts.
#[derive(Default)]
pub(crate) struct Throttle {
    last_line: Option<Instant>,
    quiet: Duration,
    repeats: u64,
}

impl Throttle {
    /// Counts one occurrence. If it is to be logged, says how many were left out before it.
    pub fn pass(&mut self, now: Instant) -> Option<u64> {
        self.quiet = match self.last_line.map(|last| now - last) {
            Some(since) if since < self.quiet => {
                self.repeats += 1;
                return None;
            }
            Some(since) if since < 2 * self.quiet => (2 * self.quiet).min(LONGEST_QUIET),
            _ => FIRST_QUIET,
        };
        self.last_line = Some(now);
        Some(std::mem::take(&mut self.repeats))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_lasting_cause_is_logged_ever_more_rarely_and_a_new_one_at_once() {
        let (mut throttle, start) = (Throttle::default(), Instant::now());
        let mut pass = |second| Some((second, throttle.pass(start + Duration::from_secs(second))?));
        let lines: Vec<_> = (0..100).chain(1000..1011).filter_map(&mut pass).collect();
        assert_eq!(lines, [(0, 0), (10, 9), (30, 19), (70, 39), (1000, 29), (1010, 9)]);
    }
}
