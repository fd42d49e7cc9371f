//! What the store counts.

use borsh::{BorshDeserialize, BorshSerialize};

/// How many transactions of each sort the chain has ordered. The root covers them.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Counters {
    /// Those of kind 0.
    pub opaque: u64,
    /// Operations and approvals, whatever their outcome.
    pub operations: u64,
    /// All others.
    pub malformed: u64,
}
