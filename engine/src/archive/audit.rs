//! Checks a stored chain from end to end, trusting only the committee that it is given.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::key::Key;
use super::records::Archive;
use crate::api::{NodeError, Store};
use crate::chain::{
    ChainState, Checkpoint, Commit, Committed, Incident, InvalidBlock, Lineage, ProofError,
    chunk_digest,
};
use crate::crypto::{Claim, Scheme, Verifier};
use crate::primitives::{Epoch, Height};
use crate::safety::VotingRecord;

/// What was checked, and held.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Audit {
    /// Committed blocks.
    pub blocks: u64,
    /// The batches in them.
    pub batches: u64,
    /// The transactions in those.
    pub transactions: u64,
    /// Proofs that an epoch ended.
    pub epoch_changes: u64,
    /// The height of the newest snapshot.
    pub snapshot: Option<Height>,
}

/// What is wrong with a stored chain.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum AuditError {
    /// A record is missing, or cannot be read.
    #[error(transparent)]
    Read(#[from] NodeError),
    /// The proof of an epoch's end does not hold.
    #[error("the proof that epoch {0} ended does not hold: {1}")]
    Epoch(Epoch, ProofError),
    /// A block may not follow its parent.
    #[error("block {0} breaks a rule: {1}")]
    Rule(Height, InvalidBlock),
    /// A block, or something that is stored with it, is not what the chain says.
    #[error("block {0}: {1}")]
    Block(Height, &'static str),
    /// A snapshot is not the one that was certified.
    #[error("the snapshot at height {0}: {1}")]
    Snapshot(Height, &'static str),
}

impl<S: Store> Archive<S> {
    /// As [`last_commit`](Self::last_commit), and allows for a crash or damage that a start would mend.
    pub fn last_held(&self, lineage: &Lineage) -> Result<Option<Arc<Commit>>, NodeError> {
        self.read_oldest()?;
        let derived = |cause| self.derive_last_commit(lineage).map(Some).ok_or(cause);
        let last = self.last_commit().or_else(derived)?;
        let committed = last.as_ref().map(|commit| commit.state.block.height);
        let Some(fetched) =
            self.snapshot_up_to(u64::MAX)?.filter(|one| Some(one.height()) > committed)
        else {
            return Ok(last);
        };
        self.oldest.fetch_max(fetched.height().next().0, Ordering::SeqCst);
        Ok(Some(fetched.contents.commit.clone()))
    }

    /// As [`commit`](Self::commit), and allows for the same crash.
    fn commit_held(&self, lineage: &Lineage, height: Height) -> Result<Arc<Commit>, NodeError> {
        let last = self.last_held(lineage)?.filter(|last| last.state.block.height == height);
        last.map_or_else(|| self.commit(height), Ok)
    }

    pub fn audit(
        &self,
        lineage: &Lineage,
        last: Height,
        scheme: Scheme,
    ) -> Result<Audit, AuditError> {
        let mut audit = Audit::default();
        self.get::<VotingRecord>(Key::Voting)?;
        for committee in lineage.all() {
            if let Some(end) = lineage.end_of(committee.epoch()) {
                let broken = |error| AuditError::Epoch(committee.epoch(), error);
                end.verify_end(committee, scheme).map_err(broken)?;
                audit.epoch_changes += 1;
            }
        }

        // Where blocks are pruned, the results that later ones certify vouch for this state.
        let (base, first) = (Height(self.oldest().0.saturating_sub(1)), &lineage.all()[0]);
        let mut checkpoint = match base {
            Height(0) => Checkpoint::at_genesis(first, ChainState::genesis(first)),
            _ => self.checkpoint_after(lineage, &*self.commit_held(lineage, base)?)?,
        };
        let verifier_at = |Checkpoint { committee, .. }: &Checkpoint| {
            let genesis = Some(lineage.genesis(committee));
            let mut verifier = Verifier::new(committee.clone(), scheme, genesis);
            verifier.set_earlier(lineage.all());
            verifier
        };
        let mut verifier = verifier_at(&checkpoint);
        for height in (base.next().0..=last.0).map(Height) {
            let committed = self.committed(height)?;
            check_block(height, &checkpoint, &mut verifier, &committed)?;
            self.check_records(height, base, &committed)?;
            audit.blocks += 1;
            audit.batches += committed.block.payload.len() as u64;
            audit.transactions += committed.transactions();
            checkpoint = self.checkpoint_after(lineage, &committed.commit)?;
            if checkpoint.committee.epoch() != committed.commit.epoch {
                verifier = verifier_at(&checkpoint);
            }
        }
        audit.snapshot = self.check_snapshot(lineage, scheme)?;
        Ok(audit)
    }

    /// Checks what is stored beside a block.
    fn check_records(
        &self,
        height: Height,
        base: Height,
        committed: &Committed,
    ) -> Result<(), AuditError> {
        let require =
            |holds: bool, fault| holds.then_some(()).ok_or(AuditError::Block(height, fault));
        let (batches, block) = (self.batches(committed)?, &committed.block);
        require(
            batches.iter().map(|batch| &batch.reference).eq(block.batches_in_order()),
            "a batch is not the one that it names",
        )?;
        require(
            self.get::<Incident>(Key::Incident(height))? == committed.incident(),
            "the history of misses and commands differs from it",
        )?;
        let result = block.result;
        require(
            result.height < base.max(Height(1))
                || self.commit(result.height)?.state.digest() == result.chain,
            "it certifies other standings than those stored",
        )
    }

    fn check_snapshot(
        &self,
        lineage: &Lineage,
        scheme: Scheme,
    ) -> Result<Option<Height>, AuditError> {
        let Some(manifest) = self.snapshot_up_to(u64::MAX)? else { return Ok(None) };
        let height = manifest.height();
        let is_certified = lineage.get(manifest.epoch).is_some_and(|committee| {
            manifest.certificate.verify(&mut Verifier::new(committee.clone(), scheme, None)).is_ok()
        });
        if !is_certified
            || !manifest.is_consistent()
            || self.commit_held(lineage, height)?.state != manifest.contents.commit.state
        {
            return Err(AuditError::Snapshot(height, "its certificate does not hold for it"));
        }
        for (index, digest) in (0..).zip(&manifest.contents.chunks) {
            let chunk = self.store.get_chunk(height, index).map_err(NodeError::store)?;
            if chunk.is_none_or(|chunk| chunk_digest(&chunk) != *digest) {
                return Err(AuditError::Snapshot(height, "a chunk is missing or damaged"));
            }
        }
        Ok(Some(height))
    }
}

/// Judges a block as a voter would, and works out its state anew.
fn check_block(
    height: Height,
    parent: &Checkpoint,
    verifier: &mut Verifier,
    Committed { commit, block }: &Committed,
) -> Result<(), AuditError> {
    let require = |holds: bool, fault| holds.then_some(()).ok_or(AuditError::Block(height, fault));
    let Checkpoint { committee, root, .. } = parent;
    require(block.reference() == commit.state.block, "its content does not have its hash")?;
    require(
        block.parent() == root.block && commit.epoch == committee.epoch(),
        "it does not follow the block before it",
    )?;
    require(
        commit.qc.block == block.reference()
            && verifier.qc(&block.certificates.qc)
            && block.certificates.tc.as_ref().is_none_or(|tc| verifier.tc(tc))
            && verifier.qc(&commit.qc),
        "a certificate is false",
    )?;
    require(
        verifier.all(block.attendance.iter().map(|(voter, vote)| Claim::vote(*voter, vote)))
            && block.evidence.iter().all(|evidence| verifier.evidence(evidence)),
        "a signature in it is false",
    )?;
    root.check_child(committee, block).map_err(|rule| AuditError::Rule(height, rule))?;
    let (state, dummies) = root.child(committee, block);
    require(
        state == *commit.state && dummies == commit.dummies,
        "the stored standings are not those that the chain gives",
    )
}
