//! The proposals of a faulty leader.

use crate::api::Application;
use crate::io::{Message, Proposal};
use crate::primitives::{Members, Timestamp, ValidatorIndex, View};
use crate::sim::adversary::Tactic;
use crate::sim::simulation::state::Simulation;
use crate::types::{BlockContent, Certificates, Command};

/// The faulty answer each other's stale proposals with their own, which multiply unless they are limited.
const MOST_REPEATS: usize = 200;

impl<A: Application> Simulation<A> {
    pub(super) fn propose_as_adversary(&mut self, host: usize, to: Members, honest: &Proposal) {
        if self.uses(host, Tactic::NeverProposes, 1.0) {
            return;
        }
        if self.uses(host, Tactic::PassedOverResults, 0.9) {
            return self.await_newest_result(host, to, &honest.block);
        }
        let mut content = BlockContent::clone(&honest.block);

        if self.uses(host, Tactic::FalseClocks, 1.0)
            && let Some(parent) = self.forge.state(&content.parent())
        {
            content.timestamp = parent.timestamp;
        }
        if self.uses(host, Tactic::FutureTimestamps, 1.0) {
            let timing = self.forge.committee.spec().timing;
            let ahead = timing.max_clock_drift + timing.view_timeout * 9 / 10;
            content.timestamp.0 =
                self.hosts[host].clocks(self.now() + ahead).wall.0.max(content.timestamp.0);
        }
        if self.uses(host, Tactic::FalseSkips, 0.5) {
            content = self.on_grandparent(content);
        }
        if self.uses(host, Tactic::FalseCommands, 0.5) && content.commands.pop().is_none() {
            let victim = ValidatorIndex(self.rng.u16(..=self.forge.committee.size() as u16));
            let command = if self.rng.bool() { Command::Suspend } else { Command::Resume };
            content.commands.push(command(victim));
        }
        if self.uses(host, Tactic::FalseCommands, 0.2) {
            let mut spec = self.forge.committee.spec().clone();
            spec.epoch.0 += 1;
            content.commands.push(Command::EndEpoch(Box::new(spec)));
        }
        if self.uses(host, Tactic::ReplayedAttendance, 0.5) {
            let replayed =
                self.forge.block(&content.parent()).map(|parent| parent.attendance.clone());
            content.attendance = replayed.unwrap_or_default();
            let place: usize = self.rng.u8(..24).into();
            content
                .attendance
                .extend(self.overheard().filter_map(|overheard| overheard.votes.get(place)));
        }
        if self.uses(host, Tactic::DoubleProposals, 0.7) {
            let timestamp = Timestamp(content.timestamp.0 + 1);
            let second = self.forge.proposal(BlockContent { timestamp, ..content.clone() });
            let vote = self.forge.vote(self.me(host), second.block.reference());
            let some = self.some_of(to);
            self.transmit(host, some, &Message::Proposal(second));
            self.transmit(host, some, &Message::Vote(vote));
        }
        let uses_decoy = self.uses(host, Tactic::DecoyBlocks, 1.0);
        let to = if uses_decoy { self.show_decoy(host, to, &content) } else { to };
        let is_split = honest.is_early && self.uses(host, Tactic::TwoKindsOfProposal, 0.8);
        let to = if is_split { self.some_of(to) } else { to };
        let proposal = Message::Proposal(self.forge.proposal(content));
        if self.uses(host, Tactic::JustInTime, 1.0) {
            let increment = self.forge.committee.spec().timing.view_timeout / 10;
            return self.send_later(host, to, &proposal, increment * 9 / 10);
        }
        self.show(host, to, &proposal);
    }

    /// Tells some that `host` has stopped, and some that a block is overdue.
    pub(super) fn mislead_about_turns(&mut self, host: usize) {
        if self.uses(host, Tactic::FalseGoodbyes, 0.3) {
            let some = self.some_of(self.others(host));
            self.transmit(host, some, &Message::Goodbye);
            let (some, highest) = (self.some_of(self.others(host)), self.recalled_certificates());
            self.transmit(host, some, &Message::Wake(highest));
        }
    }

    /// Proposes for a view from `lowest` on, with the oldest certificates that give it the turn.
    pub(super) fn propose_on_stale_parent(&mut self, host: usize, lowest: View) {
        let recalled = self
            .overheard()
            .flat_map(|overheard| overheard.certificates.iter().rev())
            .collect::<Vec<_>>()
            .into_iter();
        let content =
            recalled.filter_map(|certificates| self.forge.child(certificates)).find(|child| {
                child.view >= lowest && self.forge.committee.leader(child.view) == self.me(host)
            });
        if let Some(mut content) = content {
            if !content.is_direct() && self.chance(0.3) {
                content = self.on_grandparent(content);
            }
            let proposal = self.forge.proposal(content);
            let repeats = self.adversary.stale.entry(proposal.block.reference()).or_default();
            *repeats += 1;
            if *repeats <= MOST_REPEATS {
                self.show(host, self.others(host), &Message::Proposal(proposal));
            }
        }
    }

    /// Proposes in its own next view on any certificates, whether or not L6 gives it that view.
    pub(super) fn propose_out_of_turn(&mut self, host: usize) {
        let (qc, tc) = (self.recalled_certificates().qc, self.recalled_certificates().tc);
        let Some(mut content) = self.forge.child(&Certificates { qc, tc }) else { return };
        let views = (content.view.0..).take(2 * self.forge.committee.size()).map(View);
        let own =
            views.into_iter().find(|view| self.forge.committee.leader(*view) == self.me(host));
        if let Some(view) = own {
            content.view = view;
            let proposal = self.forge.proposal(content);
            self.show(host, self.others(host), &Message::Proposal(proposal));
        }
    }

    /// The same view and TC on an older parent, to undo a certified block.
    fn on_grandparent(&self, content: BlockContent) -> BlockContent {
        let qc = self.forge.block(&content.parent()).map(|parent| parent.certificates.qc.clone());
        let older = qc
            .and_then(|qc| self.forge.child(&Certificates { qc, ..content.certificates.clone() }));
        let view = content.view;
        older.map_or(content, |older| BlockContent { view, ..older })
    }
}
