//! Times a queue of numbered work, one item at a time.

use std::time::Duration;

#[derive(Default)]
pub(super) struct Probe {
    /// The item that is being timed, and when it was queued.
    item: Option<(u64, Duration)>,
    total: Duration,
    samples: u32,
}

impl Probe {
    /// All items below `unfinished` are done, and `newest` has just been queued.
    pub fn watch(&mut self, unfinished: u64, newest: Option<u64>, now: Duration) {
        assert!(newest.is_none_or(|item| item >= unfinished), "what is queued is not done yet");
        if let Some((_, queued)) = self.item.take_if(|(item, _)| *item < unfinished) {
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

    /// How long the item that is being timed has waited.
    pub fn wait(&self, now: Duration) -> Duration {
        self.item.map_or(Duration::ZERO, |(_, queued)| now.saturating_sub(queued))
    }
}
