//! What shards say to each other in order, and the transactions that bring it.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::directory::{Charter, Listed};
use super::parcel::{Parcel, Seal};
use crate::{Shard, ValidatorIndex};

/// One thing in a batch.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Item {
    /// The application's.
    Message(Vec<u8>) = 0,
    /// From a closed shard to its heir: a message of its own that the given shard did not take.
    Bounced(Shard, Vec<u8>) = 1,
    /// To a planned child. The acknowledgement shows that its quorum commits.
    Call = 2,
    /// Part of a state, for a child or an heir.
    Piece {
        bytes: Vec<u8>,
        is_last: bool,
    } = 3,
    /// The sender has named its next committee.
    Named(Listed) = 4,
    /// The sender has begun this many foundings, and this one waits.
    Planned(u32, Option<Arc<Charter>>) = 5,
    /// The sender has handed this child its first state.
    Founded(Arc<Charter>) = 6,
    /// The proof that an epoch of some third shard has ended.
    Succession(Shard, Vec<u8>) = 7,
    /// The sender would close into the receiver. The answer repeats the number.
    Offer(u64) = 8,
    Answer {
        offer: u64,
        is_accepted: bool,
    } = 9,
    /// It will not after all.
    Withdrawn = 10,
    /// The sender has closed, having taken the messages of this many of the receiver's batches.
    Closed {
        heir: Shard,
        taken: u64,
    } = 11,
    /// To an heir: nothing more will bounce.
    Settled = 12,
}

/// A transaction of the layer. Each proves itself, whoever submits it.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Arrival {
    /// The index is who brought the parcel, if it came by a detour. That is only the submitter's word,
    /// and affects only the route.
    Delivery(Box<Parcel>, Seal, Option<ValidatorIndex>) = 0,
    /// The proof that a shard's epoch has ended.
    Succession(Shard, Vec<u8>) = 1,
}
