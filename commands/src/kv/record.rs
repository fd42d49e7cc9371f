//! What the state consists of, and how each part counts towards its root.

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::{Digest, Height, Timestamp};

use super::approval::Approvals;
use super::codec::encode;
use super::commitment::{Commitment, Element};
use super::reply::Outcome;

pub(super) trait Record: BorshSerialize + BorshDeserialize {
    const CLASS: u8;

    fn value_bytes(&self) -> u64 {
        0
    }
}

/// Stands for the value of a key.
#[derive(Clone, Copy, PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Entry {
    pub digest: Digest,
    pub length: u64,
}

impl Entry {
    pub fn of(value: &[u8]) -> Self {
        Self { digest: Digest(blake3::hash(value).into()), length: value.len() as u64 }
    }
}

impl Record for Entry {
    const CLASS: u8 = 0;

    fn value_bytes(&self) -> u64 {
        self.length
    }
}

/// What is remembered under a request id.
#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Request {
    /// The hash of what was asked.
    pub fingerprint: Digest,
    pub height: Height,
    pub outcome: Outcome,
    pub expires: Timestamp,
}

impl Record for Request {
    const CLASS: u8 = 1;
}

impl Record for Approvals {
    const CLASS: u8 = 2;
}

/// A record that is no [`Entry`].
pub(super) enum Other {
    Request(Request),
    Approvals(Approvals),
}

impl Other {
    pub fn decode(class: u8, encoded: &[u8]) -> Option<Self> {
        match class {
            Request::CLASS => borsh::from_slice(encoded).ok().map(Self::Request),
            Approvals::CLASS => borsh::from_slice(encoded).ok().map(Self::Approvals),
            _ => None,
        }
    }

    pub fn add(&self, commitment: &mut Commitment, name: &[u8]) {
        match self {
            Self::Request(request) => add(commitment, name, request),
            Self::Approvals(approvals) => add(commitment, name, approvals),
        }
    }
}

pub(super) fn add(commitment: &mut Commitment, name: &[u8], record: &impl Record) {
    commitment.add(name, element(name, record));
}

pub(super) fn remove(commitment: &mut Commitment, name: &[u8], record: &impl Record) {
    commitment.remove(name, element(name, record));
}

fn element<R: Record>(name: &[u8], record: &R) -> Element {
    let encoded = encode(record);
    let bytes = (name.len() + encoded.len()) as u64 + record.value_bytes();
    Element { digest: Digest::of("rota kv record", &(R::CLASS, name, encoded)), bytes }
}
