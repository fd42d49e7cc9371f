//! The memory budget of a process, and each shard's part of it.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

const DEFAULT_BYTES: usize = 512 << 20;
/// What the program takes, and each node, whatever the load.
const PROCESS_BYTES: usize = 32 << 20;
const NODE_BYTES: usize = 4 << 20;
/// What the least budget leaves for the load, and the default one at least.
const LEAST_SPARE: usize = 64 << 20;
const DEFAULT_SPARE: usize = 256 << 20;
/// Submissions get this part of what is spare, and batches the next. The rest goes on their copies on
/// the way to peers and the disk, on the allocator's reserves and on the application.
const SUBMISSIONS_DIVISOR: usize = 15;
const BATCHES_FIFTHS: usize = 2;
/// Twice as many as one shard may queue, so that empty ones have a bound too.
const SUBMISSIONS: usize = 1 << 17;

/// The memory budget that the nodes share which are given clones of it. It bounds the submissions that
/// await their receipts, and the batches that are on their way to the application.
///
/// A node takes more of either only while it holds less than is still free. So one busy shard may use
/// half, many divide it evenly, and stalled ones always leave the others a part. Beyond its part, a node
/// refuses submissions, and fetches batches only once a block needs them.
#[derive(Clone, Debug, Default)]
pub struct QueueSpace(Arc<Counts>);

#[derive(Debug, Default)]
struct Counts {
    /// Zero stands for the default.
    budget: AtomicUsize,
    nodes: AtomicUsize,
    submissions: AtomicUsize,
    batches: AtomicUsize,
}

impl QueueSpace {
    /// The least budget that a process with so many nodes can keep to.
    pub fn least_memory(nodes: usize) -> usize {
        fixed_bytes(nodes) + LEAST_SPARE
    }

    /// The budget where none is set: 512 MiB, and 4 MiB for each node beyond 56.
    pub fn default_memory(nodes: usize) -> usize {
        DEFAULT_BYTES.max(fixed_bytes(nodes) + DEFAULT_SPARE)
    }

    /// Sets the budget of the whole process, which counts as no less than the
    /// [least](Self::least_memory). Nodes that hold more let go of it as their blocks commit.
    pub fn set_memory(&self, bytes: usize) {
        self.0.budget.store(bytes.max(1), Relaxed);
    }

    fn spare(&self) -> usize {
        let nodes = self.0.nodes.load(Relaxed);
        let budget = match self.0.budget.load(Relaxed) {
            0 => Self::default_memory(nodes),
            set => set.max(Self::least_memory(nodes)),
        };
        budget - fixed_bytes(nodes)
    }
}

fn fixed_bytes(nodes: usize) -> usize {
    PROCESS_BYTES + nodes * NODE_BYTES
}

/// The batches that one running node holds.
pub(super) struct Holding {
    space: QueueSpace,
    bytes: usize,
}

impl Holding {
    pub fn new(space: QueueSpace) -> Self {
        space.0.nodes.fetch_add(1, Relaxed);
        Self { space, bytes: 0 }
    }

    /// Notes what the node holds now, and gives how much it may hold.
    pub fn update(&mut self, bytes: usize) -> usize {
        let before = std::mem::replace(&mut self.bytes, bytes);
        let others = self.space.0.batches.fetch_add(bytes.wrapping_sub(before), Relaxed) - before;
        (self.space.spare() / 5 * BATCHES_FIFTHS).saturating_sub(others) / 2
    }
}

impl Drop for Holding {
    fn drop(&mut self) {
        self.update(0);
        self.space.0.nodes.fetch_sub(1, Relaxed);
    }
}

/// The submissions that one node holds.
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
        let all = &self.space.0.submissions;
        let free = (self.space.spare() / SUBMISSIONS_DIVISOR).saturating_sub(all.load(Relaxed));
        // Each reservation holds a clone.
        (self.held.load(Relaxed) <= free && Arc::strong_count(self) <= SUBMISSIONS).then(|| {
            self.held.fetch_add(bytes, Relaxed);
            all.fetch_add(bytes, Relaxed);
            Reservation { share: self.clone(), bytes }
        })
    }
}

impl Drop for Reservation {
    fn drop(&mut self) {
        self.share.held.fetch_sub(self.bytes, Relaxed);
        self.share.space.0.submissions.fetch_sub(self.bytes, Relaxed);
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
        for _ in 0..DEFAULT_BYTES / UNIT / 8 {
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

    #[test]
    fn a_smaller_budget_leaves_less_for_submissions_down_to_the_least() {
        let space = QueueSpace::default();
        for (budget, held) in [(256 << 20, 7.0), (96 << 20, 2.0), (0, 2.0)] {
            space.set_memory(budget);
            assert_eq!(mebibytes(&fill(&space, 1)[0]).floor(), held);
        }
    }

    #[test]
    fn nodes_that_take_all_they_may_keep_within_the_budget_and_give_it_back() {
        for (count, budget) in [(1, 100 << 20), (24, 512 << 20), (200, 4 << 30)] {
            let space = QueueSpace::default();
            space.set_memory(budget);
            let mut nodes: Vec<_> = (0..count).map(|_| Holding::new(space.clone())).collect();
            for _ in 0..count * 10 {
                for node in &mut nodes {
                    let allowed = node.update(node.bytes);
                    node.update(allowed);
                }
            }
            let held = nodes.iter().map(|node| node.bytes);
            let all = held.clone().sum::<usize>();
            assert!((space.spare() / 6..space.spare() / 2).contains(&all), "{count}: {all}");
            assert!(held.min() > Some(all / count / 2));
            drop(nodes);
            assert_eq!([&space.0.nodes, &space.0.batches].map(|one| one.load(Relaxed)), [0, 0]);
        }
    }
}
