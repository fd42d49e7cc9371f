//! Answers to peers that are catching up.

use std::sync::Arc;

use super::key::Key;
use super::records::Archive;
use crate::api::Store;
use crate::chain::Committed;
use crate::io::{ANSWER_BYTES, Damage, MAX_ANSWERED_BLOCKS, Message, Query, RequestId, Run};
use crate::primitives::{Epoch, Height};
use crate::types::{Batch, BatchRef, BlockRef};

/// A branch proves a fork if one of its blocks is direct, as nearly all are.
const BRANCH_BLOCKS: u64 = 4;

impl<S: Store> Archive<S> {
    /// R1: the answer lacks whatever cannot be read.
    pub fn answer(&self, epoch: Epoch, query: Query) -> Message {
        match query {
            Query::Blocks { request, stored, recent } => {
                let stored = stored.map(|height| {
                    let committed = self.committed(Height(height)).ok()?;
                    Some((committed.block, committed.commit.qc.clone()))
                });
                let all = stored.chain(recent.into_iter().map(Some)).map_while(|one| one);
                let size = |(block, _): &(_, _)| borsh::object_length(block).unwrap_or(0);
                let run = fill(all.take(MAX_ANSWERED_BLOCKS), size);
                let (blocks, mut qcs): (Vec<_>, Vec<_>) = run.into_iter().unzip();
                Message::Blocks { request, run: qcs.pop().map(|qc| (blocks, qc)) }
            }
            Query::Batches { request, batches } => {
                let found = batches.into_iter().filter_map(|(reference, held)| {
                    held.or_else(|| self.batch_to_serve(epoch, &reference))
                });
                Message::Batches {
                    request,
                    batches: fill(found, |batch| batch.reference.footprint()),
                }
            }
            Query::Chunk { snapshot, index } => {
                let chunk = self.store.get_chunk(snapshot.height, index).ok().flatten();
                if chunk.is_none() {
                    self.note(Damage::Chunk(snapshot.height, index));
                }
                Message::Chunk { snapshot, index, bytes: chunk.unwrap_or_default().into() }
            }
            Query::Piece(piece) => Message::Piece(piece, self.copy_of(piece).unwrap_or_default()),
            Query::Branch(block) => {
                Message::Blocks { request: RequestId::MAX, run: self.branch(epoch, block) }
            }
            Query::Ready(message) => *message,
        }
    }

    fn branch(&self, epoch: Epoch, block: BlockRef) -> Option<Run> {
        let heights = (1..=BRANCH_BLOCKS).map_while(|step| block.height.0.checked_add(step));
        let held = heights.map_while(|height| self.read_committed(Height(height)).ok());
        let mut held = held.take_while(|one| one.commit.epoch == epoch).peekable();
        held.peek().filter(|first| first.block.parent() != block)?;
        let (blocks, mut qcs): (_, Vec<_>) =
            held.map(|one| (one.block, one.commit.qc.clone())).unzip();
        Some((blocks, qcs.pop()?))
    }

    /// The asker hashes it, so that is not done here too.
    fn batch_to_serve(&self, epoch: Epoch, batch: &BatchRef) -> Option<Arc<Batch>> {
        let read = self.read_with(&Key::batch(epoch, batch).bytes(), |record| {
            Batch::from_record(batch.digest, record).map(Arc::new)
        });
        if read.is_err()
            && let Some(height) = self.height_of(epoch, batch)
        {
            self.note(Damage::Block(height));
        }
        read.ok().flatten()
    }

    /// That of the block which settled the position of `batch`.
    fn height_of(&self, epoch: Epoch, batch: &BatchRef) -> Option<Height> {
        let has_settled = |Committed { commit, .. }: &Committed| {
            let next = commit.state.next_batches.get(batch.author.get());
            (commit.epoch, next) > (epoch, Some(&batch.position))
        };
        let found = self.first_where(Height(1), self.last_height().ok()?, has_settled);
        found.ok()?.map(|committed| committed.height())
    }
}

/// The first item, and as many more as keep the answer within its size.
fn fill<T>(items: impl Iterator<Item = T>, size: impl Fn(&T) -> usize) -> Vec<T> {
    let (mut answer, mut bytes) = (Vec::new(), 0);
    for item in items {
        bytes += size(&item);
        if bytes > ANSWER_BYTES && !answer.is_empty() {
            break;
        }
        answer.push(item);
    }
    answer
}
