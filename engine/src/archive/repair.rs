//! Finding what is damaged, and putting a peer's copy in its place.
//!
//! R2: a copy counts only if an intact record vouches for it: a later block for a block, a block for its
//! batches, and a manifest for its chunks. A commit is worked out again from the one before it.

use std::ops::RangeInclusive;
use std::sync::Arc;

use super::key::Key;
use super::records::Archive;
use crate::api::{NodeError, Store};
use crate::chain::{ChainState, Commit, Committed, Incident, Lineage, chunk_digest};
use crate::crypto::{Scheme, Verifier};
use crate::io::{Damage, Finding, Piece, Stored, Suspect};
use crate::primitives::{Height, encode};
use crate::types::{Batch, BatchRef, Block, BlockRef, Qc};

/// How many damaged commits in a row can be repaired. It bounds the reads of one check.
const LONGEST_GAP: u64 = 4096;
/// One step of the scrub ends on reaching either.
const SCRUB_BLOCKS: usize = 256;
const SCRUB_BYTES: usize = 1 << 20;

/// The next thing that a damaged height needs.
enum Lack {
    Block(BlockRef),
    Batch(Height, u32, BatchRef),
}

impl Lack {
    fn piece(&self) -> Piece {
        match *self {
            Self::Block(block) => Piece::Block(block.height),
            Self::Batch(height, place, _) => Piece::Batch(height, place),
        }
    }
}

impl<S: Store> Archive<S> {
    /// Takes `copy` if it is what `suspect` lacks, and tells how that stands then.
    pub(super) fn mend(
        &self,
        suspect: &Suspect,
        copy: Option<&[u8]>,
    ) -> Result<Finding, NodeError> {
        let damaged =
            |lacks, error: NodeError| Finding::Damaged { lacks, cause: error.to_string() };
        match suspect {
            Suspect::Chunk(manifest, index) => {
                let (height, digest) =
                    (manifest.height(), manifest.contents.chunks[*index as usize]);
                // Without room for the copy, the chunk stays damaged.
                let copy = copy.filter(|copy| chunk_digest(copy) == digest);
                let refusal =
                    copy.and_then(|copy| self.store.put_chunk(height, *index, copy).err());
                let error = self.read_chunk(&manifest.contents, *index).err();
                let error = error.map(|error| refusal.map_or(error, NodeError::store));
                let piece = Some(Piece::Chunk(height, *index));
                Ok(error.map_or(Finding::Whole, |error| damaged(piece, error)))
            }
            Suspect::Block(height, lineage, scheme) => {
                if let Some(copy) = copy
                    && let Some((Some(lack), _)) = self.diagnose(*height, lineage)
                {
                    self.restore(&lack, copy, lineage, *scheme)?;
                }
                if let Some((lack, error)) = self.diagnose(*height, lineage) {
                    return Ok(damaged(lack.map(|lack| lack.piece()), error));
                }
                self.restore_incident(*height)?;
                Ok(Finding::Whole)
            }
        }
    }

    /// A copy for a peer, or nothing if it is not here.
    pub(super) fn copy_of(&self, piece: Piece) -> Option<Vec<u8>> {
        let committed = |height| self.holds(height).then(|| self.committed(height).ok()).flatten();
        match piece {
            Piece::Block(height) => {
                committed(height).map(|one| encode(&(&one.block, &one.commit.qc)))
            }
            Piece::Batch(height, place) => {
                let Committed { commit, block } = committed(height)?;
                let batch = self.batch(commit.epoch, block.payload.get(place as usize)?);
                Some(encode(&self.noting(Damage::Block(height), batch).ok()?))
            }
            Piece::Chunk(height, index) => {
                let chunk = self.store.get_chunk(height, index).map_err(NodeError::store);
                self.noting(Damage::Chunk(height, index), chunk).ok()?.map(Vec::from)
            }
        }
    }

    /// Reads the first few of `heights`, so that any damage is noted. Tells where to go on.
    pub(super) fn scrub(&self, heights: RangeInclusive<u64>) -> Height {
        let (mut next, mut bytes) = (Height(*heights.start()).max(self.oldest()), 0);
        for height in (next.0..=*heights.end()).map(Height).take(SCRUB_BLOCKS) {
            if let Ok(committed) = self.committed(height) {
                bytes += committed.block.payload_footprint();
                self.batches(&committed).ok();
                if !self.has_incident_of(&committed) {
                    self.note(Damage::Block(height));
                }
            }
            next = height.next();
            if bytes >= SCRUB_BYTES {
                break;
            }
        }
        next
    }

    /// `None` if all that belongs to `height` can be read, or none of it should be here.
    fn diagnose(&self, height: Height, lineage: &Lineage) -> Option<(Option<Lack>, NodeError)> {
        let found = match self.read_committed(height) {
            Ok(Committed { commit, block }) => {
                (0..).zip(&block.payload).find_map(|(place, one)| {
                    let error = self.batch(commit.epoch, one).err()?;
                    Some((Some(Lack::Batch(height, place, *one)), error))
                })
            }
            Err(error) => Some((self.block_to_fetch(height, lineage).map(Lack::Block), error)),
        };
        found.filter(|_| self.holds(height))
    }

    /// Ids lead down from the first intact commit, and states up from the last one below. So the
    /// highest missing block comes first, and then the block of the lowest missing commit.
    fn block_to_fetch(&self, height: Height, lineage: &Lineage) -> Option<BlockRef> {
        let mut above = (height.0..height.0 + LONGEST_GAP).map(Height);
        let mut block = above.find_map(|one| self.commit(one).ok())?.state.block;
        loop {
            let (epoch, below) = (lineage.committee_at(block.height).epoch(), block.height.0 - 1);
            let Ok(stored) = self.require::<Block>(Key::block(epoch, &block)) else {
                return Some(block);
            };
            if block.height <= height && (below == 0 || self.commit(Height(below)).is_ok()) {
                return Some(block);
            }
            if block.height <= self.oldest() {
                return None;
            }
            // The first block of an epoch follows its genesis, and not the block before it.
            let end = lineage.last_block(lineage.committee_at(Height(below)).epoch());
            block = end.filter(|end| end.height.0 == below).unwrap_or(stored.parent());
        }
    }

    /// Ignores a false copy.
    fn restore(
        &self,
        lack: &Lack,
        copy: &[u8],
        lineage: &Lineage,
        scheme: Scheme,
    ) -> Result<(), NodeError> {
        let committee = lineage.committee_at(lack.piece().height());
        let (epoch, mut verifier) = (
            committee.epoch(),
            Verifier::new(committee.clone(), scheme, Some(lineage.genesis(committee))),
        );
        let mut items = Vec::new();
        match lack {
            Lack::Batch(_, _, wanted) => {
                if let Ok(batch) = borsh::from_slice::<Arc<Batch>>(copy)
                    && batch.reference == *wanted
                    && verifier.batches([&*batch])
                {
                    items.push((epoch, Stored::Batch(batch)));
                }
            }
            Lack::Block(wanted) => {
                if let Ok((block, qc)) = borsh::from_slice::<(Arc<Block>, Arc<Qc>)>(copy)
                    && [block.reference(), qc.block] == [*wanted; 2]
                    && verifier.qc(&qc)
                    // Its id does not cover these signatures.
                    && verifier.qc(&block.certificates.qc)
                {
                    items.push((epoch, Stored::Block(block.clone())));
                    if let Some(parent) = self.state_before(wanted.height, lineage) {
                        let (state, dummies) = parent.child(committee, &block);
                        let commit = Commit { epoch, qc, state: Arc::new(state), dummies };
                        items.push((epoch, Stored::Commit(Arc::new(commit))));
                    }
                }
            }
        }
        if items.is_empty() { Ok(()) } else { self.append(&items).and_then(|()| self.sync()) }
    }

    fn state_before(&self, height: Height, lineage: &Lineage) -> Option<Arc<ChainState>> {
        if height == Height(1) {
            return Some(Arc::new(ChainState::genesis(lineage.origin()?)));
        }
        let commit = self.commit(Height(height.0 - 1)).ok()?;
        Some(self.checkpoint_after(lineage, &commit).ok()?.root)
    }

    fn has_incident_of(&self, committed: &Committed) -> bool {
        let stored = || self.require::<Incident>(Key::Incident(committed.height()));
        committed.incident().is_none_or(|_| stored().is_ok())
    }

    fn restore_incident(&self, height: Height) -> Result<(), NodeError> {
        let committed = self.read_committed(height).ok().filter(|one| !self.has_incident_of(one));
        let Some(incident) = committed.and_then(|one| one.incident()) else { return Ok(()) };
        self.persist(incident.epoch, Stored::Incident(Box::new(incident)))
    }
}
