//! Where a node's time goes, and how much waits for it.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use super::Node;

/// In microseconds, from one sync of a fast disk to the longest default view timeout.
const BOUNDS: [u64; 18] = [
    100, 200, 500, 1_000, 2_000, 5_000, 10_000, 20_000, 50_000, 100_000, 200_000, 350_000, 500_000,
    750_000, 1_000_000, 2_000_000, 5_000_000, 10_000_000,
];

/// A node's timings since it started, and its queue at present.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct NodeMetrics {
    /// From when it first had a block with transactions until it committed it. Blocks that it fetches
    /// while it catches up are left out.
    pub commit: TimeHistogram,
    /// How long each view took while a request or a block with transactions was waiting. The rest of an
    /// idle chain is left out.
    pub view: TimeHistogram,
    /// Each write to the store that ends in a sync.
    pub sync: TimeHistogram,
    /// Each block that the application has run.
    pub apply: TimeHistogram,
    /// The submissions to this node that have no outcome yet.
    pub queued_submissions: usize,
    /// The size of their transactions.
    pub queued_bytes: usize,
}

/// Durations, counted in fixed buckets from 100 µs to 10 s.
#[derive(Clone, Debug, Default)]
pub struct TimeHistogram {
    counts: [u64; BOUNDS.len() + 1],
    sum: Duration,
}

impl TimeHistogram {
    /// How many durations it has counted.
    pub fn count(&self) -> u64 {
        self.counts.iter().sum()
    }

    /// Their total.
    pub fn sum(&self) -> Duration {
        self.sum
    }

    /// Each bucket's upper bound, with the number of durations that are at most that and above the bound
    /// before. The last bucket has no bound.
    pub fn buckets(&self) -> impl Iterator<Item = (Option<Duration>, u64)> + use<> {
        let bounds = BOUNDS.into_iter().map(|bound| Some(Duration::from_micros(bound)));
        bounds.chain([None]).zip(self.counts)
    }
}

/// A histogram that one thread fills and others read.
#[derive(Debug, Default)]
pub(super) struct Recorder(Mutex<TimeHistogram>);

impl Recorder {
    pub fn record(&self, time: Duration) {
        let mut histogram = self.lock();
        histogram.counts[BOUNDS.partition_point(|bound| Duration::from_micros(*bound) < time)] += 1;
        histogram.sum = histogram.sum.saturating_add(time);
    }

    pub fn read(&self) -> TimeHistogram {
        self.lock().clone()
    }

    fn lock(&self) -> MutexGuard<'_, TimeHistogram> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// What the handles, the event loop and the workers of one node measure.
#[derive(Debug, Default)]
pub(super) struct Meters {
    pub commit: Recorder,
    pub view: Recorder,
    pub sync: Recorder,
    pub apply: Recorder,
    queued_submissions: AtomicUsize,
    queued_bytes: AtomicUsize,
}

/// Counts one submission as queued until it is dropped.
pub(super) struct InQueue {
    meters: Arc<Meters>,
    bytes: usize,
}

impl InQueue {
    pub fn new(meters: &Arc<Meters>, bytes: usize) -> Self {
        meters.queued_submissions.fetch_add(1, Relaxed);
        meters.queued_bytes.fetch_add(bytes, Relaxed);
        Self { meters: meters.clone(), bytes }
    }
}

impl Drop for InQueue {
    fn drop(&mut self) {
        self.meters.queued_submissions.fetch_sub(1, Relaxed);
        self.meters.queued_bytes.fetch_sub(self.bytes, Relaxed);
    }
}

impl Node {
    /// Its timings and the depth of its queue. This does not wait for the node, so it works on one that
    /// is overloaded or has stopped.
    pub fn metrics(&self) -> NodeMetrics {
        let meters = &self.meters;
        NodeMetrics {
            commit: meters.commit.read(),
            view: meters.view.read(),
            sync: meters.sync.read(),
            apply: meters.apply.read(),
            queued_submissions: meters.queued_submissions.load(Relaxed),
            queued_bytes: meters.queued_bytes.load(Relaxed),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bucket_includes_its_bound_and_the_last_has_none() {
        let (recorder, ms) = (Recorder::default(), Duration::from_millis);
        let times = [ms(1), ms(1) + Duration::from_nanos(1), ms(2), ms(10_001)];
        times.into_iter().for_each(|time| recorder.record(time));
        let histogram = recorder.read();
        let filled: Vec<_> = histogram.buckets().filter(|(_, count)| *count > 0).collect();
        assert_eq!(filled, [(Some(ms(1)), 1), (Some(ms(2)), 2), (None, 1)]);
        assert_eq!((histogram.count(), histogram.sum()), (4, times.iter().sum()));
    }
}
