//! The counters of the protocol, each a type of its own so that none is taken for another.

use std::fmt;
use std::iter::Sum;
use std::ops::{Add, AddAssign, Sub, SubAssign};

use borsh::{BorshDeserialize, BorshSerialize};

macro_rules! number {
    ($(#[$doc:meta])* $name:ident($inner:ty)) => {
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash)]
        #[derive(BorshSerialize, BorshDeserialize)]
        pub struct $name(pub $inner);

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
                self.0.fmt(f)
            }
        }
    };
}

number! {
    /// One leader's turn. View 0 is the genesis.
    View(u64)
}
number! {
    /// A block's place in the chain. The first block has height 1; dummies take no height.
    Height(u64)
}
number! {
    /// The term of one committee.
    Epoch(u64)
}
number! {
    /// One of a network's independent chains.
    Shard(u32)
}
number! {
    /// Voting power. A committee's total always fits, so sums of its members cannot overflow.
    Weight(u64)
}
number! {
    /// A validator's place in its committee's list.
    ValidatorIndex(u16)
}
number! {
    /// Milliseconds since the Unix epoch.
    Timestamp(u64)
}

impl View {
    /// The view after this one.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }
}

impl Height {
    /// The height after this one.
    #[must_use]
    pub fn next(self) -> Self {
        Self(self.0.saturating_add(1))
    }

    /// How many blocks this height is above `lower`, or 0 if it is not.
    pub fn above(self, lower: Self) -> u64 {
        self.0.saturating_sub(lower.0)
    }
}

impl ValidatorIndex {
    /// The index for use with a slice.
    pub fn get(self) -> usize {
        self.0.into()
    }
}

impl Add for Weight {
    type Output = Self;
    fn add(self, other: Self) -> Self {
        Self(self.0 + other.0)
    }
}

impl Sub for Weight {
    type Output = Self;
    fn sub(self, other: Self) -> Self {
        Self(self.0 - other.0)
    }
}

impl AddAssign for Weight {
    fn add_assign(&mut self, other: Self) {
        *self = *self + other;
    }
}

impl SubAssign for Weight {
    fn sub_assign(&mut self, other: Self) {
        *self = *self - other;
    }
}

impl Sum for Weight {
    fn sum<I: Iterator<Item = Self>>(weights: I) -> Self {
        weights.fold(Self(0), Add::add)
    }
}
