//! The memory that several shards share for the submissions that await their receipts.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

/// Twice what one shard may queue.
const BYTES: usize = 32 << 20;
/// Twice as many as one shard may queue, so that empty ones have a bound too.
const SUBMISSIONS: usize = 1 << 17;

/// Room for submissions, shared by the nodes that are given clones of it.
///
/// A node refuses a submission while it holds more than is still free. So one busy shard may use
/// half, many divide it evenly, and stalled ones always leave the others a part. Without that, an
/// overloaded process would queue for each shard as much as it can order in all.
#[derive(Clone, Debug, Default)]
pub struct QueueSpace(Arc<AtomicUsize>);

/// One node's use of a [`QueueSpace`].
#[derive(Debug)]
pub(super) struct QueueShare {
    space: QueueSpace,
    held: AtomicUsize,
}

/// One submission's part, given back on drop.
#[derive(Debug)]
pub(super) struct Reservation {
    share: Arc<QueueShare>,
    bytes: usize,
}

impl QueueShare {
    pub fn new(space: QueueSpace) -> Arc<Self> {
        Arc::new(Self { space, held: AtomicUsize::new(0) })
    }

    /// A node that holds nothing is never refused. Its own limit bounds what this overdraws.
    pub fn reserve(self: &Arc<Self>, bytes: usize) -> Option<Reservation> {
        let free = BYTES.saturating_sub(self.space.0.load(Relaxed));
        // Each reservation holds a clone.
        (self.held.load(Relaxed) <= free && Arc::strong_count(self) <= SUBMISSIONS).then(|| {
            self.held.fetch_add(bytes, Relaxed);
            self.space.0.fetch_add(bytes, Relaxed);
            Reservation { share: self.clone(), bytes }
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.share.held.fetch_sub(self.bytes, Relaxed);
        self.share.space.0.fetch_sub(self.bytes, Relaxed);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const UNIT: usize = 64 << 10;

    /// Lets `shards` new nodes submit in turn until all are refused.
    fn fill(space: &QueueSpace, shards: usize) -> Vec<Vec<Reservation>> {
        let mut all: Vec<_> =
            (0..shards).map(|_| (QueueShare::new(space.clone()), vec![])).collect();
        for _ in 0..BYTES / UNIT {
            all.iter_mut()
                .for_each(|(share, reservations)| reservations.extend(share.reserve(UNIT)));
        }
        all.into_iter().map(|(_, reservations)| reservations).collect()
    }

    fn mebibytes(reservations: &[Reservation]) -> f64 {
        (reservations.len() * UNIT) as f64 / f64::from(1 << 20)
    }

    #[test]
    fn busy_shards_divide_the_space_and_give_it_back() {
        let space = QueueSpace::default();
        assert!(fill(&space, 15).iter().all(|one| (2.0..2.1).contains(&mebibytes(one))));
        assert_eq!(mebibytes(&fill(&space, 1)[0]).floor(), 16.0);
    }

    #[test]
    fn empty_submissions_have_a_bound() {
        let share = QueueShare::new(QueueSpace::default());
        let held: Vec<_> = (0..2 * SUBMISSIONS).map_while(|_| share.reserve(0)).collect();
        assert_eq!(held.len(), SUBMISSIONS);
    }

    #[test]
    fn stalled_shards_never_shut_another_out() {
        let space = QueueSpace::default();
        let stalled: Vec<_> = (0..20).flat_map(|_| fill(&space, 1)).collect();
        assert_eq!(mebibytes(&stalled[1]).floor(), 8.0);
        assert!(stalled.iter().all(|reservations| !reservations.is_empty()));
    }
}
