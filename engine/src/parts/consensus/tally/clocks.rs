//! What the peers' clocks say, so that no minority of wrong or false ones moves the chain's time (P9).

use std::time::Duration;

use crate::committee::Committee;
use crate::io::Now;
use crate::parts::common::highest_reached;
use crate::primitives::{Members, Timestamp, ValidatorIndex, Weight};

pub(crate) struct Clocks {
    committee: Committee,
    /// What each peer's clock read, less this node's monotonic time at that moment.
    offsets: Vec<Option<i128>>,
}

impl Clocks {
    pub fn new(committee: Committee) -> Self {
        Self { offsets: vec![None; committee.size()], committee }
    }

    pub fn note(&mut self, peer: ValidatorIndex, clock: Timestamp, now: Now) {
        self.offsets[peer.get()] = Some(i128::from(clock.0) - now.elapsed.as_millis() as i128);
    }

    /// A clock counts only while its link is up. Otherwise those who remember a validator that is
    /// gone would keep another median than those who never heard it.
    pub fn forget(&mut self, unlinked: Members) {
        unlinked.iter().for_each(|peer| self.offsets[peer.get()] = None);
    }

    /// By how many milliseconds one's own clock is ahead of each of `peers` that has told its time.
    pub fn leads(&self, peers: Members, now: Now) -> Vec<(ValidatorIndex, i128)> {
        let own = i128::from(now.wall.0) - now.elapsed.as_millis() as i128;
        peers.iter().filter_map(|peer| Some((peer, own - self.offsets[peer.get()]?))).collect()
    }

    /// The latest time that most of the weight that has been heard has reached, if that is over a
    /// third of all. Once a quorum has been heard, it lies between the clocks of honest validators.
    pub fn median(&self, me: ValidatorIndex, now: Now) -> Option<Timestamp> {
        let clocks = self.committee.indexes().filter_map(|validator| {
            let peer = self.offsets[validator.get()].map(|at| at + now.elapsed.as_millis() as i128);
            Some((validator, if validator == me { now.wall.0.into() } else { peer? }))
        });
        let heard = self.heard(me);
        let is_most = |weight| weight > heard - weight && self.committee.exceeds_third(weight);
        let median: i128 = highest_reached(&self.committee, clocks, is_most)?;
        Some(Timestamp(median.clamp(0, u64::MAX.into()) as u64))
    }

    /// One's own time, but within half the `drift` of the median once a quorum has been heard.
    pub fn acceptable_time(&self, me: ValidatorIndex, now: Now, drift: Duration) -> Timestamp {
        let allowance = drift.as_millis() as u64 / 2;
        let median = self.median(me, now).filter(|_| self.heard(me) >= self.committee.quorum());
        median.map_or(now.wall, |Timestamp(median)| {
            let [earliest, latest] =
                [median.saturating_sub(allowance), median.saturating_add(allowance)];
            Timestamp(now.wall.0.clamp(earliest, latest))
        })
    }

    fn heard(&self, me: ValidatorIndex) -> Weight {
        let is_heard = |one: &ValidatorIndex| *one == me || self.offsets[one.get()].is_some();
        self.committee.weight_of(self.committee.indexes().filter(is_heard).collect())
    }
}
