//! A set of a committee's validators.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};

use super::numbers::ValidatorIndex;

/// A set of validator indexes below 256, so that nobody can be in it twice.
#[derive(Clone, Copy, Default, PartialEq, Eq, Hash, BorshSerialize, BorshDeserialize)]
pub struct Members([u64; 4]);

impl Members {
    /// Whether `validator` is in the set.
    pub fn contains(&self, validator: ValidatorIndex) -> bool {
        let word = self.0.get(validator.get() / 64);
        word.is_some_and(|word| word >> (validator.0 % 64) & 1 == 1)
    }

    /// Adds a member of the committee, and tells whether it is new to the set.
    pub(crate) fn insert(&mut self, validator: ValidatorIndex) -> bool {
        let new = !self.contains(validator);
        self.0[validator.get() / 64] |= 1 << (validator.0 % 64);
        new
    }

    pub(crate) fn remove(&mut self, validator: ValidatorIndex) {
        self.0[validator.get() / 64] &= !(1 << (validator.0 % 64));
    }

    /// Those who are not in `others`.
    pub(crate) fn without(self, others: impl Into<Self>) -> Self {
        let others = others.into();
        Self(std::array::from_fn(|word| self.0[word] & !others.0[word]))
    }

    /// How many there are.
    pub fn len(&self) -> usize {
        self.0.iter().map(|word| word.count_ones() as usize).sum()
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.0 == [0; 4]
    }

    /// The indexes, lowest first.
    pub fn iter(&self) -> impl Iterator<Item = ValidatorIndex> + use<> {
        (0..).zip(self.0).flat_map(|(place, mut word): (u16, u64)| {
            std::iter::from_fn(move || {
                let bit = (word != 0).then(|| word.trailing_zeros() as u16)?;
                word &= word - 1;
                Some(ValidatorIndex(place * 64 + bit))
            })
        })
    }
}

impl Extend<ValidatorIndex> for Members {
    /// # Panics
    /// On an index of 256 or more, which no committee has.
    fn extend<I: IntoIterator<Item = ValidatorIndex>>(&mut self, validators: I) {
        for validator in validators {
            self.insert(validator);
        }
    }
}

impl FromIterator<ValidatorIndex> for Members {
    fn from_iter<I: IntoIterator<Item = ValidatorIndex>>(validators: I) -> Self {
        let mut members = Self::default();
        members.extend(validators);
        members
    }
}

impl From<ValidatorIndex> for Members {
    fn from(validator: ValidatorIndex) -> Self {
        Self::from_iter([validator])
    }
}

impl fmt::Debug for Members {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_set().entries(self.iter().map(|validator| validator.0)).finish()
    }
}
