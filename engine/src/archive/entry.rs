//! The records that the engine stores, and their keys.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::chain::ChainState;
use crate::encoding::encode;
use crate::safety::VotingRecord;
use crate::types::{BatchRef, Block, Certificates, Position, Qc};
use crate::{
    Batch, BlockRef, Committee, Digest, Dummy, Epoch, Evidence, Height, PublicKey, Record,
    ValidatorIndex,
};

/// The version of the keys and values in this file.
pub(super) const FORMAT_VERSION: u16 = 1;

/// Something to store.
#[derive(Clone, Debug)]
pub(crate) enum Entry {
    /// The version and the [`Owner`].
    Owner(Owner),
    Voting(VotingRecord),
    Certificates(Certificates),
    Block(Arc<Block>),
    Batch(Arc<Batch>),
    Commit(Arc<Commit>),
    Evidence(Box<Evidence>),
}

/// Whose store it is. A voting record protects only the key and the committee that it was kept for.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Owner {
    pub key: PublicKey,
    pub committee: Digest,
}

/// Marks a stored block as committed. Its batches are stored before it.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub(crate) struct Commit {
    pub epoch: Epoch,
    pub qc: Arc<Qc>,
    pub state: Arc<ChainState>,
    pub dummies: Vec<Dummy>,
}

impl Entry {
    pub fn record(&self, committee: &Committee) -> Record {
        let epoch = committee.spec().epoch;
        let (key, value) = match self {
            Self::Owner(owner) => (Key::Owner, encode(&(FORMAT_VERSION, owner))),
            Self::Voting(record) => (Key::Voting, encode(record)),
            Self::Certificates(highest) => (Key::Certificates(epoch), encode(highest)),
            Self::Block(block) => (Key::block(epoch, &block.reference()), encode(block)),
            Self::Batch(batch) => (Key::batch(epoch, &batch.reference), encode(batch)),
            Self::Commit(commit) => (Key::Commit(commit.state.block.height), encode(commit)),
            Self::Evidence(evidence) => (Key::Evidence(epoch, evidence.offender), encode(evidence)),
        };
        Record { key: key.bytes(), value: value.into() }
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum Key {
    Owner,
    Voting,
    Certificates(Epoch),
    Block(Epoch, Height, Digest),
    Batch(Epoch, ValidatorIndex, Position, Digest),
    Commit(Height),
    Evidence(Epoch, ValidatorIndex),
}

impl Key {
    pub fn block(epoch: Epoch, block: &BlockRef) -> Self {
        Self::Block(epoch, block.height, block.id)
    }

    pub fn batch(epoch: Epoch, batch: &BatchRef) -> Self {
        Self::Batch(epoch, batch.author, batch.position, batch.digest)
    }

    /// Numbers are big-endian, so that keys sort as their numbers do.
    pub fn bytes(self) -> Vec<u8> {
        let key = |table: u8, numbers: &[u64], digest: &[u8]| {
            let mut key = Vec::with_capacity(1 + 8 * numbers.len() + digest.len());
            key.push(table);
            key.extend(numbers.iter().flat_map(|number| number.to_be_bytes()));
            key.extend_from_slice(digest);
            key
        };
        match self {
            Self::Owner => key(b'o', &[], &[]),
            Self::Voting => key(b'v', &[], &[]),
            Self::Certificates(epoch) => key(b'q', &[epoch.0], &[]),
            Self::Block(epoch, height, id) => key(b'b', &[epoch.0, height.0], &id.0),
            Self::Batch(epoch, author, Position { incarnation, sequence }, digest) => {
                key(b't', &[epoch.0, author.0.into(), incarnation, sequence], &digest.0)
            }
            Self::Commit(height) => key(b'c', &[height.0], &[]),
            Self::Evidence(epoch, offender) => key(b'e', &[epoch.0, offender.0.into()], &[]),
        }
    }
}
