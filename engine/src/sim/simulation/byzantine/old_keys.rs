//! Showing a node another past, signed with keys that its committee file no longer lists.

use std::sync::Arc;

use crate::api::Application;
use crate::chain::CommitProof;
use crate::io::Message;
use crate::primitives::View;
use crate::sim::simulation::state::Simulation;
use crate::types::{Block, BlockContent, BlockRef, Certificates, Command};

impl<A: Application> Simulation<A> {
    /// Lies to each host whose chain is in an earlier epoch than its file.
    pub(super) fn forge_the_past(&mut self, host: usize) {
        let epoch = self.forge.epoch;
        for victim in 0..self.hosts() {
            let past = self.hosts[victim].committee.epoch();
            if self.is_honest(victim) && past < self.hosts[victim].file.epoch() {
                self.forge.select(past);
                if let Some(lie) = self.forged_past(victim) {
                    self.transmit(host, self.validator(victim).into(), &lie);
                }
            }
        }
        self.forge.select(epoch);
    }

    /// Three certified blocks on top of the victim's last, or an end of its epoch there.
    fn forged_past(&mut self, victim: usize) -> Option<Message> {
        let height = self.hosts[victim].replica.as_ref()?.height();
        let last = self.chain().get((height.0 as usize).wrapping_sub(1));
        let mut tip = last.filter(|last| last.epoch == self.forge.epoch).map_or_else(
            || self.forge.genesis(),
            |last| self.certified_by_all(BlockRef { height, view: last.view, id: last.id }),
        );
        if self.chance(0.3) {
            return self.forged_end(&tip);
        }
        let mut blocks = Vec::new();
        for _ in 0..3 {
            let block = self.forge.proposal(self.forge.child(&tip)?).block;
            tip = self.certified_by_all(block.reference());
            blocks.push(block);
        }
        Some(Message::Blocks { request: 0, run: Some((blocks, tip.qc)) })
    }

    fn forged_end(&self, tip: &Certificates) -> Option<Message> {
        let (content, mut next) = (self.forge.child(tip)?, self.forge.committee.spec().clone());
        next.epoch.0 += 1;
        let commands = vec![Command::EndEpoch(Box::new(next))];
        let end = Block::new(BlockContent { commands, ..content.clone() });
        let (view, certificates) = (View(end.view.0 + 1), self.certified_by_all(end.reference()));
        let child = Block::new(BlockContent { view, certificates, past_end: true, ..content });
        let qc = self.certified_by_all(child.reference()).qc;
        Some(Message::End(Arc::new(CommitProof {
            headers: vec![end.header(), child.header()],
            qc,
        })))
    }

    fn certified_by_all(&self, block: BlockRef) -> Certificates {
        Certificates {
            qc: self.forge.qc(block, self.forge.committee.indexes().collect()),
            tc: None,
        }
    }
}
