//! Batches: the transactions of one author's clients (X1).

use std::io::{self, Read};

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

use super::content::{ContentHash, Index};
use crate::primitives::{Digest, Signature, Transactions, ValidatorIndex};

/// The most transactions in one batch. Empty ones count for no bytes, so they need a limit too.
pub(crate) const MAX_BATCH_TRANSACTIONS: usize = 1 << 16;

/// Set in the encoded length of a batch whose digest covers its index. Those of format 1 lack it.
const HAS_INDEX: u32 = 1 << 31;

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
        let hash = ContentHash::new(transactions, Index::of(transactions).as_ref());
        Self::named(author, position, hash.digest(author, position), transactions)
    }

    fn named(
        author: ValidatorIndex,
        position: Position,
        digest: Digest,
        transactions: &Transactions,
    ) -> Self {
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
        let mut transactions = Transactions::from_packed(record.slice_ref(rest))
            .ok()
            .filter(|_| rest.len() == (length & !HAS_INDEX) as usize)
            .ok_or(io::ErrorKind::InvalidData)?;
        transactions.lacks_index = length & HAS_INDEX == 0;
        let reference = BatchRef::named(author, position, digest, &transactions);
        Ok(Self { reference, transactions, signature })
    }
}

impl BorshSerialize for Batch {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        let BatchRef { author, position, .. } = self.reference;
        let packed = self.transactions.packed();
        let length = u32::try_from(packed.len()).ok().filter(|length| length & HAS_INDEX == 0);
        let tag = if self.transactions.lacks_index { 0 } else { HAS_INDEX };
        let length = length.ok_or(io::ErrorKind::InvalidData)? | tag;
        (author, position, self.signature, length).serialize(writer)?;
        writer.write_all(packed)
    }
}

impl BorshDeserialize for Batch {
    /// Computes the digest, so that no batch can claim a false one.
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let (author, position, signature, length): (_, _, _, u32) =
            BorshDeserialize::deserialize_reader(reader)?;
        // borsh takes memory only as the bytes come, whatever the length claims.
        let untagged = (length & !HAS_INDEX).to_le_bytes();
        let packed = Vec::<u8>::deserialize_reader(&mut untagged.chain(reader))?;
        let (transactions, index) = Index::read(packed.into(), length & HAS_INDEX != 0)
            .map_err(|error| io::Error::new(io::ErrorKind::InvalidData, error))?;
        let digest = ContentHash::new(&transactions, index.as_ref()).digest(author, position);
        let reference = BatchRef::named(author, position, digest, &transactions);
        Ok(Self { reference, transactions, signature })
    }
}
