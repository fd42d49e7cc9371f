//! Checks signatures and certificates, and no signature twice.

use std::collections::VecDeque;

use super::scheme::{Keys, Scheme};
use super::statement::Claim;
use crate::committee::Committee;
use crate::primitives::{Epoch, Members};
use crate::types::{Batch, BlockRef, Evidence, Qc, Signed, Tc};

/// A vote comes back within a view or two, inside a QC or as attendance.
const REMEMBERED_PER_SIGNER: usize = 6;

/// Signatures of batches that a check of others may take along, which costs a third of their own check.
#[derive(Default)]
pub(crate) struct Along {
    claims: Vec<Claim>,
    hold: bool,
}

impl Along {
    pub fn batches<'a>(batches: impl IntoIterator<Item = &'a Batch>) -> Self {
        Self { claims: batches.into_iter().map(Claim::batch).collect(), hold: false }
    }

    /// Whether they have been checked, and all hold.
    pub fn hold(&self) -> bool {
        self.hold
    }
}

pub(crate) struct Verifier {
    committee: Committee,
    scheme: Scheme,
    keys: Keys,
    /// The committees of earlier epochs, for their evidence.
    earlier: Vec<Committee>,
    /// The block whose QC needs no signatures, where one may occur.
    genesis: Option<BlockRef>,
    /// Each member's latest signatures that held, newest first.
    remembered: Vec<VecDeque<Claim>>,
    checks: u64,
}

impl Verifier {
    pub fn new(committee: Committee, scheme: Scheme, genesis: Option<BlockRef>) -> Self {
        let keys = Keys::new(&committee, scheme);
        Self {
            remembered: vec![VecDeque::new(); committee.size()],
            committee,
            scheme,
            keys,
            earlier: Vec::new(),
            genesis,
            checks: 0,
        }
    }

    /// Lets it check the evidence of those of `committees` that came before its own.
    pub fn set_earlier(&mut self, committees: &[Committee]) {
        let earlier = committees.iter().filter(|one| one.epoch() < self.committee.epoch());
        self.earlier = earlier.cloned().collect();
    }

    pub fn earlier(&self, epoch: Epoch) -> Option<&Committee> {
        self.earlier.iter().rfind(|committee| committee.epoch() == epoch)
    }

    /// How many signatures it has checked, those of batches apart.
    pub fn checks(&self) -> u64 {
        self.checks
    }

    /// Takes `claim` as true from now on.
    pub fn remember(&mut self, claim: Claim) {
        let latest = &mut self.remembered[claim.signer.get()];
        latest.truncate(REMEMBERED_PER_SIGNER - 1);
        latest.push_front(claim);
    }

    pub fn one(&mut self, claim: Claim) -> bool {
        self.all([claim])
    }

    pub fn all(&mut self, claims: impl IntoIterator<Item = Claim>) -> bool {
        self.all_with(claims, &[])
    }

    fn all_with(&mut self, claims: impl IntoIterator<Item = Claim>, batches: &[Claim]) -> bool {
        let mut new = Vec::new();
        for claim in claims {
            match self.remembered.get(claim.signer.get()) {
                None => return false,
                Some(latest) if latest.contains(&claim) => {}
                Some(_) => new.push(claim),
            }
        }
        self.checks += new.len() as u64;
        let hold = self.verify(&[&new, batches].concat());
        if hold {
            new.into_iter().for_each(|claim| self.remember(claim));
        }
        hold
    }

    pub fn qc(&mut self, qc: &Qc) -> bool {
        if Some(qc.block) == self.genesis {
            return *qc == Qc::genesis(qc.block);
        }
        self.is_quorum(qc.signers, qc.signatures.len()) && self.all(votes(qc))
    }

    /// Checks all three at the cost of about one. If they hold, asking for `claim` or `qc` then costs nothing.
    pub fn try_together(&mut self, claim: Claim, qc: &Qc, along: &mut Along) {
        if self.is_quorum(qc.signers, qc.signatures.len()) {
            along.hold = self.all_with(votes(qc).chain([claim]), &along.claims);
        }
    }

    pub fn tc(&mut self, tc: &Tc) -> bool {
        let newviews = tc.signers.iter().zip(&tc.newviews);
        self.is_quorum(tc.signers, tc.newviews.len())
            && tc.newviews.iter().all(|signed| signed.view >= tc.view)
            && self.all(newviews.map(|(signer, signed)| Claim::newview(signer, signed)))
    }

    pub fn evidence(&mut self, evidence: &Evidence) -> bool {
        let Some(epoch) = evidence.epoch else {
            return evidence.claims().is_some_and(|claims| self.all(claims));
        };
        self.checks += evidence.signed.len() as u64;
        self.earlier(epoch).is_some_and(|committee| evidence.holds(committee, self.scheme))
    }

    /// Batches are not remembered here: one that is held already is not checked again.
    pub fn batches<'a>(&self, batches: impl IntoIterator<Item = &'a Batch>) -> bool {
        self.verify(&Along::batches(batches).claims)
    }

    fn verify(&self, claims: &[Claim]) -> bool {
        claims.iter().all(|claim| self.committee.has(claim.signer))
            && self.keys.verify(&self.committee, claims)
    }

    fn is_quorum(&self, signers: Members, signatures: usize) -> bool {
        signers.len() == signatures
            && signers.iter().all(|signer| self.committee.has(signer))
            && self.committee.is_quorum(signers)
    }
}

fn votes(qc: &Qc) -> impl Iterator<Item = Claim> {
    let votes = qc.signatures.iter().map(|&signature| Signed { block: qc.block, signature });
    qc.signers.iter().zip(votes).map(|(voter, vote)| Claim::vote(voter, &vote))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::fixture::{Fixture, ME, index, members, unknown_block};

    #[test]
    fn batches_that_are_taken_along_hold_only_if_each_does_and_spoil_nothing_else() {
        let f = Fixture::new(ME);
        let block = unknown_block(1, 1);
        let qc = f.forge.qc(block, members([0, 1, 2]));
        let claim = Claim::vote(index(3), &f.forge.vote(index(3), block));
        for (author, expected) in [(1, true), (2, false), (9, false)] {
            let mut verifier = Verifier::new(f.committee().clone(), f.config.scheme, None);
            let mut second = Batch::clone(&f.batch(1, 0));
            second.reference.author = index(author);
            let mut along = Along::batches([&*f.batch(0, 0), &second]);
            assert!(!along.hold());
            verifier.try_together(claim, &qc, &mut along);
            assert_eq!(along.hold(), expected, "{author}");
            assert!(verifier.one(claim) && verifier.qc(&qc));
        }
    }
}
