//! Batches: the transactions of one author's clients (X1).

use std::fmt;
use std::io::{self, Read};
use std::sync::OnceLock;

use borsh::{BorshDeserialize, BorshSerialize, object_length};
use bytes::Bytes;

use super::content::{ContentHash, Index};
use crate::primitives::{
    Digest, MalformedTransactions, Signature, Transactions, ValidatorIndex, encode,
};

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
#[derive(Clone)]
pub struct Batch {
    pub(crate) reference: BatchRef,
    pub(crate) transactions: Transactions,
    pub(crate) signature: Signature,
    /// The frame in which it came or was first sent. It ends with the batch's encoding, so the journal
    /// and each further peer cost no copy.
    pub(crate) frame: OnceLock<Bytes>,
}

/// What precedes the transactions: the author, the position, the signature and a tagged length.
type Head = (ValidatorIndex, Position, Signature, u32);

impl Batch {
    pub(crate) fn new(
        reference: BatchRef,
        transactions: Transactions,
        signature: Signature,
    ) -> Self {
        Self { reference, transactions, signature, frame: OnceLock::new() }
    }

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
        let ((author, position, signature, length), packed) = split(record)?;
        let mut transactions = Transactions::from_packed(packed).map_err(invalid)?;
        transactions.lacks_index = length & HAS_INDEX == 0;
        let reference = BatchRef::named(author, position, digest, &transactions);
        Ok(Self::new(reference, transactions, signature))
    }

    pub(crate) fn to_record(&self) -> Bytes {
        let tail = |frame: &Bytes| Some(frame.slice(frame.len() - object_length(self).ok()?..));
        self.frame.get().and_then(tail).unwrap_or_else(|| encode(self).into())
    }

    /// Reads the batch that fills `frame` from `start` on, with no copy.
    pub(crate) fn from_frame(frame: &Bytes, start: usize) -> io::Result<Self> {
        let (head, packed) = split(&frame.slice(start..))?;
        Ok(Self { frame: frame.clone().into(), ..Self::hashed(head, packed)? })
    }

    /// Computes the digest, so that no batch can claim a false one.
    fn hashed((author, position, signature, length): Head, packed: Bytes) -> io::Result<Self> {
        let (transactions, index) =
            Index::read(packed, length & HAS_INDEX != 0).map_err(invalid)?;
        let digest = ContentHash::new(&transactions, index.as_ref()).digest(author, position);
        let reference = BatchRef::named(author, position, digest, &transactions);
        Ok(Self::new(reference, transactions, signature))
    }
}

fn split(encoded: &Bytes) -> io::Result<(Head, Bytes)> {
    let mut rest = &encoded[..];
    let head = Head::deserialize(&mut rest)?;
    let is_whole = rest.len() == (head.3 & !HAS_INDEX) as usize;
    is_whole.then(|| (head, encoded.slice_ref(rest))).ok_or(io::ErrorKind::InvalidData.into())
}

fn invalid(error: MalformedTransactions) -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, error)
}

impl PartialEq for Batch {
    fn eq(&self, other: &Self) -> bool {
        (self.reference, self.signature) == (other.reference, other.signature)
            && self.transactions == other.transactions
    }
}

impl Eq for Batch {}

impl fmt::Debug for Batch {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Batch").field(&self.reference).field(&self.signature).finish()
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
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let head = Head::deserialize_reader(reader)?;
        // borsh takes memory only as the bytes come, whatever the length claims.
        let untagged = (head.3 & !HAS_INDEX).to_le_bytes();
        Self::hashed(head, Vec::<u8>::deserialize_reader(&mut untagged.chain(reader))?.into())
    }
}
