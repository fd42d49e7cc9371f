//! Everything that a validator ever signs for the protocol.

use borsh::BorshSerialize;

use crate::encoding::encode;
use crate::types::{BatchRef, Promise, Signed};
use crate::{BlockRef, Committee, Signature, ValidatorIndex, View};

#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize)]
pub(crate) enum Statement {
    Proposal(BlockRef),
    Vote(BlockRef),
    NewView { view: View, qc_view: View },
    Batch(BatchRef),
}

impl Statement {
    /// The bytes to sign. They name the kind and the committee, so that a signature means nothing
    /// as another kind, or in another network, shard or epoch.
    pub fn message(&self, committee: &Committee) -> Vec<u8> {
        encode(&(b"rota", committee.id(), self))
    }
}

/// A signature that has yet to be checked.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize)]
pub(crate) struct Claim {
    pub signer: ValidatorIndex,
    pub statement: Statement,
    pub signature: Signature,
}

impl Claim {
    pub fn vote(signer: ValidatorIndex, vote: &Signed) -> Self {
        Self { signer, statement: Statement::Vote(vote.block), signature: vote.signature }
    }

    pub fn promise(signer: ValidatorIndex, promise: &Promise) -> Self {
        let Promise { view, qc_view, signature } = *promise;
        Self { signer, statement: Statement::NewView { view, qc_view }, signature }
    }
}
