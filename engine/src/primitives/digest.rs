//! blake3 hashes.

use std::fmt;

use borsh::{BorshDeserialize, BorshSerialize};

use super::encoding::encode;

/// A blake3 hash. It displays as 64 hex digits.
#[derive(
    Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord, Hash, BorshSerialize, BorshDeserialize,
)]
pub struct Digest(pub [u8; 32]);

impl Digest {
    /// Hashes `value` under the name of its `kind`, so that two kinds never share a hash.
    pub fn of(kind: &str, value: &impl BorshSerialize) -> Self {
        Self(blake3::hash(&encode(&(kind, value))).into())
    }
}

impl fmt::Display for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(self.0))
    }
}

impl fmt::Debug for Digest {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&hex::encode(&self.0[..4]))
    }
}
