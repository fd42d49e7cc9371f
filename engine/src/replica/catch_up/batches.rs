//! Fetching the batches that blocks name, from several peers at once.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::api::Offence;
use crate::io::{ANSWER_BYTES, MAX_LISTED_BATCHES, Message, RequestId};
use crate::primitives::PublicKey;
use crate::replica::Replica;
use crate::tally::Stage;
use crate::types::{Batch, BatchRef};

/// How far past the last commit batches are fetched, in bytes and in number.
const WINDOW_BYTES: usize = 32 << 20;
const WINDOW_BATCHES: usize = 2048;
/// A peer reads one answer while the last travels, so it is asked for several: its part of this
/// many bytes, in no more than `REQUESTS_PER_PEER` requests.
const PIPELINE_BYTES: usize = 9 * ANSWER_BYTES;
const REQUESTS_PER_PEER: usize = 3;
/// A proposal can overtake its batches, so they get this part of a view timeout to arrive.
const GRACE_DIVISOR: u32 = 16;

pub(super) struct BatchRequest {
    pub peer: PublicKey,
    batches: Vec<BatchRef>,
    bytes: usize,
    deadline: Duration,
}

impl Replica {
    pub(super) fn fetch_batches(&mut self) {
        let clock = &mut self.clock;
        let expired =
            self.catch_up.batches.extract_if(.., |_, request| clock.is_due(request.deadline));
        for (_, request) in expired.collect::<Vec<_>>() {
            self.shun(request.peer);
        }

        let mut due = self.missing_batches().into_iter().peekable();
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
            let sources = self.sources();
            // Only the proposer is sure to have the batches of a block that is not certified.
            let mut best = match holder.filter(|holder| sources.contains(holder)) {
                Some(holder) => vec![holder],
                None => self.catch_up.best(sources, self.clock.elapsed()),
            };
            best.retain(|peer| self.may_ask_for_batches(peer, bytes));
            if let Some(peer) = self.catch_up.next_in_rotation(&best) {
                self.ask_for_batches(peer, batches, bytes);
            }
        }
    }

    fn may_ask_for_batches(&self, peer: &PublicKey, more: usize) -> bool {
        let open = self.catch_up.batch_requests_to(peer);
        let (count, bytes) =
            open.fold((0, 0), |(count, bytes), one| (count + 1, bytes + one.bytes));
        count == 0
            || (count < REQUESTS_PER_PEER
                && bytes + more <= PIPELINE_BYTES / self.peers.members().len().max(1)
                && self.catch_up.is_trusted(peer, self.clock.elapsed()))
    }

    fn ask_for_batches(&mut self, peer: PublicKey, batches: Vec<BatchRef>, bytes: usize) {
        let id = self.catch_up.new_request();
        let deadline = self.clock.elapsed() + self.round.timeout;
        self.clock.wake_at(deadline);
        self.outbox
            .send_to(vec![peer], Message::GetBatches { request: id, batches: batches.clone() });
        self.catch_up.batches.insert(id, BatchRequest { peer, batches, bytes, deadline });
    }

    /// Notes which batches are wanted: the decided blocks' first, then those of proposals that
    /// await a vote. Gives those to ask for now, each with its proposer if that is whom to ask.
    fn missing_batches(&mut self) -> Vec<(BatchRef, Option<PublicKey>)> {
        let proposed = self.proposals.at(Stage::Valid).rev();
        let proposed = proposed.filter_map(|block| self.tree.node(&block.reference()));
        let asked: BTreeSet<_> =
            self.catch_up.batches.values().flat_map(|one| &one.batches).collect();
        let wanted = &mut self.catch_up.wanted;
        wanted.clear();
        let (mut due, mut bytes, mut count) = (Vec::new(), 0, 0);
        for node in self.tree.decided().chain(proposed) {
            if bytes >= WINDOW_BYTES || count >= WINDOW_BATCHES {
                break;
            }
            bytes += node.block.payload_footprint();
            count += node.block.payload.len();
            let ask_at = node.proposed_at.map(|at| at + self.round.timeout / GRACE_DIVISOR);
            let holder = node
                .qc
                .is_none()
                .then(|| self.committee.validator(self.committee.leader(node.block.view)).key);
            for batch in node.block.payload.iter().filter(|batch| !self.pool.holds(batch)) {
                if wanted.insert(*batch)
                    && !asked.contains(batch)
                    && ask_at.is_none_or(|at| self.clock.is_due(at))
                {
                    due.push((*batch, holder));
                }
            }
        }
        due
    }

    pub(in crate::replica) fn on_batches(
        &mut self,
        peer: PublicKey,
        id: RequestId,
        mut batches: Vec<Arc<Batch>>,
    ) -> Result<(), Offence> {
        if batches.len() > MAX_LISTED_BATCHES {
            return Err(Offence::Malformed);
        }
        batches.retain(|batch| self.catch_up.wants(&batch.reference));
        let verdict = self.keep_batches(batches);
        if let Some(request) = self.catch_up.batches.get(&id).filter(|request| request.peer == peer)
        {
            let is_lacking = |batch| self.catch_up.wants(batch) && !self.pool.holds(batch);
            let failed = request.batches.iter().any(is_lacking);
            if !failed {
                self.catch_up.batches.remove(&id);
                // Its answers come one after the other, so the next has had no time yet.
                let later = self.catch_up.batches.range_mut(id..).map(|(_, request)| request);
                let deadline = self.clock.elapsed() + self.round.timeout;
                later.filter(|one| one.peer == peer).for_each(|one| one.deadline = deadline);
                return verdict;
            }
            self.shun(peer);
            if self.has_trusted_peer()
                && let Some(request) = self.catch_up.batches.get_mut(&id)
            {
                // Others may be asked at once. This peer is not, until the deadline.
                request.batches.clear();
            }
        }
        verdict
    }
}
