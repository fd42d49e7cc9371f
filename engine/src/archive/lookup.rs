//! Searches of the committed chain, for proofs, for history and for readers.

use std::ops::Range;
use std::sync::Arc;

use super::key::Key;
use super::records::Archive;
use crate::api::{NodeError, Store};
use crate::chain::{
    CommitProof, Committed, Incident, Proof, ResultProof, Subject, TransactionProof,
};
use crate::io::{Damage, Prover};
use crate::primitives::{Epoch, Height};
use crate::safety::commits_parent;
use crate::types::{Batch, BatchRef};

/// How many damaged blocks in a row a search steps over.
const SKIPPED_BLOCKS: u64 = 64;
/// A reader gets blocks in runs of this many, which end early once they name this many batches.
const RUN_BLOCKS: usize = 64;
const RUN_BATCHES: usize = 1024;

impl<S: Store> Archive<S> {
    /// A run of the blocks from `first` to `last`. It ends before one that cannot be read, and fails
    /// only if that is the first.
    pub fn run_of_blocks(&self, first: Height, last: Height) -> Result<Vec<Committed>, NodeError> {
        // A snapshot that is being installed may have taken the place of blocks beyond `last`.
        let oldest = self.oldest();
        if first < oldest {
            return Err(NodeError::Pruned { oldest });
        }
        let (mut run, mut batches) = (Vec::new(), 0);
        for height in (first.0..=last.0).map(Height).take(RUN_BLOCKS) {
            let committed = match self.committed(height) {
                Ok(committed) => committed,
                Err(error) if run.is_empty() => return Err(error),
                Err(_) => break,
            };
            batches += committed.block.payload.len();
            run.push(committed);
            if batches >= RUN_BATCHES {
                break;
            }
        }
        Ok(run)
    }

    /// A batch of the committed block at `height`, checked against that block's name for it.
    pub fn batch_of(
        &self,
        epoch: Epoch,
        height: Height,
        wanted: &BatchRef,
    ) -> Result<Arc<Batch>, NodeError> {
        let read = self.batch(epoch, wanted).and_then(|batch| {
            let damaged = || NodeError::store(format!("a batch of block {height} is damaged"));
            (batch.reference == *wanted).then_some(batch).ok_or_else(damaged)
        });
        // Asked afterwards, since pruning may run meanwhile.
        match self.oldest() {
            oldest if height < oldest => Err(NodeError::Pruned { oldest }),
            _ => self.noting(Damage::Block(height), read),
        }
    }

    pub fn transaction_proof(
        &self,
        prover: &Prover,
        height: Height,
        place: u64,
        since: Epoch,
    ) -> Result<Option<TransactionProof>, NodeError> {
        let Some(proof) = self.commit_proof(prover, height, since)? else { return Ok(None) };
        let Committed { commit, block } = self.committed(height)?;
        TransactionProof::new(proof, &block, place, |batch| {
            self.batch_of(commit.epoch, height, batch)
        })
    }

    pub fn commit_proof(
        &self,
        prover: &Prover,
        height: Height,
        since: Epoch,
    ) -> Result<Option<Proof>, NodeError> {
        if !(Height(1)..=prover.height).contains(&height) {
            return Ok(None);
        }
        let epoch = prover.lineage.committee_at(height).epoch();
        let end = prover.lineage.end_of(epoch);
        let mut headers = Vec::new();
        let mut proof = None;
        for next in (height.0..=prover.height.0).map(Height) {
            if let Some(end) = end.filter(|end| end.headers[0].height() == next) {
                proof = Some(CommitProof::clone(end));
                break;
            }
            let Committed { commit, block } = self.committed(next)?;
            if next > height && commits_parent(&**block) {
                proof = Some(CommitProof { headers: vec![block.header()], qc: commit.qc.clone() });
                break;
            }
            headers.push(block.header());
        }
        Ok(proof.or_else(|| prover.tail.clone()).and_then(|CommitProof { headers: rest, qc }| {
            headers.extend(rest);
            prover.lineage.proof(since, epoch, Subject::Commit(CommitProof { headers, qc }))
        }))
    }

    pub fn result_proof(
        &self,
        prover: &Prover,
        height: Height,
        since: Epoch,
    ) -> Result<Option<Proof>, NodeError> {
        let found = self.certificate(height.max(Height(1)), prover.height)?;
        Ok(found.and_then(|(epoch, proof)| {
            prover.lineage.proof(since, epoch, Subject::Result(Box::new(proof)))
        }))
    }

    /// The first block up to `last` that is still held and certifies a result for `height` or above.
    pub(super) fn certificate(
        &self,
        height: Height,
        last: Height,
    ) -> Result<Option<(Epoch, ResultProof)>, NodeError> {
        let found =
            self.first_where(height, last, |committed| committed.block.result.height >= height)?;
        Ok(found.map(|Committed { commit, block }| {
            (commit.epoch, ResultProof { header: block.header(), qc: commit.qc.clone() })
        }))
    }

    /// A binary search of the blocks held from `first` to `last`, for a test that stays true. It
    /// finds only blocks that can be read.
    pub(super) fn first_where(
        &self,
        first: Height,
        last: Height,
        holds: impl Fn(&Committed) -> bool,
    ) -> Result<Option<Committed>, NodeError> {
        let (mut low, mut high, mut found) = (first.max(self.oldest()).0, last.next().0, None);
        while low < high {
            let middle = low.midpoint(high);
            match self.first_readable(middle..high)? {
                Some((_, Some(committed))) if holds(&committed) => {
                    (high, found) = (middle, Some(committed))
                }
                Some((height, _)) => low = height + 1,
                None => high = middle,
            }
        }
        Ok(found)
    }

    /// The first of `heights` that is not damaged, with its block unless that is pruned.
    fn first_readable(
        &self,
        heights: Range<u64>,
    ) -> Result<Option<(u64, Option<Committed>)>, NodeError> {
        for height in heights.clone() {
            match self.committed(Height(height)) {
                Ok(committed) => return Ok(Some((height, Some(committed)))),
                Err(NodeError::Pruned { .. }) => return Ok(Some((height, None))),
                Err(error) if height - heights.start >= SKIPPED_BLOCKS => return Err(error),
                Err(_) => {}
            }
        }
        Ok(None)
    }

    pub fn history(&self, from: Height, limit: usize) -> Result<Vec<Incident>, NodeError> {
        self.scan([from, Height(u64::MAX)].map(Key::Incident), limit)?.collect()
    }
}
