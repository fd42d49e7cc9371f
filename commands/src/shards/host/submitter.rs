//! Hands a relay's transactions to its node, so that no shard crowds out the others or the clients.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::shards::chain::RELAYING;
use crate::shards::model::Directory;
use crate::shards::model::limits::{MIN_TRANSACTION_BYTES, RESERVED_KIND, WINDOW_BYTES};
use crate::{Committee, Node, Shard, SubmitError, Transaction, Transactions};

/// What may wait for the chain from one shard, and from all. Each transaction counts as a little more.
const SHARD_BYTES: usize = WINDOW_BYTES * 3 / 2;
const ALL_BYTES: usize = 32 << 20;
const OVERHEAD: usize = 1 << 10;
/// The most that the node has of that at once, whatever the size of its blocks.
const GIVEN_BYTES: u64 = 8 << 20;
/// How often, and how soon, a submission that finds the queue full is tried again.
const TRIES: u32 = 200;
const PAUSE: Duration = Duration::from_millis(5);

/// A shard, and those of its ancestors that are not the receiver's too.
type Source = (Shard, Vec<Shard>);

/// The sizes of the transactions that have yet to be applied.
#[derive(Default)]
struct Waiting {
    by_shard: BTreeMap<Shard, usize>,
    by_ancestor: BTreeMap<Shard, usize>,
    all: usize,
}

impl Waiting {
    /// A shard that holds more than is free is refused, so a few cannot shut the others out. What each of its
    /// ancestors' descendants hold counts too, since one shard can found many.
    fn admit(&mut self, source @ (from, ancestors): &Source, size: usize) -> bool {
        let held = self.by_shard.get(from).copied().unwrap_or_default();
        let by_kin: usize = ancestors.iter().filter_map(|one| self.by_ancestor.get(one)).sum();
        let has_room = held + size <= SHARD_BYTES && held + by_kin + self.all < ALL_BYTES;
        if has_room {
            self.change(source, |bytes| *bytes += size);
        }
        has_room
    }

    fn release(&mut self, source: &Source, size: usize) {
        self.change(source, |bytes| *bytes -= size);
    }

    fn change(&mut self, (from, ancestors): &Source, change: impl Fn(&mut usize)) {
        change(&mut self.all);
        change(self.by_shard.entry(*from).or_default());
        ancestors.iter().for_each(|one| change(self.by_ancestor.entry(*one).or_default()));
    }
}

pub struct Submitter {
    node: Node,
    waiting: Waiting,
    /// Half a block, given out in the order of asking. Under a policy mail goes first, and this leaves
    /// the rest to the clients.
    given: (Arc<Semaphore>, usize),
    tasks: JoinSet<(Source, usize)>,
}

fn half_a_block(committee: &Committee) -> usize {
    (committee.spec().limits.max_block_bytes / 2).clamp(MIN_TRANSACTION_BYTES / 2, GIVEN_BYTES)
        as usize
}

impl Submitter {
    pub fn new(node: Node) -> Self {
        let given = (Arc::new(Semaphore::new(0)), 0);
        Self { node, waiting: Waiting::default(), given, tasks: JoinSet::new() }
    }

    /// Submits news of shard `from` for the shard whose `directory` this is. What is dropped or fails is left to
    /// the sender, which tries again until it is acknowledged.
    pub fn submit(&mut self, directory: &Directory, from: Shard, bytes: Vec<u8>) {
        let (size, most) = (bytes.len() + OVERHEAD, half_a_block(directory.own_committee()));
        let [own, other] = [directory.own, from].map(|shard| directory.genesis.lineage(shard));
        let apart = other.into_iter().filter(|one| *one != from && !own.contains(one));
        let source = (from, apart.collect());
        if !self.waiting.admit(&source, size) {
            return;
        } else if self.given.1 != most {
            self.given = (Arc::new(Semaphore::new(most)), most);
        }
        let (node, given) = (self.node.clone(), self.given.0.clone());
        self.tasks.spawn(async move {
            let _turn = given.acquire_many(size.min(most) as u32).await;
            RELAYING.scope((), submit(node, bytes)).await;
            (source, size)
        });
    }

    /// Waits until a submission has ended. None if there is none. Cancel-safe.
    pub async fn reap(&mut self) -> Option<()> {
        let (source, size) = self.tasks.join_next().await?.ok()?;
        self.waiting.release(&source, size);
        Some(())
    }
}

async fn submit(node: Node, bytes: Vec<u8>) {
    let Ok(transactions) = Transactions::new([Transaction { kind: RESERVED_KIND, bytes: &bytes }])
    else {
        return;
    };
    drop(bytes);
    for _ in 0..TRIES {
        if node.submit(transactions.clone()).await != Err(SubmitError::QueueFull) {
            return;
        }
        tokio::time::sleep(PAUSE).await;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn shards_that_flood_get_bounded_memory_and_leave_room_for_another() {
        let (mut waiting, size) = (Waiting::default(), 64 << 10);
        let first = |shard| (Shard(shard), Vec::new());
        for shard in (0..64).cycle().take(64 * 100) {
            waiting.admit(&first(shard), size);
        }
        assert!((ALL_BYTES / 2..ALL_BYTES).contains(&waiting.all));
        assert!(!waiting.admit(&first(0), size) && waiting.admit(&first(64), size));
        (0..4).for_each(|_| waiting.release(&first(0), size));
        assert!(waiting.admit(&first(0), size));
    }

    #[test]
    fn the_children_of_one_shard_leave_room_for_its_parent_and_its_parents_other_children() {
        let (mut waiting, size) = (Waiting::default(), 256 << 10);
        for child in 100..1000 {
            waiting.admit(&(Shard(child), vec![Shard(1), Shard(2)]), size);
        }
        assert!(waiting.all > ALL_BYTES / 4);
        for other in [(Shard(0), vec![]), (Shard(1), vec![]), (Shard(3), vec![Shard(1)])] {
            assert!(waiting.admit(&other, size), "{other:?}");
        }
    }
}
