//! What every tactic draws on: who the host is, what it has overheard, and whom it tells.

use std::time::Duration;

use crate::api::Application;
use crate::io::{Input, Message};
use crate::primitives::{Members, ValidatorIndex};
use crate::sim::adversary::{Overheard, Tactic};
use crate::sim::scheduler::Action;
use crate::sim::simulation::state::Simulation;
use crate::types::Certificates;

impl<A: Application> Simulation<A> {
    pub(super) fn uses(&mut self, host: usize, tactic: Tactic, probability: f32) -> bool {
        self.adversary.tactics[host].contains(&tactic) && self.chance(probability)
    }

    /// The index of `host` in the forge's epoch.
    pub(super) fn member(&self, host: usize) -> Option<ValidatorIndex> {
        let committee = self.forge.committee_of(self.forge.epoch)?;
        committee.index_of(&self.hosts[host].key)
    }

    pub(super) fn me(&self, host: usize) -> ValidatorIndex {
        self.member(host).expect("only members sign")
    }

    pub(super) fn overheard(&self) -> impl Iterator<Item = &Overheard> {
        self.adversary.overheard.get(&self.forge.epoch).into_iter()
    }

    pub(super) fn recalled_certificates(&mut self) -> Certificates {
        let recent = self.rng.u8(1..=12);
        let place = self.rng.u8(..recent).into();
        let recalled = self.overheard().find_map(|overheard| overheard.certificates.get(place));
        recalled.cloned().unwrap_or_else(|| self.forge.genesis())
    }

    pub(super) fn show(&mut self, host: usize, to: Members, message: &Message) {
        let to = if self.uses(host, Tactic::Secretive, 0.7) { self.some_of(to) } else { to };
        self.transmit(host, to, message);
    }

    /// Has `message` arrive `delay` later than the link would bring it.
    pub(super) fn send_later(
        &mut self,
        host: usize,
        to: Members,
        message: &Message,
        delay: Duration,
    ) {
        for receiver in to.iter().map(|number| number.get()) {
            if self.hosts[host].linked[receiver] {
                let at = self.now() + self.link(host, receiver).delay + delay;
                let input = Input::Message(self.hosts[host].key, self.forge.epoch, message.clone());
                self.schedule(receiver, at, Action::Input(input));
            }
        }
    }

    pub(super) fn others(&self, host: usize) -> Members {
        let members = self.forge.committee.spec().validators.iter();
        members
            .map(|one| self.forge.number_of(&one.key))
            .collect::<Members>()
            .without(self.validator(host))
    }

    pub(super) fn some_of(&mut self, members: Members) -> Members {
        let share = self.rng.f32();
        members.iter().filter(|_| self.chance(share)).collect()
    }
}
