//! What a shard keeps of its dealings with another.

use borsh::{BorshDeserialize, BorshSerialize};

use super::merkle::Path;
use super::numbers::Numbers;
use super::parcel::{Batch, Leaf};
use crate::{Committee, Digest, Epoch, Shard, ValidatorIndex};

/// The validator on each side that carries a pair's mail, both ways. Both sides take the greatest
/// route that they have seen, and a parcel that gets through by another way makes a greater one.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize,
)]
pub struct Route {
    generation: u64,
    /// In the shard with the lower number, and in the other.
    carriers: [u32; 2],
}

impl Route {
    /// It spreads a shard's pairs over its validators.
    fn first(one: Shard, other: Shard) -> Self {
        Self { generation: 0, carriers: [one.max(other).0.saturating_sub(1), one.min(other).0] }
    }

    /// The member of `committee` that deals with shard `other`.
    pub fn carrier(&self, committee: &Committee, other: Shard) -> ValidatorIndex {
        self.helper(committee, other, 0)
    }

    /// The member that stands in for that one for a large batch of this `number`. Taking those in
    /// turn spreads a busy pair's bytes over all uplinks.
    pub fn helper(&self, committee: &Committee, other: Shard, number: u64) -> ValidatorIndex {
        let carrier = self.carriers[usize::from(committee.spec().shard > other)];
        ValidatorIndex((number.wrapping_add(carrier.into()) % committee.size() as u64) as u16)
    }

    /// The route to take after these two have carried a parcel that was sent under this one.
    pub fn through(self, mut ends: [(&Committee, ValidatorIndex); 2]) -> Self {
        ends.sort_by_key(|(committee, _)| committee.spec().shard);
        let [(low, _), (high, _)] = ends;
        let usual = [self.carrier(low, high.spec().shard), self.carrier(high, low.spec().shard)];
        let actual = ends.map(|(_, carrier)| carrier);
        if actual == usual {
            return self;
        }
        let carriers = actual.map(|carrier| carrier.0.into());
        Self { generation: self.generation.saturating_add(1), carriers }
    }
}

/// What a shard has heard from another, batches apart. Each only rises.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Marks {
    /// How many of this shard's batches the other has applied. They are trimmed.
    pub acknowledged: u64,
    /// This shard's epoch that the other trusts.
    pub epoch: Epoch,
    pub route: Route,
}

impl Marks {
    pub fn join(self, other: Self) -> Self {
        Self {
            acknowledged: self.acknowledged.max(other.acknowledged),
            epoch: self.epoch.max(other.epoch),
            route: self.route.max(other.route),
        }
    }
}

/// A batch in an outbox.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
pub struct Sealed {
    /// The chain's head before it.
    pub base: Digest,
    pub digest: Digest,
    pub batch: Batch,
}

#[derive(Clone, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Channel {
    /// How many batches have been sent, and the head of their chain.
    pub total: u64,
    pub head: Digest,
    /// The size of those that are not trimmed.
    pub bytes: u64,
    /// How many must be acknowledged before no message can come back any more.
    pub owed: u64,
    /// Whether the application waits to hear of room.
    pub was_full: bool,
    /// The answer to the other's last offer, while the outbox is too full for it.
    pub answer: Option<(u64, bool)>,
    pub heard: Marks,
    /// How many batches the other has said that it has sent, and how many have been applied.
    pub announced: u64,
    pub received: u64,
    /// The size of those that wait for their turn.
    pub early_bytes: u64,
    /// As in the leaf.
    pub refused_from: Option<u64>,
    pub founds: Option<(Digest, Numbers)>,
    /// The last leaf and its path. Any validator can sign for it at any time.
    pub stated: Option<(Leaf, Path)>,
}

impl Channel {
    pub fn new(own: Shard, other: Shard) -> Self {
        let heard = Marks { route: Route::first(own, other), ..Marks::default() };
        Self { heard, ..Self::default() }
    }

    /// Whether this shard, which is in `epoch`, must keep trying until it hears from the other.
    pub fn waits(&self, epoch: Epoch, other_has_closed: bool) -> bool {
        let is_unheard = self.heard.acknowledged < self.total;
        match self.refused_from {
            // A shard that has closed stays until it has all that was sent in ignorance of that.
            Some(_) => is_unheard || self.received < self.announced,
            // One that the other has left only answers: the other may be gone.
            None => !other_has_closed && (is_unheard || self.heard.epoch < epoch),
        }
    }
}
