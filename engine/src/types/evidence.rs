//! Proof that a validator signed two blocks for one view.

use borsh::{BorshDeserialize, BorshSerialize};

use super::certificate::Signed;
use crate::primitives::{ValidatorIndex, View};

/// In which role a validator signed twice.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub enum EvidenceKind {
    /// It proposed two blocks.
    Proposals,
    /// It voted for two blocks.
    Votes,
}

/// Two conflicting signatures. Its borsh encoding and the committee are all that it takes to
/// [`verify`](Evidence::verify) it.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Evidence {
    /// Who signed.
    pub offender: ValidatorIndex,
    /// As what.
    pub kind: EvidenceKind,
    pub(crate) signed: [Signed; 2],
}

impl Evidence {
    /// The view for which it signed twice.
    pub fn view(&self) -> View {
        self.signed[0].block.view
    }
}
