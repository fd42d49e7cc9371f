//! Keeping proof of double signing until the chain holds it.

use std::collections::BTreeMap;

use crate::api::{Event, Offence};
use crate::crypto::Verifier;
use crate::io::{Outbox, Stored};
use crate::primitives::{Members, ValidatorIndex};
use crate::types::Evidence;

/// The first verified proof against each validator. More would prove no more, and would let it
/// fill the disk.
pub(super) struct EvidencePool(BTreeMap<ValidatorIndex, Evidence>);

impl EvidencePool {
    pub fn new(stored: Vec<Evidence>) -> Self {
        Self(stored.into_iter().map(|one| (one.offender, one)).collect())
    }

    /// Takes a peer's evidence.
    pub fn receive(
        &mut self,
        evidence: &Evidence,
        verifier: &mut Verifier,
        outbox: &mut Outbox,
    ) -> Result<(), Offence> {
        if !self.0.contains_key(&evidence.offender) {
            if !verifier.evidence(evidence) {
                return Err(Offence::Signature);
            }
            self.keep(evidence, outbox);
        }
        Ok(())
    }

    /// Stores and logs verified evidence, and tells whether it is the first against its offender.
    pub fn keep(&mut self, evidence: &Evidence, outbox: &mut Outbox) -> bool {
        let is_first = !self.0.contains_key(&evidence.offender);
        if is_first {
            self.0.insert(evidence.offender, evidence.clone());
            outbox.write(Stored::Evidence(Box::new(evidence.clone())));
            outbox.event(Event::Equivocation(Box::new(evidence.clone())));
        }
        is_first
    }

    /// What a block should carry if the chain has `convicted` these already.
    pub fn lacking(&self, convicted: Members) -> Vec<Evidence> {
        self.0.values().filter(|one| !convicted.contains(one.offender)).cloned().collect()
    }
}
