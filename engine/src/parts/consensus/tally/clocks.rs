//! What the peers' clocks say, so that a leader with a fast clock does not lose its turns (P9).

use std::time::Duration;

use crate::committee::Committee;
use crate::io::Now;
use crate::parts::common::highest_reached;
use crate::primitives::{Members, Timestamp, ValidatorIndex};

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

    /// By how many milliseconds one's own clock is ahead of each of `peers` that has told its time.
    pub fn leads(&self, peers: Members, now: Now) -> Vec<(ValidatorIndex, i128)> {
        let own = i128::from(now.wall.0) - now.elapsed.as_millis() as i128;
        peers.iter().filter_map(|peer| Some((peer, own - self.offsets[peer.get()]?))).collect()
    }

    /// One's own time, but no later than a quorum will accept with half the allowance to spare.
    pub fn acceptable_time(&self, me: ValidatorIndex, now: Now, drift: Duration) -> Timestamp {
        let clocks = self.committee.indexes().filter_map(|validator| {
            let peer = self.offsets[validator.get()].map(|at| at + now.elapsed.as_millis() as i128);
            Some((validator, if validator == me { now.wall.0.into() } else { peer? }))
        });
        let allowance = drift.as_millis() as i128 / 2;
        highest_reached(&self.committee, clocks, |weight| weight >= self.committee.quorum())
            .and_then(|clock| u64::try_from(clock + allowance).ok())
            .map_or(now.wall, |latest| now.wall.min(Timestamp(latest)))
    }
}
