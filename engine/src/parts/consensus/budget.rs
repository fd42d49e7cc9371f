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
    /// Those with over a third of the weight. They are honest, and may be the only source of new entries.
    exempt: Vec<PublicKey>,
    spent: BTreeMap<PublicKey, u64>,
}

impl Budget {
    pub fn new(committee: &Committee) -> Self {
        let validators = committee.spec().validators.iter();
        let exempt = validators.filter(|one| committee.exceeds_third(one.weight));
        let exempt = exempt.map(|one| one.key).collect();
        Self { members: committee.size() as u64, exempt, spent: BTreeMap::new() }
    }

    pub fn allows(&self, peer: &PublicKey) -> bool {
        self.spent.get(peer).is_none_or(|spent| *spent < FULL * self.members)
    }

    pub fn charge(&mut self, peer: PublicKey, checks: u64) {
        if checks > 0 && !self.exempt.contains(&peer) {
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

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::fixture::spec;

    #[test]
    fn only_a_member_with_over_a_third_of_the_weight_is_always_heard() {
        let committee = Committee::new(spec([1, 1, 3, 4])).unwrap();
        let mut budget = Budget::new(&committee);
        let is_heard = committee.spec().validators.iter().map(|one| {
            budget.charge(one.key, FULL * 4);
            budget.allows(&one.key)
        });
        assert_eq!(is_heard.collect::<Vec<_>>(), [false, false, false, true]);
    }
}
