//! What shards say to each other in order, and the transactions that bring it.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::directory::{Charter, Listed};
use super::parcel::{Parcel, Seal};
use crate::{Bytes, Shard, ValidatorIndex};

/// One thing in a batch.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Item {
    /// The application's.
    Message(Bytes) = 0,
    /// From a closed shard to its heir: a message of its own that the given shard did not take.
    Bounced(Shard, Bytes) = 1,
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

impl Item {
    /// What precedes the bytes of an encoded [`Message`](Self::Message) of this length.
    pub fn message_head(length: usize) -> [u8; 5] {
        let [a, b, c, d] = (length as u32).to_le_bytes();
        [0, a, b, c, d]
    }

    /// The items of `batch`, as far as they can be read. Only a hostile shard sends others. Messages
    /// are not copied.
    pub fn all_in(batch: &Bytes) -> impl Iterator<Item = Self> {
        let mut rest = &batch[..];
        std::iter::from_fn(move || {
            let &[0, a, b, c, d, ref tail @ ..] = rest else {
                return Self::deserialize(&mut rest).ok();
            };
            let bytes;
            (bytes, rest) = tail.split_at_checked(u32::from_le_bytes([a, b, c, d]) as usize)?;
            Some(Self::Message(batch.slice_ref(bytes)))
        })
    }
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shards::model::encode;

    #[test]
    fn messages_are_written_and_read_in_place_as_borsh_has_them() {
        let items = [Item::Message("ab".into()), Item::Call, Item::Message(Bytes::new())];
        let encoded = items.each_ref().map(encode);
        assert_eq!(encoded[0], [&Item::message_head(2)[..], b"ab"].concat());
        let read = |bytes: &[u8]| -> Vec<_> {
            Item::all_in(&Bytes::copy_from_slice(bytes)).map(|item| encode(&item)).collect()
        };
        assert_eq!(read(&encoded.concat()), encoded);
        assert!(read(&encoded[0][..6]).is_empty());
    }
}
