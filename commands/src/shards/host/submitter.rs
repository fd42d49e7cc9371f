//! Hands a relay's transactions to its node, so that no shard crowds out the others or the clients.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::task::JoinSet;

use crate::shards::chain::RELAYING;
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

/// The sizes of the transactions that have yet to be applied.
#[derive(Default)]
struct Waiting {
    by_shard: BTreeMap<Shard, usize>,
    all: usize,
}

impl Waiting {
    /// A shard that holds more than is free is refused, so a few cannot shut the others out.
    fn admit(&mut self, from: Shard, size: usize) -> bool {
        let held = self.by_shard.entry(from).or_default();
        let has_room = *held + size <= SHARD_BYTES && *held < ALL_BYTES.saturating_sub(self.all);
        if has_room {
            (*held, self.all) = (*held + size, self.all + size);
        }
        has_room
    }

    fn release(&mut self, from: Shard, size: usize) {
        *self.by_shard.entry(from).or_default() -= size;
        self.all -= size;
    }
}

pub struct Submitter {
    node: Node,
    waiting: Waiting,
    /// Half a block, given out in the order of asking. Under a policy mail goes first, and this leaves
    /// the rest to the clients.
    given: (Arc<Semaphore>, usize),
    tasks: JoinSet<(Shard, usize)>,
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

    /// Submits news of shard `from` as a member of `own`. What is dropped or fails is left to
    /// the sender, which tries again until it is acknowledged.
    pub fn submit(&mut self, own: &Committee, from: Shard, bytes: Vec<u8>) {
        let (size, most) = (bytes.len() + OVERHEAD, half_a_block(own));
        if !self.waiting.admit(from, size) {
            return;
        } else if self.given.1 != most {
            self.given = (Arc::new(Semaphore::new(most)), most);
        }
        let (node, given) = (self.node.clone(), self.given.0.clone());
        self.tasks.spawn(async move {
            let _turn = given.acquire_many(size.min(most) as u32).await;
            RELAYING.scope((), submit(node, bytes)).await;
            (from, size)
        });
    }

    /// Waits until a submission has ended. None if there is none. Cancel-safe.
    pub async fn reap(&mut self) -> Option<()> {
        let (from, size) = self.tasks.join_next().await?.ok()?;
        self.waiting.release(from, size);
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
        for shard in (0..64).cycle().take(64 * 100) {
            waiting.admit(Shard(shard), size);
        }
        assert!((ALL_BYTES / 2..ALL_BYTES).contains(&waiting.all));
        assert!(!waiting.admit(Shard(0), size) && waiting.admit(Shard(64), size));
        (0..4).for_each(|_| waiting.release(Shard(0), size));
        assert!(waiting.admit(Shard(0), size));
    }
}
