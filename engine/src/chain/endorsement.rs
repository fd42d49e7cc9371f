//! The signatures with which a snapshot proves itself, whoever holds it.

use borsh::{BorshDeserialize, BorshSerialize};

use super::lineage::Lineage;
use super::manifest::SnapshotId;
use crate::committee::Committee;
use crate::crypto::{Claim, Statement, Verifier};
use crate::primitives::{Epoch, Members, Signature, ValidatorIndex};

/// K3: validators with more than a third of the weight took this very snapshot, so an honest one did.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Endorsement {
    pub snapshot: SnapshotId,
    pub epoch: Epoch,
    pub signers: Members,
    /// In the order of `signers`.
    pub signatures: Vec<Signature>,
}

impl SnapshotId {
    /// What a validator signs to say that it took this snapshot.
    pub fn statement(self) -> Statement {
        Statement::Snapshot(self.height, self.digest)
    }

    pub fn claim(self, signer: ValidatorIndex, signature: Signature) -> Claim {
        Claim { signer, statement: self.statement(), signature }
    }
}

impl Endorsement {
    /// K6: its signers' committee, if their word counts: it is a recent one, and had the snapshot's block.
    pub fn committee<'a>(&self, lineage: &'a Lineage) -> Option<&'a Committee> {
        lineage.recent_with(self.snapshot.height).find(|one| one.epoch() == self.epoch)
    }

    /// `verifier` is that of `committee`.
    pub fn verify(&self, committee: &Committee, verifier: &mut Verifier) -> bool {
        let signed = self.signers.iter().zip(&self.signatures);
        self.signers.len() == self.signatures.len()
            && self.signers.iter().all(|signer| committee.has(signer))
            && committee.exceeds_third(committee.weight_of(self.signers))
            && verifier
                .all(signed.map(|(signer, signature)| self.snapshot.claim(signer, *signature)))
    }
}
