//! What stays the same throughout an epoch.

use std::time::Duration;

use crate::api::Options;
use crate::committee::{Committee, Timing};
use crate::crypto::Scheme;
use crate::primitives::{Epoch, Members, PublicKey, ValidatorIndex, View};

/// The most members of a committee that is not large.
const FEW: usize = 12;

#[derive(Clone, Debug)]
pub(crate) struct EpochConfig {
    pub committee: Committee,
    /// `None` for a follower.
    pub me: Option<ValidatorIndex>,
    /// Every member but this node.
    pub others: Members,
    /// The committee's timing, with this node's own settings applied.
    pub timing: Timing,
    /// The least that a leader gains at each turn (P13).
    pub turn_increment: Duration,
    pub scheme: Scheme,
}

impl EpochConfig {
    pub fn new(committee: Committee, key: &PublicKey, options: &Options, scheme: Scheme) -> Self {
        let me = committee.index_of(key);
        let others = committee.indexes().filter(|member| Some(*member) != me).collect();
        let timing = options.timing(&committee.spec().timing);
        let turn_increment = options.turn_increment_for(&committee.spec().timing);
        Self { committee, me, others, timing, turn_increment, scheme }
    }

    pub fn epoch(&self) -> Epoch {
        self.committee.epoch()
    }

    pub fn key_of(&self, member: ValidatorIndex) -> PublicKey {
        self.committee.validator(member).key
    }

    /// The time in which links are judged. A short view timeout makes no link faster.
    pub fn link_period(&self) -> Duration {
        self.timing.view_timeout.max(Duration::from_secs(1))
    }

    pub fn leads(&self, view: View) -> bool {
        Some(self.committee.leader(view)) == self.me
    }

    /// Whether the committee is so large that messages to everyone are most of a node's work.
    pub fn is_large(&self) -> bool {
        self.committee.size() > FEW
    }

    /// A few of the others, and the next few in each view timeout. Each member begins at another.
    pub fn some_others(&self, now: Duration) -> Members {
        let turn = (now.as_nanos() / self.timing.view_timeout.as_nanos()) as usize;
        let first = turn.wrapping_mul(FEW).wrapping_add(self.me.map_or(0, |me| me.get()));
        let twice = self.others.iter().chain(self.others.iter());
        twice.skip(first % self.others.len().max(1)).take(FEW).collect()
    }

    /// Whether `peers` make a quorum together with this node.
    pub fn is_quorum_with_me(&self, mut peers: Members) -> bool {
        peers.extend(self.me);
        self.committee.is_quorum(peers)
    }
}
