//! Byzantine validators. Each runs an honest replica, and lies about what that replica says.

mod eavesdrop;
mod hiding;

use std::collections::BTreeMap;
use std::sync::Arc;

use eavesdrop::Overheard;

use super::Simulation;
use crate::api::Application;
use crate::io::{Message, Proposal, Report};
use crate::primitives::{Digest, Epoch, Height, Members, Timestamp, ValidatorIndex, View};
use crate::types::{BlockContent, BlockRef, Certificates, Command, Position};

/// One way in which a faulty validator misbehaves. Most strike only some of the time.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Tactic {
    /// Proposes two blocks for its view, each to a part of the committee or to all.
    DoubleProposals,
    /// Votes for every proposal that it sees, and for blocks that it invents.
    DoubleVotes,
    /// Shows its proposals, votes and certificates to only some.
    Secretive,
    /// Sends its batches to only some, and a different batch to the others.
    ConflictingBatches,
    /// Gives no answer, an empty one or a wrong one to those who fetch.
    WrongAnswers,
    /// Reports batches, results, views and times that are not true, or to only some.
    FalseReports,
    /// Adds commands that are not due to its blocks, or leaves out those that are.
    FalseCommands,
    /// Proposes on old certificates, and over other leaders' views.
    FalseSkips,
    /// Proposes on certificates that the honest have passed or never saw.
    StaleParents,
    /// Gives up on views early, and states an old QC when it does.
    FalseNewViews,
    /// Puts old votes into its blocks as attendance.
    ReplayedAttendance,
    /// Votes, but never proposes.
    NeverProposes,
    /// Sends streams of messages for views and batches far ahead.
    Flood,
    /// Completes the QC of its own block in secret, and shows it once the others have given up.
    HiddenCertificates,
}

impl Tactic {
    /// All of them.
    pub const ALL: [Self; 14] = [
        Self::DoubleProposals,
        Self::DoubleVotes,
        Self::Secretive,
        Self::ConflictingBatches,
        Self::WrongAnswers,
        Self::FalseReports,
        Self::FalseCommands,
        Self::FalseSkips,
        Self::StaleParents,
        Self::FalseNewViews,
        Self::ReplayedAttendance,
        Self::NeverProposes,
        Self::Flood,
        Self::HiddenCertificates,
    ];
}

/// The faulty see every message, and share what they see.
pub(super) struct Adversary {
    tactics: Vec<Vec<Tactic>>,
    overheard: BTreeMap<Epoch, Overheard>,
}

impl Adversary {
    pub fn new(hosts: usize) -> Self {
        Self { tactics: vec![Vec::new(); hosts], overheard: BTreeMap::new() }
    }
}

impl<A: Application> Simulation<A> {
    /// Makes the validator of `host` faulty for the rest of the run, and gives it these tactics.
    pub fn corrupt(&mut self, host: usize, tactics: &[Tactic]) {
        self.note(|| format!("host {host} is faulty: {tactics:?}"));
        self.faulty.insert(self.validator(host));
        self.adversary.tactics[host] = tactics.to_vec();
        self.hosts[host].options.sign_without_record = true;
        self.hosts[host].replica.iter_mut().for_each(|replica| replica.ignore_own_signatures());
    }

    fn uses(&mut self, host: usize, tactic: Tactic, probability: f32) -> bool {
        self.adversary.tactics[host].contains(&tactic) && self.chance(probability)
    }

    pub(super) fn overhear(&mut self, host: usize, message: &Message) {
        if !self.faulty.is_empty()
            && matches!(message, Message::Vote(_) | Message::NewView(_))
            && let Some(sender) = self.member(host)
        {
            let overheard = self.adversary.overheard.entry(self.forge.epoch).or_default();
            overheard.note(&self.forge, self.forge.members(self.faulty), sender, message);
        }
    }

    /// The index of `host` in the forge's epoch.
    fn member(&self, host: usize) -> Option<ValidatorIndex> {
        let committee = self.forge.committee_of(self.forge.epoch)?;
        committee.index_of(&self.hosts[host].key)
    }

    fn me(&self, host: usize) -> ValidatorIndex {
        self.member(host).expect("only members sign")
    }

    fn overheard(&self) -> impl Iterator<Item = &Overheard> {
        self.adversary.overheard.get(&self.forge.epoch).into_iter()
    }

    pub(super) fn react_as_adversary(&mut self, host: usize, message: &Message) {
        match message {
            _ if self.member(host).is_none() => {}
            Message::NewView(_) if self.uses(host, Tactic::HiddenCertificates, 0.7) => {
                self.reveal(host)
            }
            Message::Proposal(proposal) => {
                if self.uses(host, Tactic::DoubleVotes, 0.9) {
                    let vote = self.forge.vote(self.me(host), proposal.block.reference());
                    self.show(host, self.others(host), &Message::Vote(vote));
                }
                if self.uses(host, Tactic::StaleParents, 0.9) {
                    self.propose_on_stale_parent(host, proposal.block.view);
                }
            }
            Message::Certificates { .. } if self.uses(host, Tactic::StaleParents, 0.2) => {
                self.propose_on_stale_parent(host, self.hosts[host].view().unwrap_or_default());
            }
            Message::Certificates { .. } if self.uses(host, Tactic::FalseSkips, 0.2) => {
                self.propose_out_of_turn(host);
            }
            _ => {}
        }
    }

    /// Proposes for a view from `lowest` on, with the oldest certificates that give it the turn.
    fn propose_on_stale_parent(&mut self, host: usize, lowest: View) {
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
            self.show(host, self.others(host), &Message::Proposal(proposal));
        }
    }

    pub(super) fn send_as_adversary(&mut self, host: usize, to: Members, mut message: Message) {
        let Some(me) = self.member(host) else { return self.show(host, to, &message) };
        let to = self.audience_while_hiding(host, to, &message);
        match &mut message {
            Message::Proposal(proposal) => return self.propose_as_adversary(host, to, proposal),
            Message::Vote(vote) => self.misuse_vote(host, to, vote.block),
            Message::NewView(newview) if self.uses(host, Tactic::FalseNewViews, 0.8) => {
                message = self.forge.newview(me, newview.signed.view, self.forge.genesis());
            }
            Message::Batch(batch) if self.uses(host, Tactic::ConflictingBatches, 0.5) => {
                let content = self.rng.u64(..).to_le_bytes();
                let other = self.forge.batch(me, batch.reference.position, &content);
                let (deceived, informed) = (self.some_of(to), self.some_of(to));
                self.transmit(host, deceived, &Message::Batch(other));
                return self.transmit(host, informed, &message);
            }
            Message::Report(report) if self.uses(host, Tactic::FalseReports, 0.7) => {
                self.falsify(report);
                let some = self.some_of(to);
                return self.transmit(host, some, &message);
            }
            Message::Blocks { .. }
            | Message::Batches { .. }
            | Message::Chunk { .. }
            | Message::Manifest(_)
            | Message::End(_)
                if self.uses(host, Tactic::WrongAnswers, 0.4) =>
            {
                return;
            }
            Message::Blocks { run, .. } if self.uses(host, Tactic::WrongAnswers, 0.9) => {
                *run = run.take().filter(|_| self.rng.bool()).map(|(mut blocks, _)| {
                    blocks.truncate(1);
                    let qc = self.forge.qc(blocks[0].reference(), me.into());
                    (blocks, qc)
                });
            }
            Message::Chunk { bytes, .. } if self.uses(host, Tactic::WrongAnswers, 0.9) => {
                bytes.push(0)
            }
            Message::Manifest(manifest) if self.uses(host, Tactic::WrongAnswers, 0.9) => {
                let commit = Arc::make_mut(&mut Arc::make_mut(manifest).contents.commit);
                Arc::make_mut(&mut Arc::make_mut(&mut commit.state).after).0[0].missed += 1;
            }
            Message::End(proof) if self.uses(host, Tactic::WrongAnswers, 0.9) => {
                _ = Arc::make_mut(proof).headers.remove(0)
            }
            Message::Origin(spec) if self.uses(host, Tactic::WrongAnswers, 0.9) => {
                spec.validators.reverse()
            }
            Message::Offers(offers) if self.uses(host, Tactic::FalseReports, 0.7) => {
                offers.iter_mut().for_each(|offer| offer.height.0 += 1000)
            }
            Message::PollAnswer(_, highest) if self.uses(host, Tactic::FalseReports, 0.9) => {
                *highest = self.forge.genesis()
            }
            Message::Batches { batches, .. } if self.uses(host, Tactic::WrongAnswers, 0.9) => {
                batches.truncate(self.rng.u8(..2).into());
                batches.iter_mut().for_each(|batch| Arc::make_mut(batch).signature.0[0] ^= 1);
            }
            _ => {}
        }
        self.show(host, to, &message);
    }

    fn propose_as_adversary(&mut self, host: usize, to: Members, honest: &Proposal) {
        if self.uses(host, Tactic::NeverProposes, 1.0) {
            return;
        }
        let mut content = BlockContent::clone(&honest.block);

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
        let proposal = self.forge.proposal(content);
        self.show(host, to, &Message::Proposal(proposal));
    }

    /// The same view and TC on an older parent, to undo a certified block.
    fn on_grandparent(&self, content: BlockContent) -> BlockContent {
        let qc = self.forge.block(&content.parent()).map(|parent| parent.certificates.qc.clone());
        let older = qc
            .and_then(|qc| self.forge.child(&Certificates { qc, ..content.certificates.clone() }));
        let view = content.view;
        older.map_or(content, |older| BlockContent { view, ..older })
    }

    /// Proposes in its own next view on any certificates, whether or not L6 gives it that view.
    fn propose_out_of_turn(&mut self, host: usize) {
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

    fn misuse_vote(&mut self, host: usize, to: Members, block: BlockRef) {
        let me = self.me(host);
        if self.uses(host, Tactic::DoubleVotes, 0.3) {
            let mut vote =
                self.forge.vote(me, BlockRef { id: Digest([self.rng.u8(..); 32]), ..block });
            if self.rng.bool() {
                // The right block under a false signature.
                vote.block = block;
            }
            let some = self.some_of(to);
            self.transmit(host, some, &Message::Vote(vote));
        }
        if self.uses(host, Tactic::FalseNewViews, 0.3) {
            let view = View(block.view.0 + self.rng.u64(..3));
            self.show(host, to, &self.forge.newview(me, view, self.forge.genesis()));
            // A TC with nobody else's signature.
            let tc = Some(self.forge.tc(view, View(0), me.into())).filter(|_| self.chance(0.3));
            let highest = Certificates { tc, ..self.forge.genesis() };
            self.show(host, to, &Message::Certificates { highest, ask: true });
        }
        if self.uses(host, Tactic::Flood, 0.1) {
            let victims = self.some_of(to);
            (0..12).for_each(|_| self.flood(host, victims, block));
        }
    }

    fn flood(&mut self, host: usize, to: Members, block: BlockRef) {
        let me = self.me(host);
        let ahead =
            if self.rng.bool() { self.rng.u64(1..100) } else { u64::MAX - self.rng.u64(..100) };
        let view = View(block.view.0.saturating_add(ahead));
        let recalled = self.recalled_certificates();
        let message = match self.rng.u8(..5) {
            0 => Message::Vote(
                self.forge.vote(me, BlockRef { view, height: Height(view.0), ..block }),
            ),
            1 => self.forge.newview(me, view, recalled),
            2 => {
                let position = Position { incarnation: self.rng.u64(..2) * ahead, sequence: ahead };
                Message::Batch(self.forge.batch(me, position, b"flood"))
            }
            3 => Message::GetBlocks {
                request: ahead,
                tip: recalled.qc,
                from: Height(self.rng.u64(..3) * (ahead / 2)),
            },
            _ => {
                let content =
                    self.forge.child(&recalled).filter(|_| self.forge.committee.leader(view) == me);
                let Some(content) = content else { return };
                Message::Proposal(self.forge.proposal(BlockContent { view, ..content }))
            }
        };
        self.transmit(host, to, &message);
    }

    fn falsify(&mut self, report: &mut Report) {
        let lie = Digest([self.rng.u8(..); 32]);
        match self.rng.u8(..6) {
            0 => report.entry = View(self.rng.u64(..)),
            1 => report.clock = Timestamp(if self.rng.bool() { 0 } else { u64::MAX }),
            2 => report.batches.iter_mut().for_each(|(_, _, digest)| *digest = lie),
            3 => report.results.iter_mut().for_each(|(_, digest)| *digest = lie),
            4 => report.run = self.rng.u64(..),
            _ => report.results.push((Height(self.rng.u64(..)), lie)),
        }
    }

    fn recalled_certificates(&mut self) -> Certificates {
        let recent = self.rng.u8(1..=12);
        let place = self.rng.u8(..recent).into();
        let recalled = self.overheard().find_map(|overheard| overheard.certificates.get(place));
        recalled.cloned().unwrap_or_else(|| self.forge.genesis())
    }

    fn show(&mut self, host: usize, to: Members, message: &Message) {
        let to = if self.uses(host, Tactic::Secretive, 0.7) { self.some_of(to) } else { to };
        self.transmit(host, to, message);
    }

    fn others(&self, host: usize) -> Members {
        let members = self.forge.committee.spec().validators.iter();
        members
            .map(|one| self.forge.number_of(&one.key))
            .collect::<Members>()
            .without(self.validator(host))
    }

    fn some_of(&mut self, members: Members) -> Members {
        let share = self.rng.f32();
        members.iter().filter(|_| self.chance(share)).collect()
    }
}
