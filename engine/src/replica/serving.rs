//! Taking the requests of peers that are catching up, in this epoch or an earlier one.

use std::sync::Arc;

use super::Replica;
use crate::api::Offence;
use crate::archive::Prover;
use crate::chain::Lineage;
use crate::io::{MAX_ANSWERED_BLOCKS, MAX_LISTED_BATCHES, Query, RequestId};
use crate::primitives::{Epoch, Height, PublicKey};
use crate::types::{BatchRef, Qc};

impl Replica {
    pub(super) fn serve_blocks(
        &mut self,
        peer: PublicKey,
        epoch: Epoch,
        request: RequestId,
        tip: &Arc<Qc>,
        from: Height,
    ) -> Result<(), Offence> {
        let from = from.max(Height(1));
        let mut recent = Vec::new();
        if epoch == self.committee.epoch() && self.lineage.origin().is_some() {
            self.learn_qc_if_useful(tip)?;
            // The answer goes past the tip where it can, so that it arrives level with the
            // proposals. Otherwise a distant peer would find a new gap after each round trip.
            let highest = self.tree.top_certified();
            let leads_there =
                self.tree.ancestry(&highest).any(|node| node.state.block == tip.block);
            let is_on_a_branch = self.tree.node(&tip.block).is_some() && !leads_there;
            let top = if is_on_a_branch { tip.block } else { highest };
            let wanted = self.tree.ancestry(&top).filter(|node| from <= node.block.height());
            recent.extend(wanted.filter_map(|node| Some((node.block.clone(), node.qc.clone()?))));
            recent.reverse();
            recent.truncate(MAX_ANSWERED_BLOCKS);
        }
        let committed = self.tree.root().block.height;
        let end = self.lineage.last_block(epoch).map_or(committed, |end| end.height.min(committed));
        let stored = from.0..=if epoch > self.committee.epoch() { 0 } else { end.0 };
        self.outbox.serve(peer, epoch, Query::Blocks { request, stored, recent });
        Ok(())
    }

    pub(super) fn serve_batches(
        &mut self,
        peer: PublicKey,
        epoch: Epoch,
        request: RequestId,
        wanted: Vec<BatchRef>,
    ) -> Result<(), Offence> {
        if wanted.len() > MAX_LISTED_BATCHES {
            return Err(Offence::Malformed);
        }
        // The store may hold a batch of one's own that is not synced yet, and so must not be seen
        // (S5). Only positions that are settled are looked up there.
        let (ours, next) = (self.committee.epoch(), &self.tree.root().next_batches);
        let is_settled = |batch: &BatchRef| {
            next.get(batch.author.get())
                .map_or(epoch < ours, |next| (epoch, batch.position) < (ours, *next))
        };
        let batches = (wanted.into_iter())
            .map(|batch| (batch, self.pool.get(&batch).filter(|_| epoch == ours).cloned()))
            .filter(|(batch, held)| held.is_some() || is_settled(batch))
            .collect();
        self.outbox.serve(peer, epoch, Query::Batches { request, batches });
        Ok(())
    }

    /// What it takes, besides a store that has every write so far, to prove its commits.
    pub fn prover(&self) -> Prover {
        let root = self.tree.root().block;
        Prover {
            lineage: self.lineage.clone(),
            height: root.height,
            tail: self.tree.proof_above(&root),
        }
    }

    pub fn lineage(&self) -> &Arc<Lineage> {
        &self.lineage
    }
}
