//! A snapshot as the engine keeps and sends it: the application's bytes in chunks, and a manifest.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::committed::{Commit, NextCommittee};
use super::proof::ResultProof;
use crate::primitives::{Digest, Epoch, Height};
use crate::types::ExecutionResult;

/// Keeps a manifest within a frame, and so a state within 32 GiB.
pub(crate) const MAX_CHUNKS: usize = 1 << 15;

/// How many a node keeps. The one before the newest stays for those who are still fetching it.
pub(crate) const KEPT_SNAPSHOTS: usize = 2;

/// All that it takes to go on from a height without the blocks up to it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Contents {
    pub commit: Arc<Commit>,
    pub result: ExecutionResult,
    /// The next committee, if it had been named by then.
    pub next_committee: Option<Arc<NextCommittee>>,
    pub chunks: Vec<Digest>,
}

/// A snapshot whose result a later block has certified.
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

impl Manifest {
    pub fn height(&self) -> Height {
        self.contents.result.height
    }

    /// It leaves out the certificates, in which honest nodes differ and which prove themselves.
    pub fn id(&self) -> SnapshotId {
        let Contents { commit, result, next_committee, chunks } = &self.contents;
        let named_at = next_committee.as_ref().map(|next_committee| next_committee.height);
        let digest =
            Digest::of("rota snapshot", &(commit.epoch, &commit.dummies, result, named_at, chunks));
        SnapshotId { height: result.height, digest }
    }

    /// Whether the standings, the sequence numbers and the next committee are as its result states.
    pub fn is_consistent(&self) -> bool {
        let Contents { commit, result, next_committee, chunks } = &self.contents;
        self.certificate.header.result.certifies(result)
            && result.chain == commit.state.digest()
            && result.height == commit.state.block.height
            && result.next_committee
                == next_committee.as_ref().map(|next_committee| next_committee.spec.digest())
            && commit.qc.block == commit.state.block
            && chunks.len() <= MAX_CHUNKS
    }
}

pub(crate) fn chunk_digest(chunk: &[u8]) -> Digest {
    Digest(blake3::hash(chunk).into())
}
