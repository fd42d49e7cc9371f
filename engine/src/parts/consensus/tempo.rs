//! Whether an early proposal saves time (P11), or sending votes to the next leader alone does (P14).
//!
//! An early proposal takes a proposal's sync and trip out of each turn, but closes its block a turn sooner. That is a
//! loss where most of a turn goes on processing votes or payload.

use std::cmp::Reverse;
use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::parts::common::{EpochConfig, highest_reached};
use crate::primitives::{Members, ValidatorIndex};

/// Where a turn waits for less than this, the fresher block is worth more.
const LEAST_WAIT: Duration = Duration::from_millis(2);
/// The round trip within which a quorum is near. That of a large committee is measured on busier
/// machines, and it has more messages to save.
const NEAR: Duration = Duration::from_millis(2);
const LARGE_NEAR: Duration = Duration::from_millis(80);
/// A committee with more members than this is taken to be near until it has measured.
const CROWD: usize = 32;
const REMEMBERED_VOTES: usize = 32;
/// A path may grow longer, so its shortest round trip is measured afresh after this.
const DISTANCE_LIFE: Duration = Duration::from_secs(20);

/// It keeps the least of each time, which leaves out queues and a busy machine.
pub(super) struct Tempo {
    config: EpochConfig,
    /// When the vote was signed that is not released yet.
    voted_at: Option<Duration>,
    /// How long the last votes waited for their sync and signature.
    waits: VecDeque<Duration>,
    /// The shortest round trip to each peer, and until when that counts.
    distances: BTreeMap<ValidatorIndex, (Duration, Duration)>,
}

impl Tempo {
    pub fn new(config: EpochConfig) -> Self {
        Self { config, voted_at: None, waits: VecDeque::new(), distances: BTreeMap::new() }
    }

    pub fn on_vote(&mut self, now: Duration) {
        self.voted_at.get_or_insert(now);
    }

    pub fn on_release(&mut self, now: Duration) {
        if let Some(voted_at) = self.voted_at.take() {
            self.waits.truncate(REMEMBERED_VOTES - 1);
            self.waits.push_front(now - voted_at);
        }
    }

    pub fn on_round_trip(&mut self, peer: ValidatorIndex, round_trip: Duration, now: Duration) {
        let is_news = |(least, until): &(_, _)| round_trip <= *least || now >= *until;
        if self.distances.get(&peer).is_none_or(is_news) {
            self.distances.insert(peer, (round_trip, now + DISTANCE_LIFE));
        }
    }

    /// A quorum may now need peers that are further away than the `unlinked`.
    pub fn forget(&mut self, unlinked: Members) {
        unlinked.iter().for_each(|peer| _ = self.distances.remove(&peer));
    }

    /// The peers whose distance is due to be measured again.
    pub fn outdated(&self, now: Duration) -> Members {
        let outdated = self.distances.iter().filter(|(_, (_, until))| now >= *until);
        outdated.map(|(peer, _)| *peer).collect()
    }

    pub fn favours_early(&self, median_turn: Duration) -> bool {
        // With ordinary proposals, a turn that only waits lasts two syncs and a round trip.
        let least = self.waits.iter().min().zip(self.distance_to_quorum());
        let waiting = least.map(|(wait, distance)| *wait * 2 + distance);
        waiting.is_none_or(|waiting| waiting >= LEAST_WAIT && median_turn <= waiting * 3 / 2)
    }

    /// Gathering costs a message delay, and saves all but a few messages. A very large committee begins with it,
    /// since a machine that could not keep up without it would never get to measure a turn.
    pub fn favours_gathering(&self, median_turn: Option<Duration>) -> bool {
        let near = if self.config.is_large() { LARGE_NEAR } else { NEAR };
        let is_far = self.distance_to_quorum().map(|distance| distance >= near);
        match median_turn.zip(is_far) {
            Some((turn, is_far)) => !is_far && !self.favours_early(turn),
            None => self.config.committee.size() > CROWD,
        }
    }

    fn distance_to_quorum(&self) -> Option<Duration> {
        let committee = &self.config.committee;
        let peers = self.distances.iter().map(|(peer, (least, _))| (*peer, Reverse(*least)));
        let nearness = peers.chain([(self.config.me?, Reverse(Duration::ZERO))]);
        Some(highest_reached(committee, nearness, |weight| weight >= committee.quorum())?.0)
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tests::fixture::{Fixture, ME, index, members, ms};

    fn measured(waits: [u64; 2], distances: [u64; 3]) -> Tempo {
        let mut tempo = Tempo::new(Fixture::new(ME).config);
        for (start, wait) in [0, 1000].into_iter().zip(waits) {
            tempo.on_vote(ms(start));
            tempo.on_release(ms(start + wait));
        }
        (0..)
            .zip(distances)
            .for_each(|(peer, one)| tempo.on_round_trip(index(peer), ms(one), ms(0)));
        tempo
    }

    #[test]
    fn a_far_quorum_or_a_slow_disk_favours_early_proposals_and_a_busy_processor_does_not() {
        assert!(measured([1, 1], [0, 100, 100]).favours_early(ms(102)));
        assert!(measured([10, 12], [1; 3]).favours_early(ms(22)));
        assert!(!measured([1, 20], [2, 2, 100]).favours_early(ms(60)));
        assert!(!measured([0, 0], [1; 3]).favours_early(ms(1)));
    }

    #[test]
    fn a_near_peer_that_is_gone_no_longer_counts() {
        let mut tempo = measured([1, 1], [2, 2, 100]);
        assert!(!tempo.favours_early(ms(102)));
        tempo.forget(members([0]));
        assert!(tempo.favours_early(ms(102)));
    }

    #[test]
    fn a_network_that_has_turned_slow_is_measured_again_and_favours_them() {
        let mut tempo = measured([1, 1], [1; 3]);
        for (now, outdated) in [(ms(1000), members([])), (DISTANCE_LIFE, members(0..3))] {
            assert_eq!(tempo.outdated(now), outdated);
            (0..3).for_each(|peer| tempo.on_round_trip(index(peer), ms(100), now));
            assert_eq!(tempo.favours_early(ms(102)), now == DISTANCE_LIFE);
        }
    }
}
