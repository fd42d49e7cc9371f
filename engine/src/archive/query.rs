//! Answers to peers that are catching up.

use std::sync::Arc;

use super::key::Key;
use super::records::Archive;
use crate::api::{NodeError, Store};
use crate::io::{ANSWER_BYTES, MAX_ANSWERED_BLOCKS, Message, Query};
use crate::primitives::{Epoch, Height};
use crate::types::{Batch, BatchRef};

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
