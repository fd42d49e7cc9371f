//! Runs committed blocks through the application, away from the voting path.

use std::collections::BTreeMap;
use std::sync::Arc;

use bytes::Bytes;

use crate::archive::{Archive, Committed};
use crate::types::BatchRef;
use crate::{
    Application, Batch, CommittedBlock, Digest, ExecutionResult, Height, NodeError, Store,
    ValidatorIndex,
};

/// The next block to apply.
#[derive(Clone, Debug)]
pub(crate) enum Job {
    Held(Committed, Vec<Arc<Batch>>),
    /// The application is behind, so the block waited on disk.
    Stored(Height),
}

/// What applying a block gave.
#[derive(Clone, Debug)]
pub(crate) struct Executed {
    pub result: ExecutionResult,
    /// The earlier result that the block certifies.
    pub certified: ExecutionResult,
    /// This node's batches in the block.
    pub own_batches: Vec<BatchRef>,
    /// By place among the transactions of those batches.
    pub replies: BTreeMap<usize, Bytes>,
}

pub(crate) struct Executor<A> {
    pub application: A,
    pub me: ValidatorIndex,
}

impl<A: Application> Executor<A> {
    /// The result that the application starts from, given the height of the stored chain.
    pub fn resume(
        &self,
        archive: &Archive<impl Store>,
        committed: Height,
    ) -> Result<ExecutionResult, NodeError> {
        let (applied, root) = self.application.last_applied();
        if applied == Height(0) {
            return Ok(ExecutionResult::default());
        }
        let block = archive.committed(applied)?;
        Ok(result(&block.ok_or(NodeError::ApplicationAhead { applied, committed })?, root))
    }

    pub fn run(&mut self, archive: &Archive<impl Store>, job: Job) -> Result<Executed, NodeError> {
        let (committed, batches) = match job {
            Job::Held(committed, batches) => (committed, batches),
            Job::Stored(height) => {
                let committed = archive.require_committed(height)?;
                let batches = archive.batches(&committed)?;
                (committed, batches)
            }
        };
        let payload = &committed.block.payload;
        let first = payload.partition_point(|batch| batch.author < self.me);
        let end = payload.partition_point(|batch| batch.author <= self.me);
        let count = |batches: &[BatchRef]| batches.iter().map(|batch| batch.count as usize).sum();
        let local = count(&payload[..first])..count(&payload[..end]);

        let summary = committed.summary(&archive.committee);
        let block = CommittedBlock { summary, batches, local };
        let applied = self.application.apply(&block).map_err(NodeError::application)?;
        let replies = applied.replies.into_iter().filter(|(place, _)| block.local.contains(place));
        Ok(Executed {
            result: result(&committed, applied.root),
            certified: committed.block.result,
            own_batches: payload[first..end].to_vec(),
            replies: replies.map(|(place, reply)| (place - block.local.start, reply)).collect(),
        })
    }
}

fn result(committed: &Committed, root: Digest) -> ExecutionResult {
    let chain = committed.commit.state.digest();
    ExecutionResult { height: committed.height(), root, next_committee: None, chain }
}
