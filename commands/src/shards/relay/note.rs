//! What relays send each other, and what they ask of their drivers.

use borsh::{BorshDeserialize, BorshSerialize};

use crate::shards::model::Parcel;
use crate::{Committee, Digest, Epoch, Height, PublicKey, Shard, Signature};

/// A validator's signature of a root, as a member of an epoch's committee.
#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub struct Share {
    pub epoch: Epoch,
    pub root: Digest,
    pub signature: Signature,
    /// Whether it goes to all of the receiver, since the usual route has failed.
    pub is_wide: bool,
}

/// From one shard's relay to another's. It may be lost, repeated or false.
#[derive(Clone, Debug, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Note {
    Share(Share) = 0,
    Parcel(Box<Parcel>) = 1,
    /// The sender has waited too long to hear from the receiver's shard.
    Urge = 2,
    /// The proof that this epoch of the sending shard has ended. A validator that has left the
    /// receiving committee passes it on, once.
    Succession {
        epoch: Epoch,
        proof: Vec<u8>,
        is_passed_on: bool,
    } = 3,
    /// The epoch of the receiving shard that the sender trusts, if it is not the one of that proof.
    Trusts(Epoch) = 4,
}

/// A request for the proof of the block at `height`, which ended `epoch`.
#[derive(Clone, Copy, Debug)]
pub struct Wanted {
    pub height: Height,
    pub epoch: Epoch,
    /// None for the shard's own chain.
    pub(super) to: Option<(Shard, PublicKey)>,
}

#[derive(Debug)]
pub enum Output {
    /// To the relay of shard `to` on the host with `key`, in the name of shard `from`.
    Send {
        from: Shard,
        to: Shard,
        key: PublicKey,
        note: Note,
    },
    /// A transaction of the reserved kind, with news of this shard.
    Submit(Shard, Vec<u8>),
    Prove(Wanted),
    /// A root, to sign as a member of this committee.
    Sign(Committee, Digest),
}
