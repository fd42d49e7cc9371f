//! Everything that a validator ever signs for the protocol.

use borsh::BorshSerialize;

use crate::committee::Committee;
use crate::primitives::{Digest, Height, Signature, ValidatorIndex, View, encode};
use crate::types::{Batch, BatchRef, BlockRef, NewView, Signed};

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(crate) enum Statement {
    Proposal(BlockRef) = 0,
    Vote(BlockRef) = 1,
    NewView {
        view: View,
        qc_view: View,
    } = 2,
    Batch(BatchRef) = 3,
    /// It took the snapshot of this height and hash.
    Snapshot(Height, Digest) = 4,
    /// A proposal that does not wait for its parent's QC.
    EarlyProposal(BlockRef) = 5,
}

impl Statement {
    pub fn proposal(block: BlockRef, is_early: bool) -> Self {
        if is_early { Self::EarlyProposal(block) } else { Self::Proposal(block) }
    }

    /// The bytes to sign. They name the kind and the committee, so that a signature means nothing
    /// as another kind, or in another network, shard or epoch.
    pub fn message(&self, committee: &Committee) -> Vec<u8> {
        encode(&(b"rota", committee.id(), self))
    }
}

/// A signature that has yet to be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Claim {
    pub signer: ValidatorIndex,
    pub statement: Statement,
    pub signature: Signature,
}

impl Claim {
    pub fn vote(signer: ValidatorIndex, vote: &Signed) -> Self {
        Self { signer, statement: Statement::Vote(vote.block), signature: vote.signature }
    }

    pub fn batch(batch: &Batch) -> Self {
        let statement = Statement::Batch(batch.reference);
        Self { signer: batch.author(), statement, signature: batch.signature }
    }

    pub fn newview(signer: ValidatorIndex, signed: &NewView) -> Self {
        let NewView { view, qc_view, signature } = *signed;
        Self { signer, statement: Statement::NewView { view, qc_view }, signature }
    }
}
