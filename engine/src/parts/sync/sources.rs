//! Whom to ask.

use std::collections::BTreeMap;
use std::time::Duration;

use super::inflow::{Deadline, Inflow, Progress};
use super::throttle::Throttle;
use crate::io::RequestId;
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::PublicKey;

/// A peer that failed is asked only if there is nobody else, for this many times the time that it
/// cost or the view timeout.
const BACKOFF_TIMEOUTS: u32 = 4;

#[derive(Default)]
pub(super) struct Sources {
    pub inflow: Inflow,
    pub throttle: Throttle,
    last_request: RequestId,
    /// Peers are asked in rotation, so a slow one gets only its share of the requests.
    last_asked: Option<PublicKey>,
    avoided_until: BTreeMap<PublicKey, Duration>,
}

/// Who may have blocks. In the present epoch that is the members, so that it never waits on a follower.
pub(super) fn candidates(chain: ChainInfo<'_>) -> Vec<PublicKey> {
    if chain.is_open && !chain.links.members.is_empty() {
        chain.links.members.iter().map(|member| chain.config.key_of(member)).collect()
    } else {
        chain.links.all.clone()
    }
}

impl Sources {
    pub fn new_request(&mut self) -> RequestId {
        self.last_request += 1;
        self.last_request
    }

    pub fn note_failure(&mut self, peer: PublicKey, chain: ChainInfo<'_>, now: Duration) {
        self.avoided_until.insert(peer, now + chain.round.timeout * BACKOFF_TIMEOUTS);
    }

    /// Whether a request has expired. That counts against its peer, as does a slow answer.
    pub fn expires(&mut self, deadline: &mut Deadline, chain: ChainInfo<'_>, io: &mut Io) -> bool {
        let progress = self.inflow.judge(deadline, io);
        if progress != Progress::Open {
            let lost = deadline.overtime().max(chain.round.timeout);
            self.avoided_until.insert(deadline.peer, io.now() + lost * BACKOFF_TIMEOUTS);
        }
        progress == Progress::Expired
    }

    pub fn forget_failures(&mut self) {
        self.avoided_until.clear();
    }

    /// A new epoch gives every peer a fresh start.
    pub fn begin_epoch(&mut self) {
        self.forget_failures();
        self.inflow.begin_epoch();
    }

    /// So does a new link, or the loss of one.
    pub fn forgive(&mut self, peer: &PublicKey) {
        self.inflow.forget(peer);
        self.avoided_until.remove(peer);
    }

    pub fn is_sound(&self, peer: &PublicKey, now: Duration) -> bool {
        self.avoided_until.get(peer).is_none_or(|until| *until <= now)
    }

    /// Whether a request that failed can go to someone better at once. If not, it waits for its
    /// deadline, so that peers who lack something are not asked for it in a tight loop.
    pub fn has_sound_peer(&self, chain: ChainInfo<'_>, now: Duration) -> bool {
        candidates(chain).iter().any(|peer| self.is_sound(peer, now))
    }

    /// The best of `peers` to ask: those that have not failed lately, or else all.
    pub fn best(&self, mut peers: Vec<PublicKey>, now: Duration) -> Vec<PublicKey> {
        if peers.iter().any(|peer| self.is_sound(peer, now)) {
            peers.retain(|peer| self.is_sound(peer, now));
        }
        peers
    }

    pub fn next_in_rotation(&mut self, peers: &[PublicKey]) -> Option<PublicKey> {
        let later = peers.iter().filter(|peer| Some(**peer) > self.last_asked).min();
        self.last_asked = Some(*later.or(peers.iter().min())?);
        self.last_asked
    }
}
