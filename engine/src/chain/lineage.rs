//! The committees that a node knows of, each proved by the one before.

use std::collections::BTreeSet;
use std::sync::Arc;

use super::committed::Commit;
use super::proof::{CommitProof, Proof, Subject};
use super::state::ChainState;
use crate::committee::{Committee, Terms};
use crate::primitives::{Epoch, Height, PublicKey};
use crate::types::{BlockRef, Position, Qc};

/// Trust flows from the committee that the node was started with: forwards by the proofs that each
/// committee signs, and backwards only by the word of a trusted committee, since old keys may have
/// leaked. A node that starts from a later epoch's file has to be told the past, and the lineage is
/// *whole* once it reaches from epoch 0 to that file.
#[derive(Clone, Debug)]
pub(crate) struct Lineage {
    /// The committee that the node was started with. It stands in for the chain's of that epoch.
    file: Committee,
    /// Never empty.
    committees: Vec<Committee>,
    /// `ends[i]` proves the end of `committees[i]`, and names `committees[i + 1]`.
    ends: Vec<Arc<CommitProof>>,
    /// The file's committee and the later ones, while those above have yet to reach it.
    ahead: Option<Box<Self>>,
}

/// The chain has another committee than the one that the node was started with.
#[derive(Debug)]
pub(crate) struct ForeignCommittee {
    pub stored: String,
    pub given: String,
}

/// A place from which the chain goes on.
pub(crate) struct Checkpoint {
    pub committee: Committee,
    pub root: Arc<ChainState>,
    pub qc: Arc<Qc>,
}

impl Lineage {
    pub fn new(file: Committee) -> Self {
        Self { committees: vec![file.clone()], ends: Vec::new(), ahead: None, file }
    }

    pub fn origin(&self) -> Option<&Committee> {
        self.get(Epoch(0))
    }

    pub fn latest(&self) -> &Committee {
        &self.committees[self.committees.len() - 1]
    }

    pub fn is_whole(&self) -> bool {
        self.origin().is_some() && self.ahead.is_none()
    }

    /// Whether the signatures of `epoch` prove anything to this node.
    pub fn is_trusted(&self, epoch: Epoch) -> bool {
        epoch >= self.file.epoch()
    }

    /// The committee that the node was started with.
    pub fn file(&self) -> &Committee {
        &self.file
    }

    /// The latest, or a later one that the past has yet to be joined to.
    pub fn newest(&self) -> &Committee {
        self.ahead.as_deref().unwrap_or(self).latest()
    }

    /// The newest committee and the one before it, if that is trusted. Either may hold the chain.
    pub fn recent(&self) -> impl Iterator<Item = &Committee> {
        let newest = self.ahead.as_deref().unwrap_or(self).committees.iter().rev().take(2);
        newest.filter(|committee| self.is_trusted(committee.epoch()))
    }

    /// Those of them that had the block at `height`, and so whose word counts for its snapshot.
    pub fn recent_with(&self, height: Height) -> impl Iterator<Item = &Committee> {
        let end = |committee: &Committee| self.last_block(committee.epoch());
        self.recent().filter(move |committee| end(committee).is_none_or(|end| height <= end.height))
    }

    pub fn all(&self) -> &[Committee] {
        &self.committees
    }

    pub fn get(&self, epoch: Epoch) -> Option<&Committee> {
        self.committees.get(self.place(epoch)?)
    }

    pub fn before(&self, committee: &Committee) -> Option<&Committee> {
        self.get(Epoch(committee.epoch().0.checked_sub(1)?))
    }

    pub fn end_of(&self, epoch: Epoch) -> Option<&Arc<CommitProof>> {
        self.ends.get(self.place(epoch)?)
    }

    /// The last block of `epoch`, if it has ended.
    pub fn last_block(&self, epoch: Epoch) -> Option<BlockRef> {
        self.end_of(epoch).map(|proof| proof.headers[0].block())
    }

    pub fn committee_at(&self, height: Height) -> &Committee {
        &self.committees[self.ends.partition_point(|end| end.headers[0].height() < height)]
    }

    pub fn genesis(&self, committee: &Committee) -> BlockRef {
        let end = self.before(committee).and_then(|before| self.last_block(before.epoch()));
        ChainState::genesis_block(committee, end)
    }

    /// Takes the first committee, from which the past is then told.
    pub fn set_origin(&mut self, origin: Committee) -> Result<(), ForeignCommittee> {
        let committees = vec![self.as_in_file(origin)?];
        let ahead = (!self.is_trusted(Epoch(0))).then(|| Box::new(self.clone()));
        (self.committees, self.ends, self.ahead) = (committees, Vec::new(), ahead);
        Ok(())
    }

    /// Adds the verified end of the latest or the newest epoch, and the committee that it names.
    pub fn extend(
        &mut self,
        end: Arc<CommitProof>,
        next: Committee,
    ) -> Result<(), ForeignCommittee> {
        let (epoch, file) = (next.epoch(), self.file.epoch());
        if let Some(ahead) = self.ahead.as_mut().filter(|_| epoch > file) {
            return ahead.extend(end, next);
        }
        assert_eq!(epoch.0, self.latest().epoch().0 + 1, "each committee follows the last");
        self.committees.push(self.as_in_file(next)?);
        self.ends.push(end);
        if let Some(ahead) = self.ahead.take_if(|_| epoch == file) {
            self.committees.extend(ahead.committees.into_iter().skip(1));
            self.ends.extend(ahead.ends);
        }
        Ok(())
    }

    /// Where the chain goes on after the committed block of `committee` that `root` follows from:
    /// right there, or at the next genesis if that block ends the epoch (E2).
    pub fn checkpoint(
        &self,
        committee: &Committee,
        root: Arc<ChainState>,
        qc: Arc<Qc>,
    ) -> Checkpoint {
        match self.get(Epoch(committee.epoch().0 + 1)).filter(|_| root.is_end()) {
            Some(next) => Checkpoint::at_genesis(next, root.next_genesis(committee, next)),
            None => Checkpoint { committee: committee.clone(), root, qc },
        }
    }

    /// The place from which the chain goes on after `commit`, within its own epoch.
    pub fn checkpoint_at(&self, commit: &Commit) -> Checkpoint {
        let committee = self.get(commit.epoch).expect("its QC has been verified").clone();
        Checkpoint { committee, root: commit.state.clone(), qc: commit.qc.clone() }
    }

    /// The first batch of the author with `key` that was not ordered by `commit`.
    pub fn next_batch(&self, commit: &Commit, key: &PublicKey) -> (Epoch, Position) {
        let author = self.get(commit.epoch).and_then(|committee| committee.index_of(key));
        (commit.epoch, author.map(|one| commit.state.next_batches[one.get()]).unwrap_or_default())
    }

    /// E8: the key that has taken the place of `key` by the epoch `until`, and since which epoch.
    /// A key that has become a member's again stands for itself.
    pub fn heir(&self, key: PublicKey, until: Epoch) -> Option<(PublicKey, Epoch)> {
        let changes = self.committees.windows(2).take_while(|pair| pair[1].epoch() <= until);
        let last = changes.fold((key, Epoch(0)), |last, pair| {
            if pair[1].index_of(&key).is_some() {
                return (key, Epoch(0));
            }
            pair[0].heir_in(&pair[1], &last.0).map_or(last, |heir| (heir.key, pair[1].epoch()))
        });
        (last.0 != key).then_some(last)
    }

    /// E8: the keys that have been given up for others, and are not members' again.
    pub fn replaced_keys(&self) -> BTreeSet<PublicKey> {
        let known = [self].into_iter().chain(self.ahead.as_deref());
        let pairs = known.flat_map(|lineage| lineage.committees.windows(2));
        // The file has to be taken at its word until the committee before it is known.
        let file = (!self.is_whole()).then_some((None, &self.file));
        let changes = pairs.map(|pair| (Some(&pair[0]), &pair[1])).chain(file);
        let previous = changes.flat_map(|(before, next)| {
            // Only the entry of a new key has been checked.
            let is_new = move |key| before.is_none_or(|before| before.index_of(key).is_none());
            let entries = next.spec().previous_keys.iter();
            entries.filter(move |(key, _)| is_new(key) && next.index_of(key).is_some())
        });
        let previous = previous.map(|(_, old)| old);
        previous.filter(|key| self.newest().index_of(key).is_none()).copied().collect()
    }

    /// Carries `subject`, which is of `epoch`, back to the epoch `since` or to its own if earlier.
    pub fn proof(&self, since: Epoch, epoch: Epoch, subject: Subject) -> Option<Proof> {
        let (first, last) = (self.place(since.min(epoch))?, self.place(epoch)?);
        let epochs = self.ends.get(first..last)?.to_vec();
        Some(Proof { first: Terms::of(self.committees[first].spec()), epochs, subject })
    }

    fn place(&self, epoch: Epoch) -> Option<usize> {
        epoch.0.checked_sub(self.committees[0].epoch().0)?.try_into().ok()
    }

    fn as_in_file(&self, committee: Committee) -> Result<Committee, ForeignCommittee> {
        let (ours, theirs) = (self.file.spec(), committee.spec());
        let same_chain = (&ours.network, ours.shard) == (&theirs.network, theirs.shard);
        if same_chain && ours.epoch != theirs.epoch {
            return Ok(committee);
        }
        if self.file.id() == committee.id() {
            return Ok(self.file.clone());
        }
        Err(ForeignCommittee {
            stored: format!("the committee {} of epoch {}", committee.id(), theirs.epoch),
            given: format!(
                "{} (the network, shard, members, suspension settings or limits differ)",
                self.file.id()
            ),
        })
    }
}

impl Checkpoint {
    pub fn at_genesis(committee: &Committee, root: ChainState) -> Self {
        let qc = Arc::new(Qc::genesis(root.block));
        Self { committee: committee.clone(), root: Arc::new(root), qc }
    }
}
