//! Answers to peers that are catching up.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::Archive;
use super::entry::Key;
use crate::message::{ANSWER_BYTES, MAX_ANSWERED_BLOCKS, Message, RequestId};
use crate::types::{BatchRef, Block, Qc};
use crate::{Batch, Height, NodeError, Store};

/// A peer's request, with the part of the answer that the replica had in memory. It must be
/// answered from a store that has taken every entry that the replica wrote before it.
#[derive(Clone, Debug)]
pub(crate) enum Query {
    /// The committed blocks at the `stored` heights, and then the certified ones in `recent`.
    Blocks { request: RequestId, stored: RangeInclusive<u64>, recent: Vec<(Arc<Block>, Arc<Qc>)> },
    /// Batches, of which those that are `None` have been committed if they exist at all.
    Batches { request: RequestId, batches: Vec<(BatchRef, Option<Arc<Batch>>)> },
}

impl<S: Store> Archive<S> {
    pub fn answer(&self, query: Query) -> Result<Message, NodeError> {
        match query {
            Query::Blocks { request, stored, recent } => {
                let stored = stored.map(|height| {
                    let committed = self.require_committed(Height(height))?;
                    Ok((committed.block, committed.commit.qc.clone()))
                });
                let all = stored.chain(recent.into_iter().map(Ok)).take(MAX_ANSWERED_BLOCKS);
                let run = fill(all, |(block, _)| borsh::object_length(block).unwrap_or(0))?;
                let (blocks, mut qcs): (Vec<_>, Vec<_>) = run.into_iter().unzip();
                Ok(Message::Blocks { request, run: qcs.pop().map(|qc| (blocks, qc)) })
            }
            Query::Batches { request, batches } => {
                let epoch = self.committee.spec().epoch;
                let found = batches.into_iter().filter_map(|(reference, held)| {
                    held.map(Ok).or_else(|| self.get(Key::batch(epoch, &reference)).transpose())
                });
                let batches = fill(found, |batch| batch.reference.footprint())?;
                Ok(Message::Batches { request, batches })
            }
        }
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
