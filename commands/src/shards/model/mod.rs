//! The layer's data and the pure functions that check it.

mod channel;
mod directory;
mod item;
pub(super) mod limits;
pub(super) mod merkle;
mod numbers;
mod parcel;
mod pedigree;

pub(super) use channel::{Channel, Marks, Route, Sealed};
pub(super) use directory::{Charter, Closure, Directory, Entry, Listed};
pub use directory::{Genesis, GenesisError};
pub(super) use item::{Arrival, Item};
#[cfg(test)]
pub(super) use numbers::Numbers;
#[cfg(any(test, feature = "sim"))]
pub(super) use parcel::sign;
pub(super) use parcel::{Batch, Leaf, Parcel, Seal, Verified, extend};
#[cfg(test)]
pub(super) use pedigree::descend;
pub use pedigree::{ShardProof, ShardProven, ShardTransactionProof};
pub(super) use pedigree::{Step, Steps, descend_along, joint_root, successor};

/// The version of the layer's transactions, notes, records, proofs and files.
pub(super) const FORMAT: u8 = 1;

pub(super) fn encode(value: &impl borsh::BorshSerialize) -> Vec<u8> {
    borsh::to_vec(value).expect("a Vec takes any bytes")
}

/// `value` after the format's version.
pub(super) fn pack(value: &impl borsh::BorshSerialize) -> Vec<u8> {
    encode(&(FORMAT, value))
}

/// The inverse of [`pack`].
pub(super) fn unpack<T: borsh::BorshDeserialize>(bytes: &[u8]) -> std::io::Result<T> {
    match bytes {
        [FORMAT, rest @ ..] => borsh::from_slice(rest),
        [other, ..] => Err(std::io::Error::other(format!(
            "it has format {other}, and this release reads only {FORMAT}"
        ))),
        [] => Err(std::io::ErrorKind::UnexpectedEof.into()),
    }
}
