//! Fetching runs of certified blocks, lowest first.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::api::Offence;
use crate::io::{MAX_ANSWERED_BLOCKS, Message, RequestId};
use crate::primitives::{Height, PublicKey};
use crate::replica::Replica;
use crate::tally::Stage;
use crate::types::{Block, Qc};

/// With no more blocks than this to go, the present view may depend on the answer.
const URGENT_BLOCKS: u64 = 2;

pub(super) struct BlockRequest {
    id: RequestId,
    from: Height,
    /// Who has yet to answer.
    pub asked: BTreeSet<PublicKey>,
    deadline: Duration,
}

impl Replica {
    pub(super) fn fetch_blocks(&mut self) {
        let Some((tip, height)) = self.missing_certified_block() else {
            (self.catch_up.blocks, self.catch_up.cursor) = (None, None);
            return;
        };
        if let Some(request) = self.catch_up.blocks.take() {
            if !self.clock.is_due(request.deadline) {
                self.catch_up.blocks = Some(request);
                return;
            }
            request.asked.into_iter().for_each(|peer| self.shun(peer));
        }

        let from = self.catch_up.cursor.unwrap_or_else(|| self.tree.top_certified().height.next());
        let from = from.max(self.tree.last_decided().height.next()).min(height);
        // Or each commit would fetch a whole run, to keep one block of it.
        if (self.tree.room() as u64) < height.above(from).min(MAX_ANSWERED_BLOCKS as u64) {
            return;
        }
        let asked = self.whom_to_ask(&tip, from);
        if asked.is_empty() {
            return;
        }
        let id = self.catch_up.new_request();
        // The answer comes behind those for batches.
        let ahead = asked.iter().map(|peer| self.catch_up.batch_requests_to(peer).count()).min();
        let deadline =
            self.clock.elapsed() + self.round.timeout / 2 * ahead.unwrap_or(0).max(1) as u32;
        self.clock.wake_at(deadline);
        self.outbox.send_to(
            asked.iter().copied().collect(),
            Message::GetBlocks { request: id, tip, from },
        );
        self.catch_up.blocks = Some(BlockRequest { id, from, asked, deadline });
    }

    /// A QC that leads to a block that is missing and could still join the chain, and the height
    /// of that block. It is the epoch's last, or the highest, or the one that a proposal builds on.
    fn missing_certified_block(&self) -> Option<(Arc<Qc>, Height)> {
        let decided = self.tree.last_decided();
        if self.tree.is_full() {
            return None;
        }
        if let Some(proof) = self.lineage.end_of(self.committee.epoch()) {
            let height = proof.headers[0].height();
            return (decided.height < height).then(|| (proof.qc.clone(), height));
        }
        let orphans =
            self.proposals.at(Stage::Orphan).filter(|block| block.entry() == self.round.entry);
        std::iter::once(&self.highest.qc)
            .chain(orphans.map(|block| &block.certificates.qc))
            .filter(|qc| qc.block.height > decided.height && qc.view() > decided.view)
            .find(|qc| self.tree.node(&qc.block).is_none())
            .map(|qc| (qc.clone(), qc.block.height))
    }

    /// One peer for a long way. If a vote may depend on it, enough signers that one is honest (P2).
    fn whom_to_ask(&mut self, tip: &Qc, from: Height) -> BTreeSet<PublicKey> {
        let now = self.clock.elapsed();
        let mut asked = BTreeSet::new();
        let is_enough = |asked: &BTreeSet<_>| self.committee.vouches(|key| asked.contains(key));
        let mut sources = self.sources();
        if tip.block.height.above(from) < URGENT_BLOCKS && self.signer().is_some() {
            let has_signed = |key: &PublicKey| {
                self.committee.index_of(key).is_some_and(|one| tip.signers.contains(one))
            };
            while !is_enough(&asked) {
                let signers =
                    self.catch_up.best(sources.iter().copied().filter(has_signed).collect(), now);
                let Some(signer) = self.catch_up.next_in_rotation(&signers) else { break };
                sources.retain(|source| *source != signer);
                asked.insert(signer);
            }
        }
        if !is_enough(&asked) {
            asked.extend(self.catch_up.next_in_rotation(&self.catch_up.best(sources, now)));
        }
        asked
    }

    pub(in crate::replica) fn on_blocks(
        &mut self,
        peer: PublicKey,
        id: RequestId,
        run: Option<(Vec<Arc<Block>>, Arc<Qc>)>,
    ) -> Result<(), Offence> {
        let decided = self.tree.last_decided().height;
        let verdict = run.as_ref().map(|(blocks, qc)| self.take_run(blocks, qc)).transpose();
        let answered =
            |request: &mut BlockRequest| request.id == id && request.asked.contains(&peer);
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
                    request.asked.remove(&peer);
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
            // It may have been here already, without the QC that its child brings.
            self.tree.certify(&block.certificates.qc);
        }
        self.tree.certify(qc);
        Ok(true)
    }
}
