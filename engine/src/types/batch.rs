//! Batches: the transactions of one author's clients (X1).

use std::io;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

use crate::primitives::{Digest, Signature, Transactions, ValidatorIndex};

/// The most transactions in one batch. Empty ones count for no bytes, so they need a limit too.
pub(crate) const MAX_BATCH_TRANSACTIONS: usize = 1 << 16;

/// A place in one author's stream of batches.
#[derive(
    Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize,
)]
pub(crate) struct Position {
    /// A higher one starts the sequence again and closes the older one.
    pub incarnation: u64,
    pub sequence: u64,
}

impl Position {
    pub fn next(self) -> Self {
        Self { sequence: self.sequence.saturating_add(1), ..self }
    }

    /// How many batches must be ordered before this one, if `next` is the first that is not yet.
    /// `None` if it can no longer be ordered.
    pub fn distance_from(self, next: Self) -> Option<u64> {
        let first = if self.incarnation == next.incarnation { next.sequence } else { 0 };
        (self >= next).then(|| self.sequence - first)
    }
}

/// Names a batch in a report.
pub(crate) type BatchId = (ValidatorIndex, Position, Digest);

/// Names a batch, and says enough to judge a block without it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, BorshSerialize, BorshDeserialize)]
pub(crate) struct BatchRef {
    pub author: ValidatorIndex,
    pub position: Position,
    pub digest: Digest,
    pub count: u32,
    pub bytes: u32,
}

impl BatchRef {
    pub fn new(author: ValidatorIndex, position: Position, transactions: &Transactions) -> Self {
        let mut hasher = blake3::Hasher::new();
        // The content goes first, where blake3 can hash its chunks side by side.
        hasher.update(transactions.packed());
        let digest = Digest::of("rota batch", &(author, position, hasher.finalize().as_bytes()));
        let (count, bytes) = (transactions.len() as u32, transactions.bytes() as u32);
        Self { author, position, digest, count, bytes }
    }

    pub fn id(&self) -> BatchId {
        (self.author, self.position, self.digest)
    }

    /// About what the batch takes in memory or in a frame.
    pub fn footprint(&self) -> usize {
        self.bytes as usize + 4 * self.count as usize + 256
    }
}

/// Transactions that one validator took from its clients, and signed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Batch {
    pub(crate) reference: BatchRef,
    pub(crate) transactions: Transactions,
    pub(crate) signature: Signature,
}

impl Batch {
    /// The validator that took them.
    pub fn author(&self) -> ValidatorIndex {
        self.reference.author
    }

    /// The transactions, in the order in which it took them.
    pub fn transactions(&self) -> &Transactions {
        &self.transactions
    }

    /// Reads a record that the store has checked and holds under `digest`, with no copy or hash.
    pub(crate) fn from_record(digest: Digest, record: &Bytes) -> io::Result<Self> {
        let mut rest = &record[..];
        let (author, position, signature, length): (_, _, _, u32) =
            BorshDeserialize::deserialize(&mut rest)?;
        let transactions = Transactions::from_packed(record.slice_ref(rest))
            .ok()
            .filter(|_| rest.len() == length as usize)
            .ok_or(io::ErrorKind::InvalidData)?;
        let (count, bytes) = (transactions.len() as u32, transactions.bytes() as u32);
        Ok(Self {
            reference: BatchRef { author, position, digest, count, bytes },
            transactions,
            signature,
        })
    }
}

impl BorshSerialize for Batch {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        let BatchRef { author, position, .. } = self.reference;
        (author, position, self.signature, &self.transactions).serialize(writer)
    }
}

impl BorshDeserialize for Batch {
    /// Computes the digest, so that no batch can claim a false one.
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (author, position, signature, transactions) =
            BorshDeserialize::deserialize_reader(reader)?;
        let reference = BatchRef::new(author, position, &transactions);
        Ok(Self { reference, transactions, signature })
    }
}
