//! The records that the engine stores.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::Key;
use crate::chain::ChainState;
use crate::encoding::encode;
use crate::proof::CommitProof;
use crate::safety::VotingRecord;
use crate::snapshot::Manifest;
use crate::types::{Block, Certificates, Qc};
use crate::{
    Batch, Command, CommitteeSpec, Dummy, Epoch, Evidence, Height, PublicKey, Record, Timestamp,
};

/// The version of the engine's keys and values. Raise the journal's version with it: that is the one
/// that an older release reads before it touches a directory.
pub(super) const FORMAT_VERSION: u16 = 1;

/// Something to store. It is stored under an epoch.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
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
    Commit(Arc<Commit>),
    Evidence(Box<Evidence>),
    Incident(Box<Incident>),
    Naming(Arc<Naming>),
    Snapshot(Arc<Manifest>),
    /// The first block that is still held.
    Oldest(Height),
}

/// Marks a stored block as committed. Its batches are stored before it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Commit {
    pub epoch: Epoch,
    pub qc: Arc<Qc>,
    pub state: Arc<ChainState>,
    pub dummies: Vec<Dummy>,
}

/// The next committee, and the block whose execution named it (E1).
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Naming {
    pub height: Height,
    pub spec: CommitteeSpec,
}

/// A committed block that shows a missed turn or carries a command. These are never pruned.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Incident {
    /// The block's height.
    pub height: Height,
    /// Its epoch, to whose committee the indexes refer.
    pub epoch: Epoch,
    /// Its timestamp.
    pub timestamp: Timestamp,
    /// The turns missed just before it.
    pub missed: Vec<Dummy>,
    /// Its commands.
    pub commands: Vec<Command>,
}

/// A validator's first voting record, which says that its key has signed nothing yet.
///
/// Append it to a new store and sync, once in the validator's life. A node whose store has no
/// voting record takes it for lost, and waits until it is safe to sign (S6).
pub fn first_record() -> Record {
    Entry::Voting(VotingRecord::new(Epoch(0))).record(Epoch(0))
}

impl Entry {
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
    pub fn record(&self, epoch: Epoch) -> Record {
        let (key, value) = match self {
            Self::Owner(key) => (Key::Owner, encode(&(FORMAT_VERSION, key))),
            Self::Origin(spec) => (Key::Origin, encode(spec)),
            Self::End(proof) => (Key::End(epoch), encode(proof)),
            Self::Voting(record) => (Key::Voting, encode(record)),
            Self::Certificates(highest) => (Key::Certificates(epoch), encode(highest)),
            Self::Block(block) => (Key::block(epoch, &block.reference()), encode(block)),
            Self::Batch(batch) => (Key::batch(epoch, &batch.reference), encode(batch)),
            Self::Commit(commit) => (Key::Commit(commit.state.block.height), encode(commit)),
            Self::Evidence(evidence) => (Key::Evidence(epoch, evidence.offender), encode(evidence)),
            Self::Incident(incident) => (Key::Incident(incident.height), encode(incident)),
            Self::Naming(naming) => (Key::Naming(epoch), encode(naming)),
            Self::Snapshot(manifest) => (Key::Snapshot(manifest.height()), encode(manifest)),
            Self::Oldest(height) => (Key::Oldest, encode(height)),
        };
        Record { key: key.bytes(), value: value.into() }
    }
}
