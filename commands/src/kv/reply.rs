//! What the store answers. Replies never leave the process, so their encoding has no version.

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;
use rota_engine::{Digest, Height};

/// The answer to an [`Operation`](super::Operation).
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Reply {
    /// The block that decided it. For a retry, that is the first attempt's.
    pub height: Height,
    /// What happened.
    pub outcome: Outcome,
    /// The value, if the outcome is [`Outcome::Found`].
    pub value: Bytes,
}

/// What an operation did. A digest is the blake3 hash of a value.
// Request ids store it, so new variants go at the end.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Outcome {
    /// The put stored its value.
    Stored(Digest) = 0,
    /// The key has no value any more.
    Deleted = 1,
    /// The write changed nothing, because its condition did not hold.
    ConditionFailed = 2,
    /// The write changed nothing, because its request id belongs to another.
    RequestIdReused = 3,
    /// The get found a value.
    Found(Digest) = 4,
    /// The get found none.
    NotFound = 5,
    /// The get's block had more to read than fits in memory. Submit it again.
    Busy = 6,
}

impl Reply {
    /// Reads one of the replies in a [`Receipt`](rota_engine::Receipt).
    pub fn decode(encoded: &Bytes) -> Option<Self> {
        let mut rest = &encoded[..];
        let (height, outcome) = BorshDeserialize::deserialize(&mut rest).ok()?;
        Some(Self { height, outcome, value: encoded.slice_ref(rest) })
    }
}

pub(super) fn encode(height: Height, outcome: Outcome, value: &[u8]) -> Bytes {
    let head = borsh::to_vec(&(height, outcome)).expect("it has a fixed size");
    [&head, value].concat().into()
}
