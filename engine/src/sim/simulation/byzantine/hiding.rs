//! Hiding a QC until a TC has formed too, so that replicas disagree about the highest one.

use crate::api::Application;
use crate::io::Message;
use crate::primitives::Members;
use crate::sim::adversary::Tactic;
use crate::sim::simulation::state::Simulation;
use crate::types::{BlockContent, Certificates};

impl<A: Application> Simulation<A> {
    /// Those of `to` who get `message`. A proposal goes to a quorum that needs the vote of `host`,
    /// and whatever could carry that vote goes to nobody.
    pub(super) fn audience_while_hiding(
        &mut self,
        host: usize,
        to: Members,
        message: &Message,
    ) -> Members {
        if !self.uses(host, Tactic::HiddenCertificates, 1.0) {
            return to;
        }
        match message {
            Message::Proposal(_) => self.bare_quorum(host, to),
            // It votes only to be resumed.
            Message::Vote(_) if self.is_suspended(host) => to,
            Message::Vote(_) | Message::NewView(_) | Message::Certificates { .. } => {
                Members::default()
            }
            _ => to,
        }
    }

    fn is_suspended(&self, host: usize) -> bool {
        let last = self.chain.last().filter(|last| last.epoch == self.forge.epoch);
        last.is_some_and(|last| last.state.after.of(self.me(host)).suspended)
    }

    pub(super) fn bare_quorum(&mut self, host: usize, among: Members) -> Members {
        let mut others: Vec<_> = among.iter().filter(|other| self.is_up(other.get())).collect();
        self.rng.shuffle(&mut others);
        let (committee, mut chosen) = (&self.forge.committee, Members::from(self.validator(host)));
        for other in others {
            if committee.weight_of(self.forge.members(chosen)) < committee.quorum() {
                chosen.insert(other);
            }
        }
        chosen.without(self.validator(host))
    }

    /// Once the faulty can make both a QC and a TC past it, shows some the QC. If either gives
    /// `host` the turn, it races the other's leader.
    pub(super) fn reveal(&mut self, host: usize) {
        let known = || self.overheard().flat_map(|overheard| &overheard.certificates);
        let Some(qc) = known().map(|one| one.qc.clone()).max_by_key(|qc| qc.view()) else { return };
        let Some(timeout) =
            known().find(|one| one.tc.is_some() && one.entry() >= qc.view()).cloned()
        else {
            return;
        };
        let highest = Certificates { qc, tc: None };
        for content in [&highest, &timeout].map(|certificates| self.forge.child(certificates)) {
            let is_own =
                |one: &BlockContent| self.forge.committee.leader(one.view) == self.me(host);
            if let Some(content) = content.filter(is_own) {
                let proposal = Message::Proposal(self.forge.proposal(content));
                self.transmit(host, self.others(host), &proposal);
            }
        }
        let some = self.some_of(self.others(host));
        let message = Message::Certificates { highest, ask: false };
        if self.rng.bool() {
            return self.transmit(host, some, &message);
        }
        // Around the end of the next leader's wait (P11).
        let delay = self.up_to(self.forge.committee.spec().timing.view_timeout / 3);
        self.send_later(host, some, &message, delay);
    }
}
