//! A snapshot as the engine keeps and sends it: the application's bytes in chunks, and a manifest.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::committed::{Commit, NextCommittee};
use super::proof::ResultProof;
use crate::committee::{Committee, Terms};
use crate::primitives::{Digest, Epoch, Height};
use crate::types::ExecutionResult;

/// Keeps a manifest within a frame, and so a state within 32 GiB.
pub(crate) const MAX_CHUNKS: usize = 1 << 15;

/// How many a node keeps in any case,
pub(crate) const KEPT_SNAPSHOTS: usize = 2;
/// and how many with those that peers are still fetching.
pub(crate) const MAX_OFFERS: usize = 4;

/// All that it takes to go on from a height without the blocks up to it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Contents {
    pub commit: Arc<Commit>,
    pub result: ExecutionResult,
    /// The next committee, if it had been named by then.
    pub next_committee: Option<Arc<NextCommittee>>,
    pub chunks: Vec<Digest>,
}

/// A snapshot, with the first block that certifies its result or a later one.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Manifest {
    pub contents: Contents,
    /// The epoch of that block.
    pub epoch: Epoch,
    pub certificate: ResultProof,
}

/// Names a snapshot. Honest nodes that took one at the same height have the same name for it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub(crate) struct SnapshotId {
    pub height: Height,
    pub digest: Digest,
}

impl Contents {
    /// K2: it leaves out what honest nodes differ in. That is the QC, which proves itself, and the
    /// next committee's names, addresses and timeouts.
    pub fn id(&self) -> SnapshotId {
        let Self { commit, result, next_committee, chunks } = self;
        let named = next_committee.as_ref().map(|next| (next.height, Terms::of(&next.spec).id()));
        let covered = (commit.epoch, &commit.dummies, result.without_committee(), named, chunks);
        SnapshotId { height: result.height, digest: Digest::of("rota snapshot", &covered) }
    }

    /// K3: whether `certified` is its result, or a later one. A leader may pass over any result.
    pub fn is_reached_by(&self, certified: &ExecutionResult) -> bool {
        certified.without_committee() == self.result.without_committee()
            || certified.height > self.result.height
    }
}

impl Manifest {
    pub fn height(&self) -> Height {
        self.contents.result.height
    }

    pub fn id(&self) -> SnapshotId {
        self.contents.id()
    }

    /// Whether the standings, the sequence numbers and the next committee are as its result states,
    /// and its certificate is of an epoch that goes on after its block.
    pub fn is_consistent(&self) -> bool {
        let Contents { commit, result, next_committee, chunks } = &self.contents;
        let is_last = commit.state.is_end();
        self.contents.is_reached_by(&self.certificate.header.result)
            && (self.epoch > commit.epoch || (self.epoch == commit.epoch && !is_last))
            && result.chain == commit.state.digest()
            && result.height == commit.state.block.height
            && result.next_committee
                == next_committee.as_ref().map(|next_committee| next_committee.spec.digest())
            && next_committee.as_ref().is_none_or(|next| Committee::new(next.spec.clone()).is_ok())
            && commit.qc.block == commit.state.block
            && chunks.len() <= MAX_CHUNKS
    }
}

pub(crate) fn chunk_digest(chunk: &[u8]) -> Digest {
    Digest(blake3::hash(chunk).into())
}
