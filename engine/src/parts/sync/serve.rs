//! Taking the requests of peers that are catching up, in this epoch or an earlier one.

use std::sync::Arc;

use crate::api::Offence;
use crate::io::{MAX_ANSWERED_BLOCKS, MAX_LISTED_BATCHES, Query, RequestId};
use crate::parts::common::ChainInfo;
use crate::primitives::{Epoch, Height};
use crate::types::{Batch, BatchRef, BlockRef};

/// The query for the chain of `epoch` that leads to `tip`, from a height on.
pub(crate) fn serve_blocks(
    request: RequestId,
    epoch: Epoch,
    tip: BlockRef,
    from: Height,
    chain: ChainInfo<'_>,
) -> Query {
    let (from, tree, mut recent) = (from.max(Height(1)), chain.tree, Vec::new());
    if epoch == chain.config.epoch() {
        // The answer goes past the tip where it can, so that it arrives level with the
        // proposals. Otherwise a distant peer would find a new gap after each round trip.
        let highest = tree.top_certified();
        let leads_there = tree.ancestry(&highest).any(|node| node.state.block == tip);
        let top = if tree.node(&tip).is_some() && !leads_there { tip } else { highest };
        let wanted = tree.ancestry(&top).filter(|node| from <= node.block.height());
        recent.extend(wanted.filter_map(|node| Some((node.block.clone(), node.qc.clone()?))));
        recent.reverse();
        recent.truncate(MAX_ANSWERED_BLOCKS);
    }
    let committed = tree.root().block.height;
    let end = chain.lineage.last_block(epoch).map_or(committed, |end| end.height.min(committed));
    let stored = from.0..=if epoch > chain.config.epoch() { 0 } else { end.0 };
    Query::Blocks { request, stored, recent }
}

/// The query for batches of `epoch`. `held` looks one up in the mempool.
pub(crate) fn serve_batches<'a>(
    request: RequestId,
    epoch: Epoch,
    wanted: Vec<BatchRef>,
    held: impl Fn(&BatchRef) -> Option<&'a Arc<Batch>>,
    chain: ChainInfo<'_>,
) -> Result<Query, Offence> {
    if wanted.len() > MAX_LISTED_BATCHES {
        return Err(Offence::Malformed);
    }
    // The store may hold a batch of one's own that is not synced yet, and so must not be seen
    // (S5). Only positions that are settled are looked up there.
    let (ours, next) = (chain.config.epoch(), &chain.tree.root().next_batches);
    let is_settled = |batch: &BatchRef| {
        next.get(batch.author.get())
            .map_or(epoch < ours, |next| (epoch, batch.position) < (ours, *next))
    };
    let batches = (wanted.into_iter())
        .map(|batch| (batch, held(&batch).filter(|_| epoch == ours).cloned()))
        .filter(|(batch, held)| held.is_some() || is_settled(batch))
        .collect();
    Ok(Query::Batches { request, batches })
}
