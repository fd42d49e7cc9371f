//! A committee that has passed its checks: weights, quorums and leaders.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::check::{self, CommitteeError, Place};
use super::schedule::Schedule;
use super::spec::{CommitteeSpec, Limits, Validator};
use super::terms::Terms;
use crate::primitives::{Digest, Epoch, Members, PublicKey, ValidatorIndex, View, Weight};

/// A checked committee. Cloning it is cheap.
#[derive(Clone)]
pub struct Committee(Arc<Inner>);

impl PartialEq for Committee {
    fn eq(&self, other: &Self) -> bool {
        self.spec() == other.spec()
    }
}

impl Eq for Committee {}

impl std::fmt::Debug for Committee {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "the {} validators of epoch {} ({:?})", self.size(), self.epoch(), self.id())
    }
}
struct Inner {
    spec: CommitteeSpec,
    id: Digest,
    total: Weight,
    schedule: Schedule,
    by_key: BTreeMap<PublicKey, ValidatorIndex>,
}

impl Committee {
    /// Checks `spec`.
    ///
    /// # Errors
    /// The first fault found, with its place.
    pub fn new(spec: CommitteeSpec) -> Result<Self, CommitteeError> {
        check::check(&spec)?;
        let weights: Vec<_> = spec.validators.iter().map(|one| one.weight).collect();
        let keys = spec.validators.iter().map(|one| one.key);
        Ok(Self(Arc::new(Inner {
            id: Terms::of(&spec).id(),
            total: weights.iter().copied().sum(),
            schedule: Schedule::new(&weights),
            by_key: keys.zip((0..).map(ValidatorIndex)).collect(),
            spec,
        })))
    }

    /// Checks `spec` as the committee that follows this one.
    ///
    /// # Errors
    /// If it is invalid, is not of the next epoch of the same network and shard, or gives a new member a
    /// previous key that does not leave this committee.
    pub fn successor(&self, spec: CommitteeSpec) -> Result<Self, CommitteeError> {
        let ours = self.spec();
        let next = ours.epoch.0.checked_add(1).map(Epoch);
        let (setting, must_be) = if spec.network != ours.network {
            ("network", format!("{:?}", ours.network))
        } else if spec.shard != ours.shard {
            ("shard", ours.shard.to_string())
        } else if Some(spec.epoch) != next {
            ("epoch", format!("the one after {}", ours.epoch))
        } else {
            let next = Self::new(spec)?;
            return check::check_rotations(ours, next.spec()).map(|()| next);
        };
        let cause = format!("{setting} must be {must_be} in the next committee");
        Err(CommitteeError { place: Place::Setting(setting), cause })
    }

    /// Its term.
    pub fn epoch(&self) -> Epoch {
        self.0.spec.epoch
    }

    /// The members and settings.
    pub fn spec(&self) -> &CommitteeSpec {
        &self.0.spec
    }

    /// The hash of all that decides whether a block is valid: everything but names, addresses and
    /// timeouts. Every signature covers it.
    pub fn id(&self) -> Digest {
        self.0.id
    }

    /// How many validators there are.
    pub fn size(&self) -> usize {
        self.0.spec.validators.len()
    }

    /// Every validator's index.
    pub fn indexes(&self) -> impl Iterator<Item = ValidatorIndex> + Clone + use<> {
        (0..self.size() as u16).map(ValidatorIndex)
    }

    /// Whether `index` belongs to a member.
    pub fn has(&self, index: ValidatorIndex) -> bool {
        index.get() < self.size()
    }

    /// The member at `index`.
    ///
    /// # Panics
    /// If there is none. Indexes in committed blocks and in events are always members'.
    pub fn validator(&self, index: ValidatorIndex) -> &Validator {
        &self.0.spec.validators[index.get()]
    }

    /// The index of the member with `key`.
    pub fn index_of(&self, key: &PublicKey) -> Option<ValidatorIndex> {
        self.0.by_key.get(key).copied()
    }

    /// The index here of the member of the `next` committee that has `key` there, and may have had
    /// another here. A newcomer has none.
    pub fn index_before(&self, next: &Self, key: &PublicKey) -> Option<ValidatorIndex> {
        next.index_of(key)?;
        self.index_of(key).or_else(|| self.index_of(next.spec().previous_keys.get(key)?))
    }

    /// The member that states `key` as its previous one, unless `key` is still a member's.
    pub fn heir_of(&self, key: &PublicKey) -> Option<&Validator> {
        let CommitteeSpec { validators, previous_keys, .. } = self.spec();
        let heir = validators.iter().find(|one| previous_keys.get(&one.key) == Some(key));
        heir.filter(|_| self.index_of(key).is_none())
    }

    /// The member of the `next` committee that takes the place of `key` under another (E8).
    pub(crate) fn heir_in<'a>(&self, next: &'a Self, key: &PublicKey) -> Option<&'a Validator> {
        let CommitteeSpec { validators, previous_keys, .. } = next.spec();
        let is_new = |one: &&Validator| self.index_of(&one.key).is_none();
        validators.iter().filter(is_new).find(|one| previous_keys.get(&one.key) == Some(key))
    }

    /// Whose turn `view` is, whether or not it is suspended.
    pub fn leader(&self, view: View) -> ValidatorIndex {
        self.0.schedule.leader(view)
    }

    /// The weight of all members.
    pub fn total_weight(&self) -> Weight {
        self.0.total
    }

    /// The least weight that is more than two thirds of the total.
    pub fn quorum(&self) -> Weight {
        Weight((u128::from(self.0.total.0) * 2 / 3 + 1) as u64)
    }

    /// Whether `weight` is more than a third of the total, and so includes an honest validator.
    pub fn exceeds_third(&self, weight: Weight) -> bool {
        u128::from(weight.0) * 3 > u128::from(self.0.total.0)
    }

    /// Whether `weight` is under a third of the total: as much as may be faulty, or suspended.
    pub fn is_under_third(&self, weight: Weight) -> bool {
        u128::from(weight.0) * 3 < u128::from(self.0.total.0)
    }

    /// Whether the members that `agree` hold more than a third, so that one of them is honest.
    pub(crate) fn vouches(&self, agree: impl Fn(&PublicKey) -> bool) -> bool {
        let members = self.spec().validators.iter().filter(|member| agree(&member.key));
        self.exceeds_third(members.map(|member| member.weight).sum())
    }

    pub(crate) fn weight(&self, index: ValidatorIndex) -> Weight {
        self.validator(index).weight
    }

    pub(crate) fn weight_of(&self, members: Members) -> Weight {
        members.iter().map(|index| self.weight(index)).sum()
    }

    pub(crate) fn is_quorum(&self, members: Members) -> bool {
        self.weight_of(members) >= self.quorum()
    }

    /// The most views in a row that can be skipped, whoever is suspended.
    pub(crate) fn longest_skip(&self) -> u64 {
        self.0.schedule.longest_minority_run()
    }

    /// The most transaction bytes in one batch: enough for any transaction, and few enough that
    /// one batch does not hold a link for long.
    pub(crate) fn max_batch_bytes(&self) -> usize {
        let Limits { max_transaction_bytes, max_block_bytes, .. } = self.0.spec.limits;
        max_transaction_bytes.max(512 << 10).min(max_block_bytes) as usize
    }
}
