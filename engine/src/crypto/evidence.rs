//! Checking proof of double signing.

use super::scheme::Scheme;
use super::statement::{Claim, Statement};
use crate::committee::Committee;
use crate::types::{Evidence, EvidenceKind, Signed};

impl Evidence {
    /// Whether this proves that a member of `committee` broke the rules.
    pub fn verify(&self, committee: &Committee) -> bool {
        self.holds(committee, Scheme::Ed25519)
    }

    pub(super) fn holds(&self, committee: &Committee, scheme: Scheme) -> bool {
        let holds = |claim: &Claim| scheme.verify(committee, claim);
        self.epoch.is_none_or(|epoch| epoch == committee.epoch())
            && committee.has(self.offender)
            && self.claims().is_some_and(|both| both.iter().all(holds))
    }

    /// The two signatures, if what they sign conflicts.
    pub(crate) fn claims(&self) -> Option<[Claim; 2]> {
        let [first, second] = self.signed.map(|signed| signed.block);
        let statement = |block| match self.kind {
            EvidenceKind::Proposals => Statement::proposal(block, self.is_early),
            EvidenceKind::Votes => Statement::Vote(block),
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
