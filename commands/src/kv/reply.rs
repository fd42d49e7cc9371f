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
pub enum Outcome {
    /// The put stored its value.
    Stored(Digest),
    /// The key has no value any more.
    Deleted,
    /// The write changed nothing, because its condition did not hold.
    ConditionFailed,
    /// The write changed nothing, because its request id belongs to another.
    RequestIdReused,
    /// The get found a value.
    Found(Digest),
    /// The get found none.
    NotFound,
    /// The get's block had more to read than fits in memory. Submit it again.
    Busy,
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
