//! Taking the requests of peers that are catching up.

use std::sync::Arc;

use super::Replica;
use crate::archive::Query;
use crate::message::{MAX_ANSWERED_BLOCKS, MAX_LISTED_BATCHES, RequestId};
use crate::types::{BatchRef, Qc};
use crate::{Height, Offence, ValidatorIndex};

impl Replica {
    pub(super) fn serve_blocks(
        &mut self,
        peer: ValidatorIndex,
        request: RequestId,
        tip: &Arc<Qc>,
        from: Height,
    ) -> Result<(), Offence> {
        self.learn_qc_if_useful(tip)?;
        let (from, to) = (from.max(Height(1)), tip.block.height);
        // Without the block that is wanted, what is decided still leads towards it.
        let top =
            if self.tree.node(&tip.block).is_some() { tip.block } else { self.tree.last_decided() };
        let mut recent: Vec<_> = (self.tree.ancestry(&top))
            .filter(|node| (from..=to).contains(&node.block.height()))
            .filter_map(|node| Some((node.block.clone(), node.qc.clone()?)))
            .collect();
        recent.reverse();
        recent.truncate(MAX_ANSWERED_BLOCKS);
        let stored = from.0..=to.min(self.tree.root().block.height).0;
        self.outbox.serve(peer, Query::Blocks { request, stored, recent });
        Ok(())
    }

    pub(super) fn serve_batches(
        &mut self,
        peer: ValidatorIndex,
        request: RequestId,
        wanted: Vec<BatchRef>,
    ) -> Result<(), Offence> {
        if wanted.len() > MAX_LISTED_BATCHES {
            return Err(Offence::Malformed);
        }
        // The store may hold a batch of one's own that is not synced yet, and so must not be seen
        // (S5). Only committed positions are looked up there.
        let next = &self.tree.root().next_batches;
        let is_committed = |batch: &BatchRef| {
            next.get(batch.author.get()).is_some_and(|next| batch.position < *next)
        };
        let batches = (wanted.into_iter())
            .map(|batch| (batch, self.pool.get(&batch).cloned()))
            .filter(|(batch, held)| held.is_some() || is_committed(batch))
            .collect();
        self.outbox.serve(peer, Query::Batches { request, batches });
        Ok(())
    }
}
