//! Counts every event, and logs those that are neither repeats nor old history.

mod lines;
mod words;

use std::collections::BTreeMap;
use std::time::Duration;

use lines::Setting;

use crate::api::{Event, Topic};
use crate::committee::Committee;
use crate::primitives::{Height, PublicKey, View};

/// How many lines of one topic are written before the next has to wait.
const BURST: u32 = 8;

pub(crate) struct Log {
    key: PublicKey,
    /// Bounded by the names on the rosters so far.
    topics: BTreeMap<Topic, Tally>,
    /// What blocks up to here show is old history.
    replayed: Height,
}

#[derive(Default)]
struct Tally {
    count: u64,
    /// Lines left out since the last that was written.
    folded: u64,
    /// When a whole burst is allowed again.
    rested: Duration,
}

impl Log {
    pub fn new(key: PublicKey) -> Self {
        Self { key, topics: BTreeMap::new(), replayed: Height(0) }
    }

    /// Takes `event`, which happened in `view`, `now` on the monotonic clock.
    pub fn write(&mut self, committee: &Committee, view: View, now: Duration, event: &Event) {
        let is_routine = match event {
            Event::CatchingUp { .. } => {
                self.replayed = Height(u64::MAX);
                false
            }
            Event::CaughtUp { height, .. } => {
                self.replayed = *height;
                false
            }
            Event::ProposalMissed { height, .. }
            | Event::Suspended { height, .. }
            | Event::Resumed { height, .. } => *height <= self.replayed,
            Event::Pruned { .. } | Event::SnapshotTaken { .. } => true,
            _ => false,
        };
        let tally = self.topics.entry(Topic::of(event, committee)).or_default();
        tally.count += 1;
        let folded = if is_routine { None } else { tally.admit(pace(event), now) };
        let (me, repeats) = (committee.index_of(&self.key), folded.filter(|folded| *folded > 0));
        lines::write(&Setting { committee, me, view, repeats, is_quiet: folded.is_none() }, event);
    }

    pub fn counts(&self) -> BTreeMap<Topic, u64> {
        self.topics.iter().map(|(topic, tally)| (topic.clone(), tally.count)).collect()
    }
}

impl Tally {
    /// If a line may be written now, how many were left out before it.
    fn admit(&mut self, pace: Duration, now: Duration) -> Option<u64> {
        if self.rested > now + pace * (BURST - 1) {
            self.folded += 1;
            return None;
        }
        self.rested = self.rested.max(now) + pace;
        Some(std::mem::take(&mut self.folded))
    }
}

/// The time between lines of a topic that keeps coming.
fn pace(event: &Event) -> Duration {
    Duration::from_secs(match event {
        // Each is news that no later line gives, and the replica limits them.
        Event::EpochStarted { .. }
        | Event::Equivocation(_)
        | Event::LateEquivocation { .. }
        | Event::BadMessage { .. } => 0,
        Event::Progress { .. }
        | Event::Stalled { .. }
        | Event::AwaitingHistory { .. }
        | Event::ChangeWaiting(_)
        | Event::ResultsDiffer { .. }
        | Event::PollUnanswered(_)
        | Event::CatchingUp { .. }
        | Event::CaughtUp { .. }
        | Event::SnapshotProgress { .. }
        | Event::WaitingToSign { .. } => 10,
        _ => 60,
    })
}
