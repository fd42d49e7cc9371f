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
use crate::io::RequestId;
use crate::primitives::{Height, PublicKey};
use crate::types::BatchRef;

/// For how many view timeouts a peer that failed is asked only if there is nobody else.
const SHUN_TIMEOUTS: u32 = 4;

#[derive(Default)]
pub(super) struct CatchUp {
    last_request: RequestId,
    /// Peers are asked in rotation, so a slow one gets only its share of the requests.
    last_asked: Option<PublicKey>,
    shunned_until: BTreeMap<PublicKey, Duration>,

    blocks: Option<BlockRequest>,
    /// The height from which to ask next, if the last answer showed it.
    cursor: Option<Height>,

    batches: BTreeMap<RequestId, BatchRequest>,
    /// The batches that blocks name and the pool lacks, as many as memory allows.
    wanted: BTreeSet<BatchRef>,
}

impl CatchUp {
    pub fn wants(&self, batch: &BatchRef) -> bool {
        self.wanted.contains(batch)
    }

    /// The link to `peer` changed, so no answer will come from it, and it deserves a fresh start.
    pub fn reset(&mut self, peer: &PublicKey) {
        self.shunned_until.remove(peer);
        self.batches.retain(|_, request| request.peer != *peer);
        self.blocks.take_if(|request| request.asked.remove(peer) && request.asked.is_empty());
    }

    fn batch_requests_to(&self, peer: &PublicKey) -> impl Iterator<Item = &BatchRequest> {
        self.batches.values().filter(move |request| request.peer == *peer)
    }

    fn new_request(&mut self) -> RequestId {
        self.last_request += 1;
        self.last_request
    }

    fn is_trusted(&self, peer: &PublicKey, now: Duration) -> bool {
        self.shunned_until.get(peer).is_none_or(|until| *until <= now)
    }

    /// The best of `peers` to ask: those that have not failed lately, or else all.
    pub fn best(&self, mut peers: Vec<PublicKey>, now: Duration) -> Vec<PublicKey> {
        if peers.iter().any(|peer| self.is_trusted(peer, now)) {
            peers.retain(|peer| self.is_trusted(peer, now));
        }
        peers
    }

    pub fn next_in_rotation(&mut self, peers: &[PublicKey]) -> Option<PublicKey> {
        let later = peers.iter().filter(|peer| Some(**peer) > self.last_asked).min();
        self.last_asked = Some(*later.or(peers.iter().min())?);
        self.last_asked
    }
}

impl Replica {
    pub(super) fn fetch(&mut self) {
        if self.lineage.origin().is_some() && !self.expects_snapshot() {
            self.fetch_blocks();
            self.fetch_batches();
        }
    }

    /// Whom to ask. In the present epoch that is the members, so that it never waits on a follower.
    fn sources(&self) -> Vec<PublicKey> {
        let members = self.peers.connected();
        if self.is_open() && !members.is_empty() {
            members.iter().map(|member| self.key_of(member)).collect()
        } else {
            self.peers.linked()
        }
    }

    pub(super) fn shun(&mut self, peer: PublicKey) {
        let until = self.clock.elapsed() + self.round.timeout * SHUN_TIMEOUTS;
        self.catch_up.shunned_until.insert(peer, until);
    }

    /// Whether a request that failed can go to someone better at once. If not, it waits for its
    /// deadline, so that peers who lack something are not asked for it in a tight loop.
    fn has_trusted_peer(&self) -> bool {
        self.sources().iter().any(|peer| self.catch_up.is_trusted(peer, self.clock.elapsed()))
    }
}
