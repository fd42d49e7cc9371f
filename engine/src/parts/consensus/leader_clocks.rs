//! P13: a chess clock for each leader, so that one which is always late misses its turns.

use std::collections::VecDeque;
use std::time::Duration;

use crate::parts::common::{EpochConfig, Io, RoundInfo};
use crate::primitives::{Members, ValidatorIndex, View};

/// A leader gains this many times the usual turn.
const USUAL_TURNS: u32 = 6;
const REMEMBERED_TURNS: usize = 32;
const TELLING_TURNS: usize = 16;

pub(super) struct LeaderClocks {
    config: EpochConfig,
    /// How far each clock is from full.
    used: Vec<Duration>,
    round_trips: Vec<Duration>,
    /// Those whose clocks evidence has emptied.
    emptied: Members,
    /// How long the last turns took that ended in a QC.
    turns: VecDeque<Duration>,
    present: Option<Present>,
}

/// What a step finds.
pub(super) struct Turn {
    pub round: RoundInfo,
    pub leader: ValidatorIndex,
    pub follows_tc: bool,
    pub is_near: bool,
    /// Whether there is evidence against the leader.
    pub is_convicted: bool,
    /// From when this replica is waiting for the leader, if it is. No time before the proposal is due counts.
    pub awaited_from: Option<Duration>,
}

struct Present {
    entry: View,
    leader: ValidatorIndex,
    began: Duration,
    /// From when the leader has yet to be charged, while its clock runs.
    runs_from: Option<Duration>,
}

impl LeaderClocks {
    pub fn new(config: EpochConfig) -> Self {
        let none = vec![Duration::ZERO; config.committee.size()];
        let (emptied, turns, present) = Default::default();
        Self { config, used: none.clone(), round_trips: none, emptied, turns, present }
    }

    pub fn note_round_trip(&mut self, peer: ValidatorIndex, round_trip: Duration) {
        self.round_trips[peer.get()] = round_trip;
    }

    /// Those who have used half of their time or more.
    pub fn late(&self) -> Members {
        self.config.others.iter().filter(|one| self.used[one.get()] >= self.full() / 2).collect()
    }

    /// At every step. Tells whether the leader's time has run out.
    pub fn run(&mut self, turn: Turn, io: &mut Io) -> bool {
        let (Turn { round, leader, .. }, now, full) = (&turn, io.now(), self.full());
        let before = self.present.take();
        if let Some(Present { leader, runs_from: Some(from), .. }) = before {
            let used = &mut self.used[leader.get()];
            *used = (*used + now.saturating_sub(from)).min(full);
        }
        if before.as_ref().is_none_or(|one| (one.entry, one.leader) != (round.entry, *leader)) {
            if let Some(last) = before.filter(|one| one.entry < round.entry && !turn.follows_tc) {
                self.turns.truncate(REMEMBERED_TURNS - 1);
                self.turns.push_front(now.saturating_sub(last.began));
            }
            self.begin(&turn);
        }
        // The network has turned slow, which is no leader's fault.
        if round.timeout > self.config.timing.view_timeout {
            self.used.fill(Duration::ZERO);
        }
        let awaited_from =
            turn.awaited_from.filter(|_| round.timeout <= self.config.timing.view_timeout);
        let runs_from = awaited_from.map(|from| from.max(round.proposal_due).max(now));
        let (entry, began) = (round.entry, round.proposal_due);
        self.present = Some(Present { entry, leader: *leader, began, runs_from });
        runs_from.is_some_and(|from| io.clock.is_due(from + full - self.used[leader.get()]))
    }

    fn begin(&mut self, &Turn { leader, is_convicted, is_near, .. }: &Turn) {
        if is_convicted && self.emptied.insert(leader) {
            self.used[leader.get()] = self.full();
        }
        if !self.used[leader.get()].is_zero() {
            self.used[leader.get()] =
                self.used[leader.get()].saturating_sub(self.increment(leader, is_near));
        }
    }

    /// Whether there have been enough turns to tell how long they take.
    pub fn can_tell(&self) -> bool {
        self.turns.len() >= TELLING_TURNS
    }

    pub fn median(&self) -> Duration {
        self.quantile(2)
    }

    /// P14: a faulty gatherer can slow the turn before its own too, and so the faulty most turns.
    pub fn lower_quartile(&self) -> Duration {
        self.quantile(4)
    }

    /// The shortest turn that is not in the quickest of so many `parts`.
    fn quantile(&self, parts: usize) -> Duration {
        let mut turns = Vec::from(self.turns.clone());
        let place = turns.len() / parts;
        if turns.is_empty() { Duration::ZERO } else { *turns.select_nth_unstable(place).1 }
    }

    fn increment(&self, leader: ValidatorIndex, is_near: bool) -> Duration {
        let usual = if is_near { self.lower_quartile() } else { self.median() };
        let distance =
            (self.round_trips[leader.get()] * 2).min(self.config.timing.view_timeout / 2);
        self.config.turn_increment.max(usual * USUAL_TURNS).max(distance)
    }

    fn full(&self) -> Duration {
        self.config.timing.view_timeout * 2
    }
}
