//! Fetching the batches that blocks name, from several peers at once.

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use super::sources::{Sources, candidates};
use crate::chain::Node;
use crate::io::{ANSWER_BYTES, MAX_LISTED_BATCHES, Message, RequestId};
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::PublicKey;
use crate::types::BatchRef;

/// How far past the last commit batches are fetched, in bytes and in number.
const WINDOW_BYTES: usize = 32 << 20;
const WINDOW_BATCHES: usize = 2048;
/// A peer reads one answer while the last travels, so it is asked for several: its part of this
/// many bytes, in no more than `REQUESTS_PER_PEER` requests.
const PIPELINE_BYTES: usize = 9 * ANSWER_BYTES;
const REQUESTS_PER_PEER: usize = 3;
/// A proposal can overtake its batches, so they get this part of a view timeout to arrive.
const GRACE_DIVISOR: u32 = 16;

#[derive(Default)]
pub(super) struct BatchFetcher {
    requests: BTreeMap<RequestId, Request>,
    /// The batches that blocks name and the mempool lacks, as many as memory allows.
    wanted: BTreeSet<BatchRef>,
}

struct Request {
    peer: PublicKey,
    batches: Vec<BatchRef>,
    bytes: usize,
    deadline: Duration,
}

impl BatchFetcher {
    pub fn wants(&self, batch: &BatchRef) -> bool {
        self.wanted.contains(batch)
    }

    pub fn open_requests(&self, peer: &PublicKey) -> usize {
        self.requests_to(peer).count()
    }

    /// No answer will come from `peer`.
    pub fn forget(&mut self, peer: &PublicKey) {
        self.requests.retain(|_, request| request.peer != *peer);
    }

    /// Asks for what the mempool does not hold of the decided blocks, and then of the `proposed`.
    pub fn fetch<'a>(
        &mut self,
        proposed: impl Iterator<Item = &'a Node>,
        holds: impl Fn(&BatchRef) -> bool,
        sources: &mut Sources,
        chain: ChainInfo<'a>,
        io: &mut Io,
    ) {
        let now = io.now();
        for (_, expired) in
            self.requests.extract_if(.., |_, request| io.clock.is_due(request.deadline))
        {
            sources.note_failure(expired.peer, chain, now);
        }

        let mut due = self
            .missing(chain.tree.decided().chain(proposed), holds, chain, io)
            .into_iter()
            .peekable();
        while let Some(&(_, holder)) = due.peek() {
            let (mut batches, mut bytes) = (Vec::new(), 0);
            while let Some((batch, _)) = due.next_if(|(batch, other)| {
                let fits =
                    bytes + batch.footprint() <= ANSWER_BYTES && batches.len() < MAX_LISTED_BATCHES;
                *other == holder && (fits || batches.is_empty())
            }) {
                bytes += batch.footprint();
                batches.push(batch);
            }
            let candidates = candidates(chain);
            // Only the proposer is sure to have the batches of a block that is not certified.
            let mut best = match holder.filter(|holder| candidates.contains(holder)) {
                Some(holder) => vec![holder],
                None => sources.best(candidates, now),
            };
            let share = PIPELINE_BYTES / chain.config.others.len().max(1);
            best.retain(|peer| {
                let (count, open) =
                    (self.open_requests(peer), self.requests_to(peer).map(|one| one.bytes));
                count == 0
                    || (count < REQUESTS_PER_PEER
                        && open.sum::<usize>() + bytes <= share
                        && sources.is_sound(peer, now))
            });
            if let Some(peer) = sources.next_in_rotation(&best) {
                let (id, deadline) = (sources.new_request(), io.wake_in(chain.round.timeout));
                io.outbox.send_to(
                    vec![peer],
                    Message::GetBatches { request: id, batches: batches.clone() },
                );
                self.requests.insert(id, Request { peer, batches, bytes, deadline });
            }
        }
    }

    /// Closes a request, once the mempool has taken its answer.
    pub fn on_answer(
        &mut self,
        (peer, id): (PublicKey, RequestId),
        holds: impl Fn(&BatchRef) -> bool,
        sources: &mut Sources,
        chain: ChainInfo<'_>,
        now: Duration,
    ) {
        let Some(request) = self.requests.get_mut(&id).filter(|request| request.peer == peer)
        else {
            return;
        };
        if request.batches.iter().any(|batch| self.wanted.contains(batch) && !holds(batch)) {
            sources.note_failure(peer, chain, now);
            if sources.has_sound_peer(chain, now) {
                // Others may be asked at once. This peer is not, until the deadline.
                request.batches.clear();
            }
        } else {
            self.requests.remove(&id);
            // Its answers come one after the other, so the next has had no time yet.
            let later = self.requests.range_mut(id..).map(|(_, request)| request);
            later
                .filter(|one| one.peer == peer)
                .for_each(|one| one.deadline = now + chain.round.timeout);
        }
    }

    fn requests_to(&self, peer: &PublicKey) -> impl Iterator<Item = &Request> {
        self.requests.values().filter(move |request| request.peer == *peer)
    }

    /// Notes which batches are wanted, and gives those to ask for now, each with its proposer if that
    /// is whom to ask.
    fn missing<'a>(
        &mut self,
        blocks: impl Iterator<Item = &'a Node>,
        holds: impl Fn(&BatchRef) -> bool,
        ChainInfo { config, round, .. }: ChainInfo<'_>,
        io: &mut Io,
    ) -> Vec<(BatchRef, Option<PublicKey>)> {
        let asked: BTreeSet<_> = self.requests.values().flat_map(|one| &one.batches).collect();
        self.wanted.clear();
        let (mut due, mut bytes, mut count) = (Vec::new(), 0, 0);
        for node in blocks {
            if bytes >= WINDOW_BYTES || count >= WINDOW_BATCHES {
                break;
            }
            bytes += node.block.payload_footprint();
            count += node.block.payload.len();
            let ask_at = node.proposed_at.map(|at| at + round.timeout / GRACE_DIVISOR);
            let holder =
                node.qc.is_none().then(|| config.key_of(config.committee.leader(node.block.view)));
            for batch in node.block.payload.iter().filter(|batch| !holds(batch)) {
                if self.wanted.insert(*batch)
                    && !asked.contains(batch)
                    && ask_at.is_none_or(|at| io.clock.is_due(at))
                {
                    due.push((*batch, holder));
                }
            }
        }
        due
    }
}
