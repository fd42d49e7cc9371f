//! Which batches a leader names (X2).

use super::pool::Pool;
use crate::chain::BlockRoom;
use crate::parts::common::EpochConfig;
use crate::primitives::{Members, ValidatorIndex};
use crate::types::{BatchRef, Position};

/// The payload for a block whose parent leaves each author at `next`.
///
/// X2: a leader names its own batches and those that a quorum has reported, for as long as some
/// quorum has reported all of the payload but `allowance` bytes. So the votes that the block needs
/// wait for little. Authors take turns, and the one that has waited longest begins.
pub(super) fn choose(
    pool: &Pool,
    config: &EpochConfig,
    next: &[Position],
    allowance: usize,
) -> Vec<BatchRef> {
    let committee = &config.committee;
    let has_quorum = |members| committee.weight_of(members) >= committee.quorum();
    let nameable = |author, next| {
        let mut first = pool.following(author, next).map(|batch| (batch, pool.holders(&batch)));
        first.find(|(_, holders)| Some(author) == config.me || has_quorum(*holders))
    };
    let authors = committee.indexes().zip(next);
    let mut heads: Vec<_> = authors.filter_map(|(author, next)| nameable(author, *next)).collect();
    heads.sort_by_key(|(batch, _)| pool.arrival(batch));

    let (mut room, mut payload) = (BlockRoom::new(committee), Vec::new());
    let mut lacking = vec![0; committee.size()];
    let mut ready: Members = committee.indexes().collect();
    while !heads.is_empty() {
        heads.retain_mut(|head| {
            let (batch, holders) = *head;
            let without = ready.without(holders);
            let is_over =
                |peer: &ValidatorIndex| lacking[peer.get()] + batch.footprint() > allowance;
            let still_ready = ready.without(without.iter().filter(is_over).collect::<Members>());
            if !has_quorum(still_ready) || !room.take(&batch) {
                return false;
            }
            ready = still_ready;
            without.iter().for_each(|peer| lacking[peer.get()] += batch.footprint());
            payload.push(batch);
            nameable(batch.author, batch.position.next()).map(|later| *head = later).is_some()
        });
    }
    payload.sort_unstable();
    payload
}
