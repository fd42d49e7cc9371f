//! Which batches a leader names (X2).

use std::time::Duration;

use super::courier::Courier;
use super::pool::Pool;
use crate::chain::{BlockRoom, ChainState};
use crate::parts::common::EpochConfig;
use crate::primitives::{Members, ValidatorIndex};
use crate::types::BatchRef;

/// An author with less than this uncommitted is taken to have empty links,
pub(super) const LIGHT_AUTHOR_BYTES: usize = 64 << 10;
/// so that a voter soon has this much of what it has not reported.
pub(super) const LIGHT_ALLOWANCE: usize = 16 << 10;
/// What a member may have to fetch from a leader that has a miss against it, if not just one batch.
const CAREFUL_ALLOWANCE: usize = 256 << 10;

pub(super) fn is_light(pool: &Pool, author: ValidatorIndex) -> bool {
    pool.bytes_of(author) < LIGHT_AUTHOR_BYTES
}

pub(super) fn is_within_allowance(pool: &Pool, author: ValidatorIndex) -> bool {
    pool.bytes_of(author) <= LIGHT_ALLOWANCE
}

/// The payload for a child of `parent`.
///
/// X2: a leader names its own batches, those of `prompt` authors, and those that a quorum has reported, for as long as one
/// quorum can vote on the whole payload without waiting for bulk. A member may lack a little of
/// what authors with empty links have sent, and the `spare` bytes of the leader's own link to it,
/// of which a full link has none.
/// What the leader itself carries to everyone counts as held, within its budget (P14).
/// Authors take turns, and the one that has waited longest begins.
///
/// Those who reported a batch may withhold their votes, and the others then have to fetch it. So a
/// leader with a miss or a debt against it names little that any `linked` member lacks. The reports of
/// members that have lost their links count only for a block's first batch, for the same reason.
pub(super) fn choose(
    (pool, courier, now): (&Pool, &Courier, Duration),
    config: &EpochConfig,
    parent: &ChainState,
    (linked, prompt): (Members, impl Fn(ValidatorIndex) -> bool),
    spare: impl Fn(ValidatorIndex) -> Option<usize>,
    mut affords: impl FnMut(&BatchRef) -> bool,
) -> Vec<BatchRef> {
    let committee = &config.committee;
    let has_quorum = |members| committee.is_quorum(members);
    let everyone: Members = committee.indexes().collect();
    let holders = |batch: &_| {
        if courier.will_reach_all(batch, pool, now) { everyone } else { pool.holders(batch) }
    };
    let nameable = |author, next| {
        let mut first = pool.following(author, next).map(|batch| (batch, holders(&batch)));
        let is_at_once = Some(author) == config.me || prompt(author);
        first.find(|(_, holders)| is_at_once || has_quorum(*holders))
    };
    let allowance = |author, voter| {
        let light = LIGHT_ALLOWANCE * usize::from(is_light(pool, author));
        if Some(author) == config.me {
            spare(voter).map_or(0, |spare| spare.max(light))
        } else {
            light
        }
    };
    let is_careful = config.me.is_some_and(|me| parent.after.of(me).is_at_risk());
    let needed: Members =
        linked.iter().filter(|one| is_careful && !parent.after.of(*one).suspended).collect();
    let authors = committee.indexes().zip(&parent.next_batches);
    let mut heads: Vec<_> = authors.filter_map(|(author, next)| nameable(author, *next)).collect();
    heads.sort_by_key(|(batch, _)| {
        pool.waiting_since(batch, parent.next_batches[batch.author.get()])
    });

    let (mut room, mut payload) = (BlockRoom::new(committee), Vec::new());
    let mut lacking = vec![0; committee.size()];
    // Only the faulty, who are under a third, keep their batches back. So a member may also lack a
    // share of the allowance from each light author.
    let share = LIGHT_ALLOWANCE / ((committee.size() - 1) / 3).max(1);
    let mut unreported = vec![0; committee.size()];
    let unlinked = Some(config.others.without(linked)).filter(|_| config.is_quorum_with_me(linked));
    let (mut ready, mut budget) = (everyone, courier.budget(is_careful));
    while !heads.is_empty() {
        heads.retain_mut(|head| {
            let (batch, without) = (head.0, everyone.without(head.1));
            let of_author = &mut unreported[batch.author.get()];
            *of_author += batch.footprint() * usize::from(!has_quorum(head.1));
            let is_within_share = (1..=share).contains(of_author) && is_light(pool, batch.author);
            let is_over = |voter: &ValidatorIndex| {
                let allowance = allowance(batch.author, *voter);
                (!is_within_share || allowance == 0)
                    && lacking[voter.get()] + batch.footprint() > allowance
            };
            let still_ready = ready.without(without.iter().filter(is_over).collect::<Members>());
            let is_too_much = needed.without(head.1).iter().any(|voter| {
                lacking[voter.get()] > 0
                    && lacking[voter.get()] + batch.footprint() > CAREFUL_ALLOWANCE
            });
            let carried = batch.footprint() * usize::from(courier.must_carry(&batch, pool));
            let absent = unlinked.filter(|_| !payload.is_empty()).unwrap_or_default();
            if !has_quorum(still_ready.without(absent))
                || is_too_much
                || carried > budget
                || !affords(&batch)
                || !room.take(&batch)
            {
                return false;
            }
            (ready, budget) = (still_ready, budget - carried);
            without.iter().for_each(|voter| lacking[voter.get()] += batch.footprint());
            payload.push(batch);
            nameable(batch.author, batch.position.next()).map(|later| *head = later).is_some()
        });
    }
    payload.sort_unstable();
    payload
}
