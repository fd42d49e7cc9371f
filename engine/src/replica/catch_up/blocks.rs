//! Fetching runs of certified blocks, lowest first.

use std::sync::Arc;
use std::time::Duration;

use crate::message::{MAX_ANSWERED_BLOCKS, Message, RequestId};
use crate::replica::Replica;
use crate::tally::Stage;
use crate::types::{Block, Qc};
use crate::{Height, Members, Offence, ValidatorIndex};

/// With no more blocks than this to go, the present view may depend on the answer.
const URGENT_BLOCKS: u64 = 2;

pub(super) struct BlockRequest {
    id: RequestId,
    from: Height,
    /// Who has yet to answer.
    pub asked: Members,
    deadline: Duration,
}

impl Replica {
    pub(super) fn fetch_blocks(&mut self) {
        let Some(tip) = self.missing_certified_block() else {
            (self.catch_up.blocks, self.catch_up.cursor) = (None, None);
            return;
        };
        if let Some(request) = self.catch_up.blocks.take() {
            if !self.clock.is_due(request.deadline) {
                self.catch_up.blocks = Some(request);
                return;
            }
            request.asked.iter().for_each(|peer| self.shun(peer));
        }

        let from = self.catch_up.cursor.unwrap_or_else(|| self.tree.top_certified().height.next());
        let from = from.max(self.tree.last_decided().height.next()).min(tip.block.height);
        let asked = self.whom_to_ask(&tip, from);
        if asked.is_empty() {
            return;
        }
        let id = self.catch_up.new_request();
        let deadline = self.clock.elapsed() + self.round.timeout / 2;
        self.clock.wake_at(deadline);
        self.catch_up.blocks = Some(BlockRequest { id, from, asked, deadline });
        self.outbox.send(asked, Message::GetBlocks { request: id, tip, from });
    }

    /// The highest QC, or the lower one on which this view's proposal builds, if its block is
    /// missing and could still join the chain.
    fn missing_certified_block(&self) -> Option<Arc<Qc>> {
        let orphans =
            self.proposals.at(Stage::Orphan).filter(|block| block.entry() == self.round.entry);
        let decided = self.tree.last_decided();
        std::iter::once(&self.highest.qc)
            .chain(orphans.map(|block| &block.certificates.qc))
            .filter(|qc| qc.block.height > decided.height && qc.view() > decided.view)
            .find(|qc| !self.tree.is_full() && self.tree.node(&qc.block).is_none())
            .cloned()
    }

    /// One peer for a long way. Near the tip, enough of its signers that one is honest (P2).
    fn whom_to_ask(&mut self, tip: &Qc, from: Height) -> Members {
        let connected = self.peers.connected();
        let mut asked = Members::default();
        if tip.block.height.above(from) < URGENT_BLOCKS {
            let signers: Members =
                tip.signers.iter().filter(|one| connected.contains(*one)).collect();
            while !self.committee.exceeds_third(self.committee.weight_of(asked)) {
                let best = self.catch_up.best(signers.without(asked), self.clock.elapsed());
                let Some(signer) = self.catch_up.next_in_rotation(best) else { break };
                asked.insert(signer);
            }
        }
        if !self.committee.exceeds_third(self.committee.weight_of(asked)) {
            let best = self.catch_up.best(connected.without(asked), self.clock.elapsed());
            asked.extend(self.catch_up.next_in_rotation(best));
        }
        asked
    }

    pub(in crate::replica) fn on_blocks(
        &mut self,
        peer: ValidatorIndex,
        id: RequestId,
        run: Option<(Vec<Arc<Block>>, Arc<Qc>)>,
    ) -> Result<(), Offence> {
        let decided = self.tree.last_decided().height;
        let verdict = run.as_ref().map(|(blocks, qc)| self.take_run(blocks, qc)).transpose();
        let answered =
            |request: &mut BlockRequest| request.id == id && request.asked.contains(peer);
        if let Some(mut request) = self.catch_up.blocks.take_if(answered) {
            let end = run.map(|(_, qc)| qc.block.height).filter(|end| *end >= request.from);
            match (verdict, end) {
                (Ok(Some(true)), Some(end)) => self.catch_up.cursor = Some(end.next()),
                // The blocks here above the decided ones are on another branch.
                (Ok(Some(false)), Some(_)) if request.from > decided.next() => {
                    self.catch_up.cursor = Some(decided.next());
                }
                _ => {
                    self.shun(peer);
                    request.asked.remove(peer);
                    if !request.asked.is_empty() || !self.has_trusted_peer() {
                        self.catch_up.blocks = Some(request);
                    }
                }
            }
        }
        verdict.map(drop)
    }

    /// Adds a run to the tree, and tells whether it joins on to what is there.
    ///
    /// Each block's hash covers its parent's, so one QC certifies them all, and shows that honest
    /// voters have checked every signature inside them.
    fn take_run(&mut self, blocks: &[Arc<Block>], qc: &Arc<Qc>) -> Result<bool, Offence> {
        let is_chain = blocks.len() <= MAX_ANSWERED_BLOCKS
            && blocks.is_sorted_by(|parent, child| child.parent() == parent.reference())
            && blocks.last().is_some_and(|last| last.reference() == qc.block);
        if !is_chain {
            return Err(Offence::Malformed);
        }
        self.learn_qc(qc)?;
        let root = self.tree.root().block.height;
        for block in blocks.iter().filter(|block| block.height() > root) {
            if self.tree.state(&block.parent()).is_none() {
                return Ok(false);
            }
            if self.tree.is_full() {
                break;
            }
            self.add_block(block, None)?;
        }
        self.tree.certify(qc);
        Ok(true)
    }
}
