//! Proof that a validator signed two blocks for one view.

use borsh::{BorshDeserialize, BorshSerialize};

use super::Signed;
use crate::crypto::{Claim, Statement};
use crate::{Committee, ValidatorIndex, View};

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

    /// Whether this proves that a member of `committee` broke the rules.
    pub fn verify(&self, committee: &Committee) -> bool {
        let holds = |claim: &Claim| {
            let message = claim.statement.message(committee);
            committee.validator(claim.signer).key.verifies(&message, &claim.signature)
        };
        committee.has(self.offender) && self.claims().is_some_and(|both| both.iter().all(holds))
    }

    /// The two signatures, if what they sign conflicts.
    pub(crate) fn claims(&self) -> Option<[Claim; 2]> {
        let [first, second] = self.signed.map(|signed| signed.block);
        let statement = match self.kind {
            EvidenceKind::Proposals => Statement::Proposal,
            EvidenceKind::Votes => Statement::Vote,
        };
        (first.view == second.view && first != second).then(|| {
            self.signed.map(|Signed { block, signature }| Claim {
                signer: self.offender,
                statement: statement(block),
                signature,
            })
        })
    }
}
