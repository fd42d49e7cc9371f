//! Keeping proof of double signing until the chain holds it.

use super::Replica;
use crate::api::{Event, Offence};
use crate::io::{Message, Stored};
use crate::types::Evidence;

impl Replica {
    /// Keeps evidence that this replica found, and shows it to the others, who may lead sooner.
    pub(super) fn convict(&mut self, evidence: Evidence) {
        if self.keep_evidence(&evidence) {
            self.outbox.send(self.peers.members(), Message::Evidence(Box::new(evidence)));
        }
    }

    pub(super) fn on_evidence(&mut self, evidence: Evidence) -> Result<(), Offence> {
        if !self.evidence.contains_key(&evidence.offender) {
            if !self.verifier.evidence(&evidence) {
                return Err(Offence::Signature);
            }
            self.keep_evidence(&evidence);
        }
        Ok(())
    }

    /// Stores and reports the first verified proof against a validator. More would prove no more,
    /// and would let it fill the disk.
    pub(super) fn keep_evidence(&mut self, evidence: &Evidence) -> bool {
        let is_first = !self.evidence.contains_key(&evidence.offender);
        if is_first {
            self.evidence.insert(evidence.offender, evidence.clone());
            self.outbox.write(Stored::Evidence(Box::new(evidence.clone())));
            self.outbox.event(Event::Equivocation(Box::new(evidence.clone())));
        }
        is_first
    }
}
