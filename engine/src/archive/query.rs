//! Answers to peers that are catching up.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::{Archive, Key};
use crate::message::{ANSWER_BYTES, MAX_ANSWERED_BLOCKS, Message, RequestId};
use crate::snapshot::SnapshotId;
use crate::types::{BatchRef, Block, Qc};
use crate::{Batch, Epoch, Height, NodeError, Store};

/// A peer's request, with the part of the answer that the replica had in memory. It must be
/// answered from a store that has taken every entry that the replica wrote before it.
#[derive(Clone, Debug)]
pub(crate) enum Query {
    /// The committed blocks at the `stored` heights, and then the certified ones in `recent`.
    Blocks {
        request: RequestId,
        stored: RangeInclusive<u64>,
        recent: Vec<(Arc<Block>, Arc<Qc>)>,
    },
    /// Batches, of which those that are `None` have been committed if they exist at all.
    Batches {
        request: RequestId,
        batches: Vec<(BatchRef, Option<Arc<Batch>>)>,
    },
    Chunk {
        snapshot: SnapshotId,
        index: u32,
    },
    /// An answer that needs no store, but is too large to be given without a limit on its rate.
    Ready(Box<Message>),
}

impl<S: Store> Archive<S> {
    pub fn answer(&self, epoch: Epoch, query: Query) -> Result<Message, NodeError> {
        match query {
            Query::Blocks { request, stored, recent } => {
                let stored = stored.map(|height| {
                    let committed = self.committed(Height(height))?;
                    Ok((committed.block, committed.commit.qc.clone()))
                });
                let all = stored.chain(recent.into_iter().map(Ok)).take(MAX_ANSWERED_BLOCKS);
                let run = match fill(all, |(block, _)| borsh::object_length(block).unwrap_or(0)) {
                    Err(NodeError::Pruned { .. }) => Vec::new(),
                    run => run?,
                };
                let (blocks, mut qcs): (Vec<_>, Vec<_>) = run.into_iter().unzip();
                Ok(Message::Blocks { request, run: qcs.pop().map(|qc| (blocks, qc)) })
            }
            Query::Batches { request, batches } => {
                let found = batches.into_iter().filter_map(|(reference, held)| {
                    held.map(Ok).or_else(|| self.batch_to_serve(epoch, &reference).transpose())
                });
                let batches = fill(found, |batch| batch.reference.footprint())?;
                Ok(Message::Batches { request, batches })
            }
            Query::Chunk { snapshot, index } => {
                let chunk =
                    self.store.get_chunk(snapshot.height, index).map_err(NodeError::store)?;
                Ok(Message::Chunk { snapshot, index, bytes: chunk.unwrap_or_default().into() })
            }
            Query::Ready(message) => Ok(*message),
        }
    }

    /// The asker hashes it, so that is not done here too.
    fn batch_to_serve(
        &self,
        epoch: Epoch,
        batch: &BatchRef,
    ) -> Result<Option<Arc<Batch>>, NodeError> {
        self.read_with(&Key::batch(epoch, batch).bytes(), |record| {
            Batch::from_record(batch.digest, record).map(Arc::new)
        })
    }
}

/// The first item, and as many more as keep the answer within its size.
fn fill<T>(
    items: impl Iterator<Item = Result<T, NodeError>>,
    size: impl Fn(&T) -> usize,
) -> Result<Vec<T>, NodeError> {
    let (mut answer, mut bytes) = (Vec::new(), 0);
    for item in items {
        let item = item?;
        bytes += size(&item);
        if bytes > ANSWER_BYTES && !answer.is_empty() {
            break;
        }
        answer.push(item);
    }
    Ok(answer)
}
