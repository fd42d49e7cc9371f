//! Picks a tactic for each message that a faulty host gets or is about to send.

use std::sync::Arc;

use crate::api::Application;
use crate::io::{Message, Piece, Proposal, Report};
use crate::primitives::{Digest, Height, Members, Timestamp, View, encode};
use crate::sim::adversary::Tactic;
use crate::sim::simulation::state::Simulation;
use crate::types::{Block, BlockContent, Qc};

impl<A: Application> Simulation<A> {
    /// Makes the validator of `host` faulty for the rest of the run, and gives it these tactics.
    pub fn corrupt(&mut self, host: usize, tactics: &[Tactic]) {
        self.note(|| format!("host {host} is faulty: {tactics:?}"));
        self.faulty.insert(self.validator(host));
        self.adversary.tactics[host] = tactics.to_vec();
        self.hosts[host].options.sign_without_record = true;
        if tactics.contains(&Tactic::DrippedAnswers) {
            self.hosts[host].options.retain = None;
            self.crash(host);
            self.start(host);
        }
        self.hosts[host].replica.iter_mut().for_each(|replica| replica.ignore_own_signatures());
    }

    pub(in crate::sim::simulation) fn overhear(&mut self, host: usize, message: &Message) {
        if !self.faulty.is_empty()
            && matches!(message, Message::Vote(_) | Message::NewView(_))
            && let Some(sender) = self.member(host)
        {
            let overheard = self.adversary.overheard.entry(self.forge.epoch).or_default();
            overheard.note(&self.forge, self.forge.members(self.faulty), sender, message);
        }
    }

    pub(in crate::sim::simulation) fn react_as_adversary(
        &mut self,
        host: usize,
        message: &Message,
    ) {
        match message {
            Message::GetEnd | Message::GetBlocks { .. }
                if self.uses(host, Tactic::OldKeys, 1.0) =>
            {
                self.forge_the_past(host)
            }
            _ if self.member(host).is_none() => {}
            Message::NewView(_) if self.uses(host, Tactic::HiddenCertificates, 0.7) => {
                self.reveal(host)
            }
            Message::Proposal(proposal) => {
                self.tempt_leaders(host);
                self.mislead_about_turns(host);
                if self.uses(host, Tactic::DoubleVotes, 0.9) {
                    let vote = self.forge.vote(self.me(host), proposal.block.reference());
                    self.show(host, self.others(host), &Message::Vote(vote));
                }
                if self.uses(host, Tactic::StaleParents, 0.9) {
                    self.propose_on_stale_parent(host, proposal.block.view);
                }
                // In the hope of coming ahead of the leader's own.
                if let Some(block) = with_authors_swapped(&proposal.block)
                    && self.uses(host, Tactic::WrongAnswers, 0.3)
                {
                    let relayed = Message::Relayed(Proposal { block, ..proposal.clone() });
                    self.transmit(host, self.others(host), &relayed);
                }
            }
            Message::Vote(vote) if self.uses(host, Tactic::TwoKindsOfProposal, 0.7) => {
                self.propose_on_stale_parent(host, vote.block.view.next());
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

    pub(in crate::sim::simulation) fn send_as_adversary(
        &mut self,
        host: usize,
        to: Members,
        mut message: Message,
    ) {
        let Some(me) = self.member(host) else { return self.show(host, to, &message) };
        if self.withholds(host, &message) {
            return;
        }
        let to = self.audience_while_hiding(host, to, &message);
        if let Message::Report(report) = &mut message
            && self.uses(host, Tactic::FalseClocks, 1.0)
        {
            report.clock.0 = report.clock.0.saturating_sub(2 * 3_600_000);
        }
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
            // As an author it shows the leader another batch, and as a leader it carries to only some.
            Message::Carried(batches) if self.uses(host, Tactic::ConflictingBatches, 0.5) => {
                let (deceived, informed) = (self.some_of(to), self.some_of(to));
                if let Some(own) = batches.iter().find(|batch| batch.author() == me) {
                    let content = self.rng.u64(..).to_le_bytes();
                    let other = self.forge.batch(me, own.reference.position, &content);
                    self.transmit(host, deceived, &Message::Carried(vec![other]));
                }
                return self.transmit(host, informed, &message);
            }
            Message::Report(report) if self.uses(host, Tactic::FalseReports, 0.7) => {
                self.falsify(report);
                let some = self.some_of(to);
                return self.transmit(host, some, &message);
            }
            Message::Blocks { .. } | Message::Chunk { .. }
                if self.uses(host, Tactic::DrippedAnswers, 1.0) =>
            {
                return self.drip(host, to, message);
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
            Message::Blocks { run: Some((blocks, _)), .. }
                if self.uses(host, Tactic::WrongAnswers, 0.4) =>
            {
                blocks.iter_mut().for_each(spoil_justify)
            }
            Message::Relayed(proposal) if self.uses(host, Tactic::WrongAnswers, 0.9) => {
                spoil_justify(&mut proposal.block)
            }
            Message::Blocks { run, .. } if self.uses(host, Tactic::WrongAnswers, 0.9) => {
                *run = run.take().filter(|_| self.rng.bool()).map(|(mut blocks, _)| {
                    blocks.truncate(1);
                    let qc = self.forge.qc(blocks[0].reference(), me.into());
                    (blocks, qc)
                });
            }
            Message::Piece(Piece::Block(_), copy) if self.uses(host, Tactic::WrongAnswers, 0.6) => {
                if let Ok((mut block, qc)) = borsh::from_slice::<(Arc<Block>, Qc)>(copy) {
                    spoil_justify(&mut block);
                    *copy = encode(&(block, qc));
                }
            }
            Message::Chunk { bytes, .. } | Message::Piece(_, bytes)
                if self.uses(host, Tactic::WrongAnswers, 0.9) =>
            {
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
            Message::Holdings { oldest, endorsements }
                if self.uses(host, Tactic::FalseReports, 0.7) =>
            {
                oldest.0 += 1000;
                endorsements.iter_mut().for_each(|one| Arc::make_mut(one).snapshot.height.0 += 1000)
            }
            Message::PollAnswer(_, highest, voted)
                if self.uses(host, Tactic::FalseReports, 0.9) =>
            {
                (*highest, *voted) = (self.forge.genesis(), View(u64::MAX * self.rng.u64(..2)))
            }
            Message::Batches { batches, .. } if self.uses(host, Tactic::WrongAnswers, 0.9) => {
                batches.truncate(self.rng.u8(..2).into());
                batches.iter_mut().for_each(|batch| Arc::make_mut(batch).signature.0[0] ^= 1);
            }
            _ => {}
        }
        self.show(host, to, &message);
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
}

/// A block's id does not cover the signatures of its justify.
fn spoil_justify(block: &mut Arc<Block>) {
    let mut qc = Qc::clone(&block.certificates.qc);
    qc.signatures.iter_mut().for_each(|signature| signature.0[0] ^= 1);
    *block = Arc::new(block.with_justify(Arc::new(qc)));
}

/// Its batches would be applied in the same order.
fn with_authors_swapped(block: &Block) -> Option<Arc<Block>> {
    let first = block.payload.partition_point(|one| one.author == block.payload[0].author);
    (first < block.payload.len()).then(|| {
        let mut content = BlockContent::clone(block);
        content.payload.rotate_left(first);
        Arc::new(Block::new(content))
    })
}
