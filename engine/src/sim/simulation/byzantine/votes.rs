//! What a faulty validator sends along with a vote.

use crate::api::Application;
use crate::io::Message;
use crate::primitives::{Digest, Height, Members, View};
use crate::sim::adversary::Tactic;
use crate::sim::simulation::state::Simulation;
use crate::types::{BlockContent, BlockRef, Certificates, Position};

impl<A: Application> Simulation<A> {
    pub(super) fn misuse_vote(&mut self, host: usize, to: Members, block: BlockRef) {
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
        if self.uses(host, Tactic::UselessMessages, 0.01) {
            let victim = self.any_host();
            self.waste_checks(host, to.without(to.without(self.validator(victim))), block);
        }
    }

    /// Votes for ever new blocks, and NEWVIEWs for ever later views with old certificates.
    fn waste_checks(&mut self, host: usize, to: Members, block: BlockRef) {
        let me = self.me(host);
        for number in 0..64 * self.forge.committee.size() as u64 * to.len() as u64 {
            let message = if number % 8 == 0 {
                let view = View(block.view.0 + self.now().as_micros() as u64 + number);
                let recalled = self.recalled_certificates();
                self.forge.newview(me, view, recalled)
            } else {
                let id = Digest::of("rota useless block", &number);
                Message::Vote(self.forge.vote(me, BlockRef { id, ..block }))
            };
            self.transmit(host, to, &message);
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
}
