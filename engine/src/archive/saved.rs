//! What a replica starts from.

use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::format::FORMAT_VERSION;
use super::key::Key;
use super::records::{Archive, log_rewritten};
use crate::api::{NodeError, Store};
use crate::chain::{ChainState, Checkpoint, Commit, CommitProof, Lineage, Manifest, Tree};
use crate::committee::{Committee, CommitteeSpec, Terms};
use crate::crypto::{Scheme, Verifier};
use crate::io::Stored;
use crate::parts::mempool::Pool;
use crate::primitives::{Digest, Epoch, Height, PublicKey, ValidatorIndex, View};
use crate::replica::Saved;
use crate::safety::VotingRecord;
use crate::types::{Batch, Block, Certificates, Evidence, Position};

const LOWEST: Digest = Digest([0; 32]);
const HIGHEST: Digest = Digest([0xff; 32]);

impl<S: Store> Archive<S> {
    /// Reads the store for the node with `key` and the committee `file`, and claims it if it is new.
    pub fn load(
        &self,
        key: PublicKey,
        file: &Committee,
        scheme: Scheme,
    ) -> Result<Saved, NodeError> {
        self.essentials().clear();
        self.claim(key)?;
        self.settle_origin(file, scheme)?;
        let lineage = self.lineage(file)?;
        let snapshots = self.load_snapshots()?;
        self.finish_install(snapshots.manifests.last())?;
        let Checkpoint { committee, root, qc } = self.checkpoint(&lineage)?;
        let epoch = committee.epoch();
        let voting = self
            .get(Key::Voting)?
            .unwrap_or(VotingRecord { lost: true, ..VotingRecord::new(epoch) });
        // The tree can be ahead of the stored certificates, which only signing brings up to date.
        let mut highest = Certificates { qc, tc: None };
        let tree = self.load_tree(&committee, root, &mut highest)?;
        // A genesis says nothing new, and may be that of a committee file that was wrong.
        let stored = self.get::<Certificates>(Key::Certificates(epoch))?;
        if let Some(mut stored) = stored.filter(|stored| stored.entry() > View(0)) {
            stored.raise_qc(&highest.qc);
            highest = stored;
        }
        Ok(Saved {
            voting: voting.in_epoch(epoch),
            highest,
            pool: self.load_pool(&committee, committee.index_of(&key), &tree)?,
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
        let stored = self.store.get(&Key::Owner.bytes()).map_err(NodeError::store)?;
        let version = stored.as_deref().and_then(<[u8]>::first_chunk).copied();
        if let Some(version) = version.map(u16::from_le_bytes).filter(|v| *v > FORMAT_VERSION) {
            return Err(NodeError::store(format!(
                "the records have format {version}, and this release reads up to {FORMAT_VERSION}"
            )));
        }
        self.get(Key::Owner)
    }

    /// An earlier format is raised ahead of any new record, which an older release would overlook.
    fn claim(&self, key: PublicKey) -> Result<(), NodeError> {
        if let Err(cause) = self.store.get(&Key::Owner.bytes()) {
            // S6: the voting record may be another key's, so it counts as lost.
            let voting = self.get(Key::Voting)?.unwrap_or(VotingRecord::new(Epoch(0)));
            let items = [Stored::Voting(VotingRecord { lost: true, ..voting }), Stored::Owner(key)];
            self.append(&items.map(|item| (Epoch(0), item)))?;
            log_rewritten(&cause);
        }
        match self.owner()? {
            Some((_, owner)) if owner != key => {
                return Err(NodeError::ForeignData {
                    stored: format!("the key {owner}"),
                    given: key.to_string(),
                });
            }
            Some((FORMAT_VERSION, _)) => {}
            _ => self.append(&[(Epoch(0), Stored::Owner(key))])?,
        }
        Ok(())
    }

    /// A `file` of epoch 0 is stored as the first committee if there is none, or in place of one that
    /// cannot be read if it has signed the stored chain.
    fn settle_origin(&self, file: &Committee, scheme: Scheme) -> Result<(), NodeError> {
        if file.epoch() > Epoch(0) {
            return Ok(());
        }
        match self.origin_for(file) {
            Ok(Some(_)) => return Ok(()),
            Ok(None) => {}
            Err(cause) if self.began_with(file, scheme)? => log_rewritten(&cause),
            Err(cause) => return Err(cause),
        }
        self.append(&[(Epoch(0), Stored::Origin(Arc::new(file.spec().clone())))])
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
    /// what was signed for it counts for no other, and the voting record stays.
    fn origin_for(&self, file: &Committee) -> Result<Option<CommitteeSpec>, NodeError> {
        let Some(origin) = self.get::<CommitteeSpec>(Key::Origin)? else { return Ok(None) };
        Ok((Terms::of(&origin).id() == file.id() || self.has_history()?).then_some(origin))
    }

    /// Whether the store holds a certificate or a commit, or a signature that it would pass on.
    fn has_history(&self) -> Result<bool, NodeError> {
        let (epoch, ends) = (Epoch(0), [ValidatorIndex(0), ValidatorIndex(u16::MAX)]);
        let highest = self.get::<Certificates>(Key::Certificates(epoch))?;
        let batches = ends.map(|author| Key::Batch(epoch, author, Position::default(), LOWEST));
        Ok(highest.is_some_and(|highest| highest.entry() > View(0))
            || self.last_commit()?.is_some()
            || self.snapshot_up_to(u64::MAX)?.is_some()
            || self.get::<Arc<CommitProof>>(Key::End(epoch))?.is_some()
            || self.last::<Arc<Batch>>(batches)?.is_some()
            || self
                .last::<Evidence>(ends.map(|offender| Key::Evidence(epoch, offender)))?
                .is_some())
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

    /// The last commit. It also reads how far back the blocks reach.
    pub fn last_commit(&self) -> Result<Option<Arc<Commit>>, NodeError> {
        let oldest = self.get::<Height>(Key::Oldest)?.unwrap_or(Height(1));
        self.oldest.store(oldest.0, Ordering::SeqCst);
        self.last([0, u64::MAX].map(|height| Key::Commit(Height(height))))
    }

    /// The newest snapshot at `height` or below.
    pub fn snapshot_up_to(&self, height: u64) -> Result<Option<Arc<Manifest>>, NodeError> {
        self.last([0, height].map(|height| Key::Snapshot(Height(height))))
    }

    /// A snapshot above the last commit was fetched, and a crash cut off the rest of its records.
    fn finish_install(&self, newest: Option<&Arc<Manifest>>) -> Result<(), NodeError> {
        let committed = self.last_commit()?.map(|commit| commit.state.block.height);
        let Some(manifest) = newest.filter(|newest| Some(newest.height()) > committed) else {
            return Ok(());
        };
        let epoch = manifest.contents.commit.epoch;
        self.append(&Stored::installing(manifest).map(|item| (epoch, item)))?;
        self.sync()
    }

    fn checkpoint(&self, lineage: &Lineage) -> Result<Checkpoint, NodeError> {
        let Some(commit) = self.last_commit()? else {
            let first = &lineage.all()[0];
            return Ok(Checkpoint::at_genesis(first, ChainState::genesis(first)));
        };
        self.checkpoint_after(lineage, &commit)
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

    fn load_tree(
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
            let block = block?;
            if tree.state(&block.parent()).is_some() {
                highest.raise_qc(&block.certificates.qc);
                let broken =
                    |rule| NodeError::store(format!("a stored block breaks a rule: {rule}"));
                tree.insert(committee, block, None).map_err(broken)?;
            }
        }
        Ok(tree)
    }

    fn load_pool(
        &self,
        committee: &Committee,
        me: Option<ValidatorIndex>,
        tree: &Tree,
    ) -> Result<Pool, NodeError> {
        let next = &tree.root().next_batches;
        let mut pool = Pool::new(committee.clone(), me, next);
        for author in committee.indexes() {
            let end = Position { incarnation: u64::MAX, sequence: u64::MAX };
            let unordered = [(next[author.get()], LOWEST), (end, HIGHEST)]
                .map(|(position, digest)| Key::Batch(committee.epoch(), author, position, digest));
            for batch in self.scan::<Arc<Batch>>(unordered, usize::MAX)? {
                pool.restore(batch?, |batch| tree.names(batch));
            }
        }
        let above = [(tree.root().block.height.next(), LOWEST), (Height(u64::MAX), HIGHEST)]
            .map(|(height, id)| Key::BlockBatch(committee.epoch(), height, id));
        for batch in self.scan::<Arc<Batch>>(above, usize::MAX)? {
            pool.restore_for_block(batch?, |batch| tree.names(batch));
        }
        Ok(pool)
    }
}
