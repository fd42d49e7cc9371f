//! What a replica starts from.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::format::FORMAT_VERSION;
use super::key::{Key, number_in};
use super::log::{log_rewritten, log_skipped};
use super::records::Archive;
use super::rotation::Tenure;
use super::salvage::{without_certificates, without_own_batch};
use crate::api::{NodeError, Store};
use crate::chain::{ChainState, Checkpoint, Commit, CommitProof, Lineage, Manifest, Tree};
use crate::committee::{Committee, CommitteeSpec, Terms};
use crate::crypto::{Scheme, Verifier};
use crate::io::Stored;
use crate::parts::mempool::Pool;
use crate::primitives::{Digest, Epoch, Height, PublicKey, ValidatorIndex, View};
use crate::replica::Saved;
use crate::safety::VotingRecord;
use crate::types::{Batch, Block, Certificates, Position};

pub(super) const LOWEST: Digest = Digest([0; 32]);
pub(super) const HIGHEST: Digest = Digest([0xff; 32]);

impl<S: Store> Archive<S> {
    /// Reads the store for the node with `key` and the committee `file`, and claims it if it is new.
    pub fn load(
        &self,
        key: PublicKey,
        file: &Committee,
        scheme: Scheme,
    ) -> Result<Saved, NodeError> {
        self.essentials().clear();
        let unowned = self.or_damaged(self.either_copy(&Key::Owner.bytes()))?.err();
        let tenure = if unowned.is_none() { self.claim(key, file)? } else { Tenure::Owned };
        self.settle_origin(file, scheme)?;
        let lineage = self.lineage(file)?;
        let snapshots = self.load_snapshots()?;
        self.finish_install(snapshots.manifests.last())?;
        let last = self.settle_last_commit(&lineage)?;
        let Checkpoint { committee, root, qc } = self.checkpoint(&lineage, last.as_deref())?;
        let epoch = committee.epoch();
        // S6: one that is damaged is as lost as one that is not there.
        let record = self.or_damaged(self.get::<VotingRecord>(Key::Voting))?;
        let lost = VotingRecord { lost: true, ..VotingRecord::new(epoch) };
        let found = record.as_ref().ok().copied().flatten().unwrap_or(lost).in_epoch(epoch);
        // The tree can be ahead of the stored certificates, which only signing brings up to date.
        let (mut voting, mut highest) = (found, Certificates { qc, tc: None });
        let tree = self.load_tree(&committee, root, &mut highest)?;
        let stored = self.or_damaged(self.get::<Certificates>(Key::Certificates(epoch)))?;
        match &stored {
            // A genesis says nothing new, and may be that of a committee file that was wrong.
            Ok(Some(stored)) if stored.entry() > View(0) => {
                let of_tree = std::mem::replace(&mut highest, stored.clone());
                highest.raise_qc(&of_tree.qc);
            }
            Ok(_) => {}
            Err(_) => without_certificates(&mut voting, &mut highest, &tree),
        }
        let (pool, gap) = self.load_pool(&committee, committee.index_of(&key), &tree)?;
        if let Some(incarnation) = gap {
            without_own_batch(&mut voting, incarnation, &highest);
        }
        // S6: with no known owner the record may be another key's. That is written down only now,
        // since a start that fails for a passing cause must leave the record as it was.
        voting.lost |= unowned.is_some();
        // The record goes first: once the others are replaced, nothing shows what was lost.
        if voting != found || record.is_err() {
            self.persist(epoch, Stored::Voting(voting))?;
        }
        if let Err(cause) = record {
            log_rewritten(&cause);
        }
        if let Some(cause) = unowned {
            self.persist(epoch, Stored::Owner(key))?;
            log_rewritten(&cause);
        }
        if let Err(cause) = stored {
            self.persist(epoch, Stored::Certificates(highest.clone()))?;
            log_rewritten(&cause);
        }
        self.mend_spares()?;
        voting.lost |= tenure == Tenure::Lent { is_record_in_doubt: true };
        Ok(Saved {
            is_owned: tenure == Tenure::Owned,
            voting,
            highest,
            pool,
            tree,
            evidence: self.evidence(&lineage)?,
            next_committee: self.next_committees(epoch)?.at(Height(u64::MAX)),
            snapshots,
            oldest: self.oldest(),
            lineage,
            committee,
        })
    }

    /// The store's format and the key that it was kept for, unless it is new. Refuses a later format.
    pub fn owner(&self) -> Result<Option<(u16, PublicKey)>, NodeError> {
        let stored = self.either_copy(&Key::Owner.bytes())?;
        let version = stored.as_deref().and_then(<[u8]>::first_chunk).copied();
        if let Some(version) = version.map(u16::from_le_bytes).filter(|v| *v > FORMAT_VERSION) {
            return Err(NodeError::store(format!(
                "the records have format {version}, and this release reads up to {FORMAT_VERSION}"
            )));
        }
        self.get(Key::Owner)
    }

    /// An earlier format is raised ahead of any new record, which an older release would overlook.
    fn claim(&self, key: PublicKey, file: &Committee) -> Result<Tenure, NodeError> {
        match self.owner()? {
            Some(owner) if owner.1 != key => return self.pass_on(owner, key, file),
            Some((FORMAT_VERSION, _)) => {}
            _ => self.append(&[(Epoch(0), Stored::Owner(key))])?,
        }
        Ok(Tenure::Owned)
    }

    /// A `file` of epoch 0 is stored as the first committee if there is none, or in place of one that
    /// cannot be read if it has signed the stored chain.
    fn settle_origin(&self, file: &Committee, scheme: Scheme) -> Result<(), NodeError> {
        let origin = self.or_damaged(self.origin_for(file))?;
        if matches!(origin, Ok(None)) && self.get::<CommitteeSpec>(Key::Origin)?.is_some() {
            self.drop_foreign_vote()?;
        }
        if file.epoch() > Epoch(0) {
            return Ok(());
        }
        match origin {
            Ok(Some(_)) => return Ok(()),
            Ok(None) => {}
            Err(cause) if self.began_with(file, scheme)? => log_rewritten(&cause),
            Err(cause) => return Err(cause),
        }
        self.append(&[(Epoch(0), Stored::Origin(Arc::new(file.spec().clone())))])
    }

    /// P7: signed again for another committee, the last vote could certify a block that is not of its chain.
    fn drop_foreign_vote(&self) -> Result<(), NodeError> {
        match self.intact::<VotingRecord>(Key::Voting)? {
            Some(record @ VotingRecord { voted_for: Some(_), .. }) => self
                .persist(record.epoch, Stored::Voting(VotingRecord { voted_for: None, ..record })),
            _ => Ok(()),
        }
    }

    /// Whether a stored QC of epoch 0 is that of `first`, whose id every signature covers.
    fn began_with(&self, first: &Committee, scheme: Scheme) -> Result<bool, NodeError> {
        let qc = match self.get::<CommitProof>(Key::End(Epoch(0)))? {
            Some(end) => Some(end.qc),
            None => self.last_commit()?.map(|commit| commit.qc.clone()),
        };
        Ok(qc.is_some_and(|qc| Verifier::new(first.clone(), scheme, None).qc(&qc)))
    }

    /// The stored first committee. One for which nothing has come about gives way to another `file`:
    /// what was signed for it counts for no other, and its views stay used up.
    fn origin_for(&self, file: &Committee) -> Result<Option<CommitteeSpec>, NodeError> {
        let Some(origin) = self.get::<CommitteeSpec>(Key::Origin)? else { return Ok(None) };
        Ok((Terms::of(&origin).id() == file.id() || self.has_history()?).then_some(origin))
    }

    /// Whether the store holds a certificate or a commit, or a signature that it would pass on.
    fn has_history(&self) -> Result<bool, NodeError> {
        let (epoch, ends) = (Epoch(0), [ValidatorIndex(0), ValidatorIndex(u16::MAX)]);
        let highest = self.or_damaged(self.get::<Certificates>(Key::Certificates(epoch)))?;
        let has_any = |range| self.keys(range, 1).map(|keys| !keys.is_empty());
        // Certificates that cannot be read may have been any.
        Ok(highest.map_or(true, |highest| highest.is_some_and(|one| one.entry() > View(0)))
            || self.last_height()? > Height(0)
            || self.highest_key(Key::Snapshot, Height(u64::MAX))?.is_some()
            || has_any([Key::End(epoch); 2])?
            || has_any(ends.map(|author| Key::Batch(epoch, author, Position::default(), LOWEST)))?
            || has_any(ends.map(|offender| Key::Evidence(epoch, offender)))?)
    }

    pub fn lineage(&self, file: &Committee) -> Result<Lineage, NodeError> {
        let mut lineage = Lineage::new(file.clone());
        if let Some(origin) = self.origin_for(file)? {
            if origin != *file.spec() {
                lineage.set_origin(Committee::new(origin).map_err(NodeError::store)?)?;
            }
            while let Some(end) =
                self.get::<Arc<CommitProof>>(Key::End(lineage.latest().epoch()))?
            {
                let next = end.successor(lineage.latest()).map_err(NodeError::store)?;
                lineage.extend(end, next)?;
            }
        }
        Ok(lineage)
    }

    /// Reads how far back the blocks reach.
    pub(super) fn read_oldest(&self) -> Result<(), NodeError> {
        let oldest = self.get::<Height>(Key::Oldest)?.unwrap_or(Height(1));
        self.oldest.store(oldest.0, Ordering::SeqCst);
        Ok(())
    }

    /// The last commit. It also reads how far back the blocks reach.
    pub fn last_commit(&self) -> Result<Option<Arc<Commit>>, NodeError> {
        self.read_oldest()?;
        self.last([0, u64::MAX].map(|height| Key::Commit(Height(height))))
    }

    /// The newest snapshot at `height` or below.
    pub fn snapshot_up_to(&self, height: u64) -> Result<Option<Arc<Manifest>>, NodeError> {
        self.last([0, height].map(|height| Key::Snapshot(Height(height))))
    }

    /// A snapshot above the last commit was fetched, and a crash cut off the rest of its records.
    fn finish_install(&self, newest: Option<&Arc<Manifest>>) -> Result<(), NodeError> {
        let committed = self.last_height()?;
        let Some(manifest) = newest.filter(|newest| newest.height() > committed) else {
            return Ok(());
        };
        let epoch = manifest.contents.commit.epoch;
        self.append(&Stored::installing(manifest).map(|item| (epoch, item)))?;
        self.sync()
    }

    /// R6: a last commit that cannot be read is worked out and written again.
    fn settle_last_commit(&self, lineage: &Lineage) -> Result<Option<Arc<Commit>>, NodeError> {
        self.read_oldest()?;
        self.or_damaged(self.last_commit())?.or_else(|cause| {
            let Some(commit) = self.derive_last_commit(lineage) else { return Err(cause) };
            self.persist(commit.epoch, Stored::Commit(commit.clone()))?;
            log_rewritten(&cause);
            Ok(Some(commit))
        })
    }

    /// Where the chain goes on if `last` is its last commit.
    pub(super) fn checkpoint(
        &self,
        lineage: &Lineage,
        last: Option<&Commit>,
    ) -> Result<Checkpoint, NodeError> {
        let Some(commit) = last else {
            let first = &lineage.all()[0];
            return Ok(Checkpoint::at_genesis(first, ChainState::genesis(first)));
        };
        self.checkpoint_after(lineage, commit)
    }

    pub fn checkpoint_after(
        &self,
        lineage: &Lineage,
        commit: &Commit,
    ) -> Result<Checkpoint, NodeError> {
        let unknown = || format!("the committee of epoch {} is missing", commit.epoch);
        let committee = lineage.get(commit.epoch).ok_or_else(|| NodeError::store(unknown()))?;
        Ok(lineage.checkpoint(committee, commit.state.clone(), commit.qc.clone()))
    }

    /// R6: it lacks any block that cannot be read, and those above it.
    pub(super) fn load_tree(
        &self,
        committee: &Committee,
        root: Arc<ChainState>,
        highest: &mut Certificates,
    ) -> Result<Tree, NodeError> {
        let epoch = committee.epoch();
        let above = [
            Key::Block(epoch, root.block.height.next(), LOWEST),
            Key::Block(epoch, Height(u64::MAX), HIGHEST),
        ];
        let mut tree = Tree::new(root);
        for block in self.scan::<Arc<Block>>(above, usize::MAX)? {
            let Ok(block) = self.or_damaged(block)?.inspect_err(log_skipped) else { continue };
            if tree.state(&block.parent()).is_some() {
                highest.raise_qc(&block.certificates.qc);
                let broken =
                    |rule| NodeError::store(format!("a stored block breaks a rule: {rule}"));
                tree.insert(committee, block, None).map_err(broken)?;
            }
        }
        Ok(tree)
    }

    /// R6: it lacks any batch that cannot be read. Also gives the last incarnation in which one of
    /// those is this node's own.
    fn load_pool(
        &self,
        committee: &Committee,
        me: Option<ValidatorIndex>,
        tree: &Tree,
    ) -> Result<(Pool, Option<u64>), NodeError> {
        let next = &tree.root().next_batches;
        let (mut pool, mut gap) = (Pool::new(committee.clone(), me, next), None);
        for author in committee.indexes() {
            let end = Position { incarnation: u64::MAX, sequence: u64::MAX };
            let unordered = [(next[author.get()], LOWEST), (end, HIGHEST)]
                .map(|(position, digest)| Key::Batch(committee.epoch(), author, position, digest));
            for key in self.keys(unordered, usize::MAX)? {
                match self.or_damaged(self.read::<Arc<Batch>>(&key))?.inspect_err(log_skipped) {
                    Ok(Some(batch)) => pool.restore(batch, |batch| tree.names(batch)),
                    Err(_) if Some(author) == me => gap = Some(number_in(&key, 2)),
                    _ => {}
                }
            }
        }
        let above = [(tree.root().block.height.next(), LOWEST), (Height(u64::MAX), HIGHEST)]
            .map(|(height, id)| Key::BlockBatch(committee.epoch(), height, id));
        for batch in self.scan::<Arc<Batch>>(above, usize::MAX)? {
            let Ok(batch) = self.or_damaged(batch)?.inspect_err(log_skipped) else { continue };
            pool.restore_for_block(batch, |batch| tree.names(batch));
        }
        Ok((pool, gap))
    }
}
