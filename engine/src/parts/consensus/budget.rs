//! P10: each peer has a budget for signature checks that do not raise the highest certificates.

use std::collections::BTreeMap;

use crate::committee::Committee;
use crate::primitives::PublicKey;

/// In checks for each member. An honest peer's dearest message, a proposal with a QC, a TC,
/// attendance and evidence, takes under four.
const FULL: u64 = 16;
const FOR_EACH_ENTRY: u64 = 1;

pub(super) struct Budget {
    members: u64,
    spent: BTreeMap<PublicKey, u64>,
}

impl Budget {
    pub fn new(committee: &Committee) -> Self {
        Self { members: committee.size() as u64, spent: BTreeMap::new() }
    }

    pub fn allows(&self, peer: &PublicKey) -> bool {
        self.spent.get(peer).is_none_or(|spent| *spent < FULL * self.members)
    }

    pub fn charge(&mut self, peer: PublicKey, checks: u64) {
        if checks > 0 {
            *self.spent.entry(peer).or_default() += checks;
        }
    }

    pub fn on_entry(&mut self) {
        self.spent.retain(|_, spent| {
            *spent = spent.saturating_sub(FOR_EACH_ENTRY * self.members);
            *spent > 0
        });
    }

    /// Peers send again what matters once in a view timeout (P5), and that must be heard.
    pub fn renew(&mut self) {
        self.spent.clear();
    }
}
