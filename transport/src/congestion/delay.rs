//! Tells time spent in queues from the time that a path takes anyway.

use std::time::{Duration, Instant};

/// The lowest delay is forgotten after one to two of these, so that a longer route is noticed.
const MEMORY: Duration = Duration::from_secs(10);

/// The lowest of the recent values.
#[derive(Default)]
pub(super) struct RecentMin<T> {
    /// When the current period began, its lowest value, and that of the period before.
    periods: Option<(Instant, T, T)>,
}

impl<T: Copy + Ord> RecentMin<T> {
    /// Adds `value`, and gives the lowest.
    pub fn update(&mut self, now: Instant, value: T) -> T {
        let (start, current, previous) = self.periods.get_or_insert((now, value, value));
        if now - *start >= MEMORY {
            (*start, *previous, *current) = (now, *current, value);
        }
        *current = value.min(*current);
        (*current).min(*previous)
    }
}

/// The queue on the way back from the peer, which lengthens round trips although sending less would
/// not shorten it. It is measured by the peer's timestamps, whose clock may have any offset.
#[derive(Default)]
pub(super) struct ReturnQueue {
    least_lag: RecentMin<i64>,
    /// The shortest since it was last taken.
    shortest: Option<Duration>,
    latest: Option<(Instant, Duration)>,
}

impl ReturnQueue {
    /// `lag` is our clock at a timestamp's arrival less the timestamp, in microseconds.
    pub fn measure(&mut self, now: Instant, lag: i64) {
        let queue = Duration::from_micros(lag.abs_diff(self.least_lag.update(now, lag)));
        self.shortest = Some(self.shortest.map_or(queue, |shortest| shortest.min(queue)));
        self.latest = Some((now, queue));
    }

    /// The latest, unless that is older than `age`.
    pub fn latest(&self, now: Instant, age: Duration) -> Duration {
        self.latest.filter(|(at, _)| now - *at <= age).map_or(Duration::ZERO, |(_, queue)| queue)
    }

    /// The shortest since the last call, or else the latest unless that came before `since`.
    /// A peer sends timestamps only while it sees a queue.
    pub fn take(&mut self, since: Instant) -> Duration {
        let shortest = self.shortest.take();
        let latest = self.latest.filter(|(at, _)| *at >= since);
        latest.map_or(Duration::ZERO, |(_, latest)| shortest.unwrap_or(latest))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_low_value_is_kept_for_a_while_and_then_forgotten() {
        let (mut min, start) = (RecentMin::default(), Instant::now());
        let values = [(0, 50), (9, 80), (10, 90), (19, 90), (20, 90), (21, 40)];
        let lowest = values.map(|(at, value)| min.update(start + Duration::from_secs(at), value));
        assert_eq!(lowest, [50, 50, 50, 50, 90, 40]);
    }

    #[test]
    fn the_return_queue_needs_no_common_clock_and_survives_any_timestamp() {
        let (mut queue, now) = (ReturnQueue::default(), Instant::now());
        queue.measure(now, -7_000_000);
        assert_eq!(queue.take(now), Duration::ZERO);
        [-6_960_000, -6_970_000, -6_950_000].into_iter().for_each(|lag| queue.measure(now, lag));
        assert_eq!(queue.take(now), Duration::from_millis(30));
        assert_eq!(queue.take(now + MEMORY), Duration::ZERO);
        [i64::MIN, i64::MAX].into_iter().for_each(|lag| queue.measure(now, lag));
    }
}
