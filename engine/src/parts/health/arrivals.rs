//! How long each leader's last proposal took to get here.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use crate::committee::Committee;
use crate::parts::common::highest_reached;
use crate::primitives::{Epoch, ValidatorIndex, View};

/// A late proposal is a round or two late.
const ROUNDS: usize = 8;

#[derive(Default)]
pub(super) struct Arrivals {
    epoch: Epoch,
    /// The latest entries, each with the moment by which its leader had to propose (P8).
    rounds: VecDeque<(View, Duration)>,
    delays: BTreeMap<ValidatorIndex, Duration>,
    /// The longest delay since the last report.
    longest: Duration,
}

impl Arrivals {
    pub fn note_round(&mut self, epoch: Epoch, entry: View, due: Duration) {
        if epoch != self.epoch {
            *self = Self { epoch, ..Self::default() };
        }
        self.rounds.pop_front_if(|(latest, _)| *latest == entry);
        self.rounds.truncate(ROUNDS - 1);
        self.rounds.push_front((entry, due));
    }

    pub fn note_proposal(&mut self, leader: ValidatorIndex, entry: View, now: Duration) {
        let due = self.rounds.iter().find(|(known, _)| *known == entry).map(|(_, due)| *due);
        let delay = due.map_or(Duration::ZERO, |due| now.saturating_sub(due));
        self.delays.insert(leader, delay);
        self.longest = self.longest.max(delay);
    }

    /// The delay of more leaders than may be faulty, if it is still over `limit`.
    pub fn take_delay(&mut self, committee: &Committee, limit: Duration) -> Option<Duration> {
        let is_fresh = std::mem::take(&mut self.longest) > limit;
        let delays = self.delays.iter().map(|(leader, delay)| (*leader, *delay));
        highest_reached(committee, delays, |weight| committee.exceeds_third(weight))
            .filter(|delay| is_fresh && *delay > limit)
    }
}
