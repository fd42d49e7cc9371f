//! Reading committed blocks with their transactions.

use std::collections::VecDeque;
use std::sync::Arc;

use tokio::sync::watch;

use super::Node;
use super::workers::{Lookup, Run};
use crate::api::NodeError;
use crate::chain::{BlockSummary, Committed, TransactionProof};
use crate::primitives::{Epoch, Height, Transactions};
use crate::types::{Batch, BatchRef};

/// How much of a block is read at once, unless a single batch is larger. Peers that catch up are
/// served by the same thread, in between.
const PART_BYTES: usize = 512 << 10;

impl Node {
    /// The transactions of the block at `height`, if this node has committed it, in the order in
    /// which the application gets them. [`read_block`](Self::read_block) gives them in parts.
    ///
    /// # Errors
    /// If it has stopped, or has pruned the block.
    pub async fn transactions(&self, height: Height) -> Result<Option<Transactions>, NodeError> {
        let Some(block) = self.read_block(height).await? else { return Ok(None) };
        block.transactions().await.map(Some)
    }

    /// Opens the block at `height`, if this node has committed it.
    ///
    /// # Errors
    /// If it has stopped, or has pruned the block.
    pub async fn read_block(&self, height: Height) -> Result<Option<BlockReader>, NodeError> {
        if height == Height(0) {
            return Ok(None);
        }
        let mut run = self.look_up(|reply| Lookup::Blocks(height, height, reply)).await?;
        Ok(run.blocks.pop().map(|block| BlockReader::new(self, block)))
    }

    /// The committed blocks from the height `from` on, those to come included. The chain's first block
    /// has height 1, and 0 means the same.
    ///
    /// ```no_run
    /// # async fn index(node: rota_engine::Node, last_indexed: rota_engine::Height)
    /// # -> Result<(), rota_engine::NodeError> {
    /// let mut blocks = node.blocks(last_indexed.next());
    /// loop {
    ///     let block = blocks.next().await?;
    ///     let height = block.summary().height;
    ///     for (place, transaction) in block.transactions().await?.iter().enumerate() {
    ///         println!("{height} {place} {:?}", transaction.bytes);
    ///     }
    /// }
    /// # }
    /// ```
    pub fn blocks(&self, from: Height) -> BlockStream {
        let next = from.max(Height(1));
        BlockStream { node: self.clone(), ready: VecDeque::new(), next, commits: None }
    }

    /// A proof of the transaction at `place`, from 0, in the block at `height`, if this node has
    /// committed such a one. `since` is as for [`proof`](Self::proof).
    ///
    /// # Errors
    /// If it has stopped, or has pruned the block.
    pub async fn transaction_proof(
        &self,
        height: Height,
        place: u64,
        since: Epoch,
    ) -> Result<Option<TransactionProof>, NodeError> {
        self.look_up(|reply| Lookup::TransactionProof(height, place, since, reply)).await
    }
}

/// Committed blocks in order, with no gaps and across epochs. They are read from the store as they are
/// asked for, so a slow reader holds up nothing. Like a [`Node`], it keeps the node running.
#[derive(Debug)]
pub struct BlockStream {
    node: Node,
    ready: VecDeque<BlockReader>,
    /// The first block that is not in `ready`.
    next: Height,
    /// Tells of commits, while `next` is known to be beyond the chain.
    commits: Option<watch::Receiver<Height>>,
}

impl BlockStream {
    /// Waits for the next block, which the application may not have applied yet. Dropping the future
    /// loses no block.
    ///
    /// # Errors
    /// If the node has stopped, or cannot read the block or has pruned it. The stream stays where it
    /// is, so it never skips one.
    pub async fn next(&mut self) -> Result<BlockReader, NodeError> {
        loop {
            if let Some(block) = self.ready.pop_front() {
                return Ok(block);
            }
            if let Some(commits) = &mut self.commits {
                let committed = commits.wait_for(|height| *height >= self.next);
                committed.await.map_err(|_| NodeError::Stopped)?;
            }
            let lookup = |reply| Lookup::Blocks(self.next, Height(u64::MAX), reply);
            let Run { blocks, last, commits } = self.node.look_up(lookup).await?;
            self.next = blocks.last().map_or(self.next, |(summary, _)| summary.height.next());
            self.commits = (self.next > last).then_some(commits);
            self.ready.extend(blocks.into_iter().map(|block| BlockReader::new(&self.node, block)));
        }
    }
}

/// A committed block, whose transactions are read from the store only if they are asked for.
#[derive(Debug)]
pub struct BlockReader {
    node: Node,
    summary: BlockSummary,
    bytes: u64,
    unread: VecDeque<BatchRef>,
}

impl BlockReader {
    fn new(node: &Node, (summary, committed): (BlockSummary, Committed)) -> Self {
        let unread: VecDeque<_> = committed.block.batches_in_order().copied().collect();
        let bytes = unread.iter().map(|batch| u64::from(batch.bytes)).sum();
        Self { node: node.clone(), summary, bytes, unread }
    }

    /// All but the transactions.
    pub fn summary(&self) -> &BlockSummary {
        &self.summary
    }

    /// The sum of the lengths of all its transactions.
    pub fn bytes(&self) -> u64 {
        self.bytes
    }

    /// Its next batches in the order in which they are applied: up to 512 KiB, or a larger one alone.
    /// Gives `None` after the last. Dropping the future loses nothing.
    ///
    /// # Errors
    /// If the node has stopped, cannot read them, or has pruned the block meanwhile.
    pub async fn next_batches(&mut self) -> Result<Option<Vec<Arc<Batch>>>, NodeError> {
        let mut size = 0;
        let fits = |batch: &&BatchRef| {
            size += batch.footprint();
            size <= PART_BYTES || size == batch.footprint()
        };
        let part: Vec<_> = self.unread.iter().take_while(fits).copied().collect();
        if part.is_empty() {
            return Ok(None);
        }
        let BlockSummary { epoch, height, .. } = self.summary;
        let batches =
            self.node.look_up(|reply| Lookup::Batches(epoch, height, part, reply)).await?;
        self.unread.drain(..batches.len());
        Ok(Some(batches))
    }

    /// All the transactions that [`next_batches`](Self::next_batches) has not given, in one list.
    ///
    /// # Errors
    /// As for that.
    pub async fn transactions(mut self) -> Result<Transactions, NodeError> {
        let mut parts = Vec::new();
        while let Some(batches) = self.next_batches().await? {
            parts.extend(batches.iter().map(|batch| batch.transactions.clone()));
        }
        Ok(Transactions::concat(&parts))
    }
}
