//! Fetching the blocks and batches that this replica lacks.
//!
//! Every answer proves itself: blocks by a certificate, batches by a block that names them. So a
//! late answer is as good as a prompt one, and a peer that is silent or wrong costs only a retry.

mod batches;
mod blocks;

use std::collections::{BTreeMap, BTreeSet};
use std::time::Duration;

use batches::BatchRequest;
use blocks::BlockRequest;

use super::Replica;
use crate::message::RequestId;
use crate::types::BatchRef;
use crate::{Committee, Height, Members, ValidatorIndex};

/// For how many view timeouts a peer that failed is asked only if there is nobody else.
const SHUN_TIMEOUTS: u32 = 4;

pub(super) struct CatchUp {
    last_request: RequestId,
    /// Peers are asked in rotation, so a slow one gets only its share of the requests.
    last_asked: ValidatorIndex,
    shunned_until: Vec<Duration>,

    blocks: Option<BlockRequest>,
    /// The height from which to ask next, if the last answer showed it.
    cursor: Option<Height>,

    /// At most one for each peer.
    batches: BTreeMap<ValidatorIndex, BatchRequest>,
    /// The batches that blocks name and the pool lacks, as many as memory allows.
    wanted: BTreeSet<BatchRef>,
}

impl CatchUp {
    pub fn new(committee: &Committee, me: ValidatorIndex) -> Self {
        Self {
            last_request: 0,
            last_asked: me,
            shunned_until: vec![Duration::ZERO; committee.size()],
            blocks: None,
            cursor: None,
            batches: BTreeMap::new(),
            wanted: BTreeSet::new(),
        }
    }

    pub fn wants(&self, batch: &BatchRef) -> bool {
        self.wanted.contains(batch)
    }

    /// The link to `peer` changed, so no answer will come from it, and it deserves a fresh start.
    pub fn reset(&mut self, peer: ValidatorIndex) {
        self.shunned_until[peer.get()] = Duration::ZERO;
        self.batches.remove(&peer);
        self.blocks.take_if(|request| {
            let was_asked = request.asked.contains(peer);
            request.asked.remove(peer);
            was_asked && request.asked.is_empty()
        });
    }

    fn new_request(&mut self) -> RequestId {
        self.last_request += 1;
        self.last_request
    }

    /// Those of `peers` that have not failed lately.
    fn trusted(&self, peers: Members, now: Duration) -> Members {
        peers.iter().filter(|peer| self.shunned_until[peer.get()] <= now).collect()
    }

    /// The best of `peers` to ask: the trusted if there are any, or else all.
    fn best(&self, peers: Members, now: Duration) -> Members {
        Some(self.trusted(peers, now)).filter(|trusted| !trusted.is_empty()).unwrap_or(peers)
    }

    fn next_in_rotation(&mut self, peers: Members) -> Option<ValidatorIndex> {
        let later = peers.iter().find(|peer| *peer > self.last_asked);
        self.last_asked = later.or_else(|| peers.iter().next())?;
        Some(self.last_asked)
    }
}

impl Replica {
    pub(super) fn fetch(&mut self) {
        self.fetch_blocks();
        self.fetch_batches();
    }

    fn shun(&mut self, peer: ValidatorIndex) {
        let until = self.clock.elapsed() + self.round.timeout * SHUN_TIMEOUTS;
        self.catch_up.shunned_until[peer.get()] = until;
    }

    /// Whether a request that failed can go to someone better at once. If not, it waits for its
    /// deadline, so that peers who lack something are not asked for it in a tight loop.
    fn has_trusted_peer(&self) -> bool {
        !self.catch_up.trusted(self.peers.connected(), self.clock.elapsed()).is_empty()
    }
}
