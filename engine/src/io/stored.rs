//! The records that the engine stores.

use std::sync::Arc;

use crate::chain::{
    Commit, CommitProof, Endorsement, Incident, Manifest, NextCommittee, SnapshotId,
};
use crate::committee::CommitteeSpec;
use crate::primitives::{Height, PublicKey};
use crate::safety::VotingRecord;
use crate::types::{Batch, Block, Certificates, Evidence};

/// Something to store. It is stored under an epoch.
#[derive(Clone, Debug)]
pub(crate) enum Stored {
    /// Whose store it is, behind the format version. A voting record protects only one key.
    Owner(PublicKey),
    /// The committee of epoch 0.
    Origin(Arc<CommitteeSpec>),
    /// The proof that the epoch ended.
    End(Arc<CommitProof>),
    Voting(VotingRecord),
    Certificates(Certificates),
    Block(Arc<Block>),
    Batch(Arc<Batch>),
    /// A batch that is kept only for a vote on a block at this height, and is pruned with it.
    BlockBatch(Height, Arc<Batch>),
    Commit(Arc<Commit>),
    /// It names its epoch until the chain holds it (E7).
    Evidence(Box<Evidence>),
    Incident(Box<Incident>),
    /// The next committee as it stands from a block on.
    NextCommittee(Height, Option<Arc<NextCommittee>>),
    Snapshot(Arc<Manifest>),
    Endorsement(Arc<Endorsement>),
    /// The last snapshot that the application could not import.
    Refused(SnapshotId),
    /// The first block that is still held.
    Oldest(Height),
}

impl Stored {
    /// What makes a fetched snapshot the end of the stored chain. Whatever part of it survives a
    /// crash, the first shows what is missing.
    pub fn installing(manifest: &Arc<Manifest>) -> [Self; 3] {
        let commit = manifest.contents.commit.clone();
        [
            Self::Snapshot(manifest.clone()),
            Self::Oldest(manifest.height().next()),
            Self::Commit(commit),
        ]
    }
}
