//! Tactics against snapshots: keeping a node from one, and keeping one's result out of the chain.

use std::sync::Arc;
use std::time::Duration;

use crate::api::Application;
use crate::io::{Input, Message};
use crate::primitives::{Epoch, Members};
use crate::sim::scheduler::Action;
use crate::sim::simulation::state::Simulation;
use crate::types::{Block, BlockContent, ExecutionResult};

impl<A: Application> Simulation<A> {
    /// Sends a true answer that is as short and as late as it can be without counting as a failure.
    pub(super) fn drip(&mut self, host: usize, to: Members, mut answer: Message) {
        let timeout = self.forge.committee.spec().timing.view_timeout;
        let (sender, now) = (self.hosts[host].key, self.now());
        let mut at = now + timeout * 3 / 2;
        if let Message::Blocks { run, .. } = &mut answer {
            // After a pause, the asker has to get a commit at once.
            let last = self.adversary.last_drips.insert(to.iter().next(), now);
            let is_flowing = last.is_some_and(|last| now < last + timeout * 3 / 4);
            let (count, delay) = if is_flowing { (1, timeout / 4) } else { (3, timeout / 20) };
            at = now + delay;
            if let Some((blocks, qc)) = run.as_mut().filter(|(blocks, _)| blocks.len() > count) {
                *qc = blocks[count].certificates.qc.clone();
                blocks.truncate(count);
            }
        }
        for receiver in to.iter().map(|number| number.get()) {
            if self.hosts[host].linked[receiver] {
                let input = Input::Message(sender, self.forge.epoch, answer.clone());
                self.schedule(receiver, at, Action::Input(input));
            }
        }
    }

    /// Keeps a proposal back until the application has applied what its parent's QC commits.
    pub(super) fn await_newest_result(&mut self, host: usize, to: Members, block: &Arc<Block>) {
        let at = self.now() + self.hosts[host].machine.sync * 2 + Duration::from_millis(1);
        self.schedule(host, at, Action::PassOver(to, self.forge.epoch, block.clone()));
    }

    /// Proposes `block` with the newest result that it may carry.
    pub(in crate::sim::simulation) fn pass_over_results(
        &mut self,
        host: usize,
        to: Members,
        (epoch, block): (Epoch, &Block),
    ) {
        self.forge.select(epoch);
        let mut content = BlockContent::clone(block);
        let (height, root) = self.application(host).last_applied();
        let anchor = self.forge.state(&block.parent()).map(|parent| parent.anchor.height);
        if block.result.height < height
            && Some(height) <= anchor
            && block.result.next_committee.is_none()
            && let Ok(commit) = self.hosts[host].archive.commit(height)
        {
            let chain = commit.state.digest();
            content.result = ExecutionResult { height, root, next_committee: None, chain };
        }
        let proposal = self.forge.proposal(content);
        self.show(host, to, &Message::Proposal(proposal));
    }
}
