//! Proofs that a transaction has a given place in a committed block.

use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::Bytes;

use super::proof::{Fact, Kind, Proof, ProofError, Proven};
use crate::committee::Committee;
use crate::primitives::{Digest, Transaction};
use crate::types::{Batch, BatchPath, BatchRef, BlockContent, Header, TransactionPath};

/// A [`Proof`] that a block was committed, and the hashes that lead to it from one transaction.
///
/// It shows that the transaction was ordered, and not that the application accepted it.
/// `Node::transaction_proof` makes them. A light client that has sent a payment:
///
/// ```
/// use rota_engine::{Committee, ProofError, Transaction, TransactionProof};
///
/// fn is_ordered(payment: &[u8], trusted: &Committee, proof: &[u8]) -> Result<bool, ProofError> {
///     let proven = TransactionProof::from_bytes(proof)?.verify(trusted)?;
///     Ok(proven.transaction() == Transaction::from(payment))
/// }
/// ```
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct TransactionProof {
    commit: Proof,
    place: u32,
    /// The paths can show a transaction's neighbours too. With this, a changed place fails, and does
    /// not give a proof of one of those.
    claim: Digest,
    batch: BatchPath,
    transaction: TransactionPath,
}

/// What a [`TransactionProof`] shows.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct ProvenTransaction {
    /// The committed block that holds it.
    pub header: Header,
    /// Its place in that block, from 0, in the order in which the application gets them.
    pub place: u64,
    /// Its [kind](Transaction::kind).
    pub kind: u8,
    /// Its content.
    pub bytes: Bytes,
    /// As [`Proven::committee`].
    pub committee: Committee,
}

impl ProvenTransaction {
    /// Its kind and its content.
    pub fn transaction(&self) -> Transaction<'_> {
        Transaction { kind: self.kind, bytes: &self.bytes }
    }
}

impl TransactionProof {
    /// For the transaction at `place` in `block`, if there is one. `commit` proves that block.
    pub(crate) fn new<E>(
        commit: Proof,
        block: &BlockContent,
        place: u64,
        read: impl FnOnce(&BatchRef) -> Result<Arc<Batch>, E>,
    ) -> Result<Option<Self>, E> {
        let Ok(place) = u32::try_from(place) else { return Ok(None) };
        let Some((batch, reference, within)) = BatchPath::new(block, place) else {
            return Ok(None);
        };
        let transaction = TransactionPath::new(&read(&reference)?.transactions, within);
        Ok(transaction.and_then(|transaction| {
            let claim = claim(place, transaction.follow(&reference, within)?);
            Some(Self { commit, place, claim, batch, transaction })
        }))
    }

    /// The format version and the proof, as [`from_bytes`](Self::from_bytes) reads them.
    pub fn to_bytes(&self) -> Vec<u8> {
        Kind::Transaction.encode(self)
    }

    /// Reads a proof without verifying it.
    ///
    /// # Errors
    /// If the bytes are anything else.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, ProofError> {
        Kind::Transaction.decode(bytes)
    }

    /// Checks the proof for someone who trusts the committee `trusted`. It is for the caller to see
    /// that the transaction, the height and the place are those that it asked for.
    ///
    /// # Errors
    /// The first thing in it that does not hold.
    pub fn verify(&self, trusted: &Committee) -> Result<ProvenTransaction, ProofError> {
        let Proven { fact: Fact::Committed(header), committee } = self.commit.verify(trusted)?
        else {
            return Err(ProofError::NotCommitted);
        };
        let found = self.batch.follow(&header, self.place);
        let found = found.and_then(|(batch, within)| self.transaction.follow(&batch, within));
        let found = found.filter(|found| claim(self.place, *found) == self.claim);
        let Transaction { kind, bytes } = found.ok_or(ProofError::NotIncluded)?;
        let (place, bytes) = (self.place.into(), Bytes::copy_from_slice(bytes));
        Ok(ProvenTransaction { header, place, kind, bytes, committee })
    }
}

fn claim(place: u32, Transaction { kind, bytes }: Transaction<'_>) -> Digest {
    Digest::of("rota proven transaction", &(place, kind, bytes))
}
