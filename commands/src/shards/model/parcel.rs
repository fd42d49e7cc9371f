//! What one shard states to another, and how that is proved.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};

use super::channel::{Marks, Route};
use super::limits::{LARGE_BATCH_BYTES, PARCEL_BYTES, WINDOW_BATCHES};
use super::merkle::{self, Path};
use super::numbers::Numbers;
use crate::{
    Bytes, Committee, Digest, Epoch, Height, PublicKey, Shard, SignRequest, Signature,
    ValidatorIndex, Weight,
};

/// Encoded items. They are decoded only once their origin is proved.
pub type Batch = Bytes;

/// One shard's side of its dealings with another, after a block that changed it. The leaves of one
/// block are under one root, which each validator signs once.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Leaf {
    pub from: Shard,
    pub to: Shard,
    pub height: Height,
    /// How many batches may be taken, and the head of their hash chain.
    pub offered: u64,
    pub head: Digest,
    /// How many there are, with those that wait behind the window.
    pub total: u64,
    /// How many of the other's batches have been applied here.
    pub received: u64,
    /// The first of them whose messages were not taken, since this shard had closed.
    pub refused_from: Option<u64>,
    /// The other's epoch that is trusted here.
    pub knows: Epoch,
    pub route: Route,
    /// The id of the other's first committee and its numbers, if this shard has founded it.
    pub founds: Option<(Digest, Numbers)>,
}

impl Leaf {
    pub fn digest(&self) -> Digest {
        Digest::of("rota shards leaf", self)
    }

    pub fn root(&self, path: &Path) -> Digest {
        merkle::climb(self.digest(), path)
    }

    pub fn marks(&self) -> Marks {
        Marks { acknowledged: self.received, epoch: self.knows, route: self.route }
    }
}

/// The head of a hash chain after the batch with this digest.
pub fn extend(head: Digest, batch: Digest) -> Digest {
    Digest::of("rota shards chain", &(head, batch))
}

/// A leaf, and a run of the batches that it offers. The run may be empty.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Parcel {
    pub leaf: Leaf,
    pub path: Path,
    /// The number of the first batch, and the chain's head before it.
    pub first: u64,
    pub base: Digest,
    pub batches: Vec<Batch>,
    /// The digests of the batches from there to the leaf's head.
    pub rest: Vec<Digest>,
}

impl Parcel {
    /// The key stands for a prefix, which would cost a copy or break up blake3's wide runs.
    pub fn digest_of(batch: &Batch) -> Digest {
        Digest(blake3::keyed_hash(b"rota shards batch of mail items.", batch).into())
    }

    /// The root that vouches for all of it, unless its batches are not those of its leaf.
    pub fn root(&self) -> Option<Digest> {
        let count = (self.batches.len() + self.rest.len()) as u64;
        // One that is too large to be ordered would pass for being on its way, in place of the true ones.
        let bytes = self.batches.iter().map(|batch| batch.len()).sum::<usize>();
        let is_shaped = count <= WINDOW_BATCHES
            && (bytes <= PARCEL_BYTES || self.batches.len() == 1)
            && self.path.len() <= 32
            && self.first.checked_add(count) == Some(self.leaf.offered);
        let digests = self.batches.iter().map(Self::digest_of).chain(self.rest.iter().copied());
        (is_shaped && digests.fold(self.base, extend) == self.leaf.head)
            .then(|| self.leaf.root(&self.path))
    }

    pub fn numbered(&self) -> impl Iterator<Item = (u64, &Batch)> {
        (self.first..=u64::MAX).zip(&self.batches)
    }

    /// Whose turn it is to carry it, for [`Route::helper`].
    pub fn turn(&self) -> u64 {
        match &self.batches[..] {
            [only] if only.len() >= LARGE_BATCH_BYTES => self.first,
            _ => 0,
        }
    }

    /// Drops the first `count` batches.
    pub fn skip(&mut self, count: usize) {
        let skipped = self.batches.drain(..count);
        self.base = skipped.map(|batch| Self::digest_of(&batch)).fold(self.base, extend);
        self.first += count as u64;
    }

    /// About what it takes in memory.
    pub fn footprint(&self) -> usize {
        let batches = self.batches.iter().map(|batch| batch.len() + 64).sum::<usize>();
        batches + 33 * (self.rest.len() + self.path.len()) + size_of::<Self>()
    }
}

/// Signatures of one root by more than a third of a committee, so by an honest validator. That one
/// has applied a committed block that gave the root.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Seal(pub Vec<(ValidatorIndex, Signature)>);

/// Signatures that have held lately. All the parcels of one block come with the same few. It has whole
/// signatures, not roots, so that a node gives the same verdict with it as without.
#[derive(Default)]
pub struct Verified(BTreeSet<Digest>);

impl Verified {
    const MOST: usize = 4096;

    fn check(
        &mut self,
        committee: &Committee,
        root: Digest,
        signed: &(ValidatorIndex, Signature),
    ) -> bool {
        let id = Digest::of("rota shards signature", &(committee.id(), root, signed));
        if self.0.len() >= Self::MOST {
            self.0.clear();
        }
        let key = &committee.validator(signed.0).key;
        self.0.contains(&id)
            || (Seal::is_signed(committee, root, key, &signed.1) && self.0.insert(id))
    }
}

impl Seal {
    pub fn holds(&self, committee: &Committee, root: Digest, verified: &mut Verified) -> bool {
        let signers = || self.0.iter().map(|(index, _)| *index);
        let is_set = signers().is_sorted_by(|one, next| one < next)
            && signers().all(|index| committee.has(index));
        is_set
            && Self::suffice(committee, signers())
            && self.0.iter().all(|signed| verified.check(committee, root, signed))
    }

    /// Whether these distinct members include an honest one.
    pub fn suffice(committee: &Committee, members: impl Iterator<Item = ValidatorIndex>) -> bool {
        let members = members.filter(|index| committee.has(*index));
        committee.exceeds_third(members.map(|one| committee.validator(one).weight).sum::<Weight>())
    }

    pub fn is_signed(
        committee: &Committee,
        root: Digest,
        key: &PublicKey,
        signature: &Signature,
    ) -> bool {
        key.verifies(&SignRequest::mail_message(committee.id(), root), signature)
    }
}

/// Signs as the host's signer does when it is asked for [`SignRequest::Mail`].
#[cfg(any(test, feature = "sim"))]
pub fn sign(
    signer: &dyn crate::Signer,
    committee: &Committee,
    root: Digest,
) -> Result<Signature, crate::BoxError> {
    signer.sign(&SignRequest::mail_message(committee.id(), root))
}
