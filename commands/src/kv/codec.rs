//! Records as bytes.

use borsh::{BorshDeserialize, BorshSerialize};

use super::error::KvError;

pub(super) fn encode(record: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(record).expect("records are short")
}

pub(super) fn decode<R: BorshDeserialize>(encoded: &[u8]) -> Result<R, KvError> {
    borsh::from_slice(encoded).map_err(|_| KvError::Damaged("a record cannot be read"))
}
