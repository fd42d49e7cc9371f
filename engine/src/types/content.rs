//! A batch's digest, and the path that leads to it from one transaction.
//!
//! The packed transactions are hashed in one piece, which is fast. That hash proves any of their
//! bytes, but not that a transaction begins there. So the digest also covers an index of where they
//! begin, which every receiver computes for itself, and which is neither sent nor stored.

use blake3::CHUNK_LEN;
use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

use super::batch::{BatchRef, Position};
use super::excerpt::{Excerpt, hash};
use crate::primitives::{Digest, MalformedTransactions, Transaction, Transactions, ValidatorIndex};

const ENTRY_LEN: usize = size_of::<u32>();
/// The entry of a chunk in which no transaction begins. It is above that of any place in a batch.
const NO_START: u32 = u32::MAX;

/// For each chunk of the packed transactions, the first that begins in it: its place times the
/// length of a chunk, plus its offset in the chunk.
pub(super) struct Index(Vec<u8>);

impl Index {
    /// Reads the content of a batch and, if its format has an index, makes that in the same walk.
    pub fn read(
        packed: Bytes,
        has_index: bool,
    ) -> Result<(Transactions, Option<Self>), MalformedTransactions> {
        let mut entries = vec![NO_START.to_le_bytes(); packed.len().div_ceil(CHUNK_LEN)];
        let mut next_chunk = 0;
        let mut transactions = Transactions::walk(packed, |place, offset, _| {
            if offset >= next_chunk {
                let (chunk, offset) = (offset / CHUNK_LEN, offset % CHUNK_LEN);
                // A place overflows only in a batch with far too many transactions to be ordered.
                entries[chunk] = ((place.wrapping_mul(CHUNK_LEN) | offset) as u32).to_le_bytes();
                next_chunk = (chunk + 1) * CHUNK_LEN;
            }
        })?;
        transactions.lacks_index = !has_index;
        Ok((transactions, has_index.then(|| Self(entries.into_flattened()))))
    }

    pub fn of(transactions: &Transactions) -> Option<Self> {
        let read = Self::read(transactions.packed().clone(), !transactions.lacks_index);
        read.expect("a list of transactions is well formed").1
    }
}

/// What a batch's digest covers besides its author and position.
pub(super) struct ContentHash {
    packed: Digest,
    /// Format 1 has none.
    index: Option<Digest>,
}

impl ContentHash {
    pub fn new(transactions: &Transactions, index: Option<&Index>) -> Self {
        Self { packed: hash(transactions.packed()), index: index.map(|index| hash(&index.0)) }
    }

    pub fn digest(&self, author: ValidatorIndex, position: Position) -> Digest {
        match self.index {
            None => Digest::of("rota batch", &(author, position, self.packed)),
            Some(index) => Digest::of("rota batch 2", &(author, position, self.packed, index)),
        }
    }
}

/// Shows which transaction has a given place in a batch.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct TransactionPath {
    /// Reaches from a known beginning of a transaction to the end of the one in question.
    packed: Excerpt,
    /// Holds the entry for the first chunk of `packed`. In format 1 only the batch's own beginning is
    /// known, so `packed` starts there.
    index: Option<Excerpt>,
}

impl TransactionPath {
    /// For the transaction at `place`, if there is one.
    pub fn new(transactions: &Transactions, place: usize) -> Option<Self> {
        let length = |one: Transaction| Transactions::packed_len(1, one.bytes.len());
        let start = transactions.iter().take(place).map(length).sum();
        let end = start + length(transactions.iter().nth(place)?);
        let entry = start / CHUNK_LEN * ENTRY_LEN;
        let index = Index::of(transactions);
        let index = index.map(|index| Excerpt::new(&index.0, entry..entry + ENTRY_LEN));
        let from = if index.is_some() { start } else { 0 };
        Some(Self { packed: Excerpt::new(transactions.packed(), from..end), index })
    }

    /// The transaction at `place` in `batch`, if this shows it.
    pub fn follow(&self, batch: &BatchRef, place: usize) -> Option<Transaction<'_>> {
        let length = Transactions::packed_len(batch.count as usize, batch.bytes as usize);
        let index = match &self.index {
            Some(index) => Some(index.hash(length.div_ceil(CHUNK_LEN) * ENTRY_LEN)?),
            None => None,
        };
        let hash = ContentHash { packed: self.packed.hash(length)?, index };
        if hash.digest(batch.author, batch.position) != batch.digest {
            return None;
        }
        let (first, offset) = self.first_start()?;
        Transactions::unpack(self.packed.bytes().get(offset..)?).nth(place.checked_sub(first)?)
    }

    /// The place of the first transaction that begins in `packed`, and its offset there.
    fn first_start(&self) -> Option<(usize, usize)> {
        let chunk = self.packed.start() / CHUNK_LEN;
        let Some(index) = &self.index else { return (chunk == 0).then_some((0, 0)) };
        let entries = index.bytes().get((chunk * ENTRY_LEN).checked_sub(index.start())?..)?;
        let entry = u32::from_le_bytes(*entries.first_chunk()?);
        (entry != NO_START).then_some((entry as usize / CHUNK_LEN, entry as usize % CHUNK_LEN))
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::primitives::{Signature, encode};
    use crate::types::Batch;

    fn reference(transactions: &Transactions) -> BatchRef {
        BatchRef::new(ValidatorIndex(1), Position::default(), transactions)
    }

    /// Zeros read as empty transactions wherever a reader starts, so each has false ones inside it.
    fn zeros(lengths: &[usize], lacks_index: bool) -> Transactions {
        let items =
            lengths.iter().map(|length| Transaction { kind: 1, bytes: &[0; 4096][..*length] });
        let mut transactions = Transactions::new(items).unwrap();
        transactions.lacks_index = lacks_index;
        transactions
    }

    fn lengths() -> impl Strategy<Value = Vec<usize>> {
        prop::collection::vec(prop_oneof![0..9usize, 1016..1025usize, 0..4096usize], 1..12)
    }

    proptest! {
        #[test]
        fn every_transaction_has_a_path(lengths in lengths(), lacks_index: bool) {
            let all = zeros(&lengths, lacks_index);
            for (place, transaction) in all.iter().enumerate() {
                let path = TransactionPath::new(&all, place).unwrap();
                prop_assert_eq!(path.follow(&reference(&all), place), Some(transaction));
            }
            prop_assert_eq!(TransactionPath::new(&all, all.len()), None);
        }

        #[test]
        fn no_true_excerpt_shows_a_false_transaction(lengths in lengths(), lacks_index: bool) {
            let all = zeros(&lengths, lacks_index);
            let (batch, packed) = (reference(&all), all.packed());
            let index = Index::of(&zeros(&lengths, false)).unwrap().0;
            for start in (0..packed.len()).step_by(CHUNK_LEN) {
                for index in [None, Some(Excerpt::new(&index, 0..index.len()))] {
                    let packed = Excerpt::new(packed, start..packed.len());
                    let path = TransactionPath { packed, index };
                    for place in (0..all.len() + 2).chain([NO_START as usize / CHUNK_LEN]) {
                        let shown = path.follow(&batch, place);
                        prop_assert!(shown.is_none() || shown == all.iter().nth(place));
                    }
                }
            }
        }

        #[test]
        fn a_batch_keeps_its_format_and_digest(lengths in lengths(), lacks_index: bool) {
            let transactions = zeros(&lengths, lacks_index);
            let (reference, signature) = (reference(&transactions), Signature([1; 64]));
            let record = Bytes::from(encode(&Batch::new(reference, transactions, signature)));
            for read in [borsh::from_slice(&record), Batch::from_record(reference.digest, &record)] {
                let read = read.unwrap();
                prop_assert_eq!((read.reference, encode(&read)), (reference, record.to_vec()));
            }
        }
    }

    #[test]
    fn an_index_of_the_forgers_own_is_refused() {
        let all = zeros(&[4000], false);
        let mut index = Index::of(&all).unwrap().0;
        index[ENTRY_LEN..][..ENTRY_LEN].fill(0);
        let path = TransactionPath {
            packed: Excerpt::new(all.packed(), CHUNK_LEN..CHUNK_LEN + 1),
            index: Some(Excerpt::new(&index, 0..index.len())),
        };
        assert_eq!(path.first_start(), Some((0, 0)));
        assert_eq!(path.follow(&reference(&all), 0), None);
    }
}
