//! What a replica starts from.

use std::sync::Arc;

use super::entry::{FORMAT_VERSION, Key};
use super::{Archive, Commit, Owner};
use crate::batching::Pool;
use crate::chain::{ChainState, Tree};
use crate::safety::VotingRecord;
use crate::types::{Block, Certificates, Position, Qc};
use crate::{Batch, Digest, Evidence, Height, NodeError, Store, ValidatorIndex};

const LOWEST: Digest = Digest([0; 32]);
const HIGHEST: Digest = Digest([0xff; 32]);

/// All that a replica had stored and not yet finished with. An empty store gives the genesis.
pub(crate) struct Saved {
    /// Whether the store has no [`Owner`] yet.
    pub is_new: bool,
    pub voting: VotingRecord,
    pub highest: Certificates,
    pub tree: Tree,
    pub pool: Pool,
    pub evidence: Vec<Evidence>,
}

impl<S: Store> Archive<S> {
    pub fn load(&self, me: ValidatorIndex) -> Result<Saved, NodeError> {
        let epoch = self.committee.spec().epoch;
        let is_new = !self.is_owned_by(me)?;
        let voting = self.get(Key::Voting)?.unwrap_or(VotingRecord::new(epoch));
        let (tree, qc) = self.load_tree()?;
        // The tree can be ahead of the stored certificates, which only signing brings up to date.
        let mut highest = self
            .get(Key::Certificates(epoch))?
            .unwrap_or_else(|| Certificates { qc: qc.clone(), tc: None });
        highest.raise_qc(&qc);
        let mut evidence = Vec::new();
        let [first, last] = [0, u16::MAX].map(|index| Key::Evidence(epoch, ValidatorIndex(index)));
        self.scan(first, last, |one| evidence.push(one))?;
        Ok(Saved { is_new, voting, highest, pool: self.load_pool(me, &tree)?, tree, evidence })
    }

    /// False for a store without an owner, and an error for another's.
    fn is_owned_by(&self, me: ValidatorIndex) -> Result<bool, NodeError> {
        let stored = self.store.get(&Key::Owner.bytes()).map_err(NodeError::store)?;
        let version = stored.as_deref().and_then(<[u8]>::first_chunk).copied();
        if let Some(version) = version.map(u16::from_le_bytes).filter(|v| *v != FORMAT_VERSION) {
            return Err(NodeError::store(format!(
                "the records have format {version}, and this release reads only {FORMAT_VERSION}"
            )));
        }
        let Some((_, owner)) = self.get::<(u16, Owner)>(Key::Owner)? else {
            return Ok(false);
        };
        let (key, id) = (self.committee.validator(me).key, self.committee.id());
        let (stored, given) = if owner.key != key {
            (format!("the key {}", owner.key), key.to_string())
        } else if owner.committee != id {
            let cause = "the network, shard, epoch, members, suspension settings or limits differ";
            (format!("the committee {}", owner.committee), format!("{id} ({cause})"))
        } else {
            return Ok(true);
        };
        Err(NodeError::ForeignData { stored, given })
    }

    /// The tree, and the highest QC in it.
    fn load_tree(&self) -> Result<(Tree, Arc<Qc>), NodeError> {
        let [first, last] = [0, u64::MAX].map(|height| Key::Commit(Height(height)).bytes());
        let newest = self.store.last_key(&first[..]..=&last[..]).map_err(NodeError::store)?;
        let commit = newest.map(|key| self.read::<Commit>(&key)).transpose()?.flatten();
        let (root, mut qc) = commit.map(|commit| (commit.state, commit.qc)).unwrap_or_else(|| {
            let genesis = ChainState::genesis(&self.committee);
            let qc = Qc::genesis(genesis.block);
            (Arc::new(genesis), Arc::new(qc))
        });

        let epoch = self.committee.spec().epoch;
        let first = Key::Block(epoch, root.block.height.next(), LOWEST);
        let mut tree = Tree::new(root);
        let mut verdict = Ok(());
        self.scan(first, Key::Block(epoch, Height(u64::MAX), HIGHEST), |block: Arc<Block>| {
            if tree.state(&block.parent()).is_some() {
                if block.parent().view > qc.view() {
                    qc = block.certificates.qc.clone();
                }
                verdict = verdict.and(tree.insert(&self.committee, block, None));
            }
        })?;
        verdict
            .map_err(|rule| NodeError::store(format!("a stored block breaks a rule: {rule}")))?;
        Ok((tree, qc))
    }

    fn load_pool(&self, me: ValidatorIndex, tree: &Tree) -> Result<Pool, NodeError> {
        let epoch = self.committee.spec().epoch;
        let next = &tree.root().next_batches;
        let mut pool = Pool::new(self.committee.clone(), me, next);
        for author in self.committee.indexes() {
            let first = Key::Batch(epoch, author, next[author.get()], LOWEST);
            let end = Position { incarnation: u64::MAX, sequence: u64::MAX };
            self.scan(first, Key::Batch(epoch, author, end, HIGHEST), |batch: Arc<Batch>| {
                let reference = &batch.reference;
                if author == me || pool.has_room_for(reference) || tree.names(reference) {
                    pool.insert(batch);
                }
            })?;
        }
        Ok(pool)
    }
}
