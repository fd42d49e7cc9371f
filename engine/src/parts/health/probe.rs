//! Times a queue of numbered work, one item at a time.

use std::time::Duration;

#[derive(Default)]
pub(super) struct Probe {
    /// The item that is being timed, and when it was queued.
    item: Option<(u64, Duration)>,
    /// The wait of the item before it, if the queue has not been empty since.
    last: Duration,
    total: Duration,
    samples: u32,
}

impl Probe {
    /// All items below `unfinished` are done, and `newest` has just been queued.
    pub fn watch(&mut self, unfinished: u64, newest: Option<u64>, now: Duration) {
        assert!(newest.is_none_or(|item| item >= unfinished), "what is queued is not done yet");
        if let Some((_, queued)) = self.item.take_if(|(item, _)| *item < unfinished) {
            self.last = newest.map_or(Duration::ZERO, |_| now - queued);
            self.total += now - queued;
            self.samples += 1;
        }
        self.item = self.item.or(newest.map(|item| (item, now)));
    }

    /// The mean wait since the last call, or the present wait if that is longer.
    pub fn take_wait(&mut self, now: Duration) -> Duration {
        let mean = std::mem::take(&mut self.total) / std::mem::take(&mut self.samples).max(1);
        mean.max(self.wait(now))
    }

    /// How far the queue's head is behind, which does not fall just because a newer item is being timed.
    pub fn lag(&self, now: Duration) -> Duration {
        self.wait(now).max(self.last)
    }

    fn wait(&self, now: Duration) -> Duration {
        self.item.map_or(Duration::ZERO, |(_, queued)| now.saturating_sub(queued))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_queue_that_stays_behind_keeps_its_lag_until_it_has_caught_up() {
        let mut probe = Probe::default();
        let steps = [(0, Some(0), 0), (1, Some(60), 60), (2, Some(61), 61), (62, None, 62)];
        let lags = steps.map(|(unfinished, newest, second)| {
            probe.watch(unfinished, newest, Duration::from_secs(second));
            probe.lag(Duration::from_secs(second)).as_secs()
        });
        assert_eq!(lags, [0, 60, 60, 0]);
    }
}
