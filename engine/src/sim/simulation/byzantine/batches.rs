//! Batches that are meant to fill a validator's disk, or to cost an honest leader its turn.

use std::time::Duration;

use crate::api::Application;
use crate::io::{Input, Message};
use crate::primitives::Members;
use crate::sim::adversary::Tactic;
use crate::sim::scheduler::Action;
use crate::sim::simulation::state::Simulation;
use crate::types::{BlockContent, Position};

/// Forged batches have incarnations from here on, which no honest replica reaches.
const FORGED: u64 = 1 << 62;
/// The incarnation of a decoy's batches.
const DECOY: u64 = u64::MAX;

impl<A: Application> Simulation<A> {
    /// Shows one of `to` a block like `content` with new batches, and gives the others.
    pub(super) fn show_decoy(
        &mut self,
        host: usize,
        to: Members,
        content: &BlockContent,
    ) -> Members {
        let Some(victim) = to.iter().find(|one| self.is_honest(one.get())) else { return to };
        // If they were small, the victim would name them itself as a light author's (X2).
        let most = self.forge.committee.spec().limits.max_transaction_bytes as usize / 64;
        let (me, bytes) = (self.me(host), content.view.0.to_le_bytes().repeat(most.clamp(1, 2100)));
        let at = |sequence| Position { incarnation: DECOY, sequence };
        let batches: Vec<_> = (0..4).map(|one| self.forge.batch(me, at(one), &bytes)).collect();
        let payload = batches.iter().map(|batch| batch.reference).collect();
        let decoy = self.forge.proposal(BlockContent { payload, ..content.clone() });
        self.transmit(host, victim.into(), &Message::Proposal(decoy));
        // The answer comes just after the block, before the real one can be committed. An early block
        // counts only from its parent's QC, which takes another delay.
        let link = *self.link(host, victim.get());
        for delays in 1..=2 {
            let at = self.now() + (link.delay + link.jitter) * delays + Duration::from_millis(1);
            let answer = Message::Batches { request: 0, batches: batches.clone() };
            let input = Input::Message(self.hosts[host].key, self.forge.epoch, answer);
            self.schedule(victim.get(), at, Action::Input(input));
        }
        to.without(victim)
    }

    /// Notes whether the block that its own leader has just made names a decoy's batches.
    pub(in crate::sim::simulation) fn note_bait(&mut self, block: &BlockContent) {
        if block.payload.iter().any(|batch| batch.position.incarnation == DECOY) {
            self.adversary.baited.insert((self.forge.epoch, block.view));
        }
    }

    /// Now and then `host` gives a few batches to a bare quorum. Rarely they fill a block.
    pub(super) fn tempt_leaders(&mut self, host: usize) {
        if self.uses(host, Tactic::BareQuorums, 0.05) {
            let (count, bytes) = if self.chance(0.002) { (15, 530_000) } else { (3, 8) };
            let to = self.bare_quorum(host, self.others(host));
            self.give_batches(host, to, count, bytes);
        }
    }

    /// Sends batches of a new incarnation of the faulty `host` to these validators alone.
    pub(crate) fn give_batches(&mut self, host: usize, to: Members, count: u64, bytes: usize) {
        self.adversary.incarnation += 1;
        let (me, incarnation) = (self.me(host), FORGED + self.adversary.incarnation);
        for sequence in 0..count {
            let most = self.forge.committee.spec().limits.max_transaction_bytes as usize;
            let content = vec![0; bytes.min(most)];
            let batch = self.forge.batch(me, Position { incarnation, sequence }, &content);
            self.transmit(host, to, &Message::Batch(batch));
        }
    }

    /// Whether `host` keeps `message` back, so that those who lack such batches have to vote.
    pub(super) fn withholds(&mut self, host: usize, message: &Message) -> bool {
        let is_forged = |position: Position| (FORGED..DECOY).contains(&position.incarnation);
        let names_them = |block| {
            let payload = self.forge.block(block).into_iter().flat_map(|block| &block.payload);
            payload.map(|batch| batch.position).any(is_forged)
        };
        let concerns_them = match message {
            Message::Vote(vote) => names_them(&vote.block),
            // These could carry its vote too.
            Message::Certificates { highest, .. } => names_them(&highest.qc.block),
            Message::NewView(_) => true,
            Message::Batches { batches, .. } => {
                batches.iter().any(|batch| is_forged(batch.reference.position))
            }
            Message::Batch(batch) => is_forged(batch.reference.position),
            _ => false,
        };
        concerns_them && self.uses(host, Tactic::BareQuorums, 1.0)
    }
}
