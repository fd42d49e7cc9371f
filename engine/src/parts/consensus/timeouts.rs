//! When a validator gives up on a view, and why.

use std::time::Duration;

use super::leader_clocks::Turn;
use super::state::Consensus;
use super::tally::{Seen, Stage};
use super::voting::Readiness;
use crate::api::{Event, NodeError, TimeoutReason};
use crate::parts::common::{Io, Note, RoundInfo};
use crate::primitives::{Members, PublicKey, ValidatorIndex};
use crate::types::Block;

impl Consensus {
    /// X6: while blocks have outrun execution the round is held, and no timer runs. Nor does one while a
    /// large committee starts.
    pub fn pace(&mut self, is_outrun: bool, io: &mut Io) {
        let is_linking = self.presence.is_linking(io);
        self.pacemaker.pace((is_outrun, is_linking), io);
    }

    /// P8: whether the leader may still wait.
    pub fn is_asleep(&self) -> bool {
        self.pacemaker.is_asleep()
    }

    pub fn is_held(&self) -> bool {
        self.pacemaker.is_held()
    }

    /// Signs a NEWVIEW if one is due. `is_excused` tells whether what a block's vote waits for is up to
    /// others than its leader.
    pub fn watch_deadline(
        &mut self,
        readiness: impl Readiness,
        is_excused: impl Fn(&Block, TimeoutReason) -> bool,
        io: &mut Io,
    ) -> Result<(), NodeError> {
        if self.is_adrift() {
            return Ok(());
        }
        self.notary.retry_newview(self.store.highest(), io)?;
        let has_proposal = self.has_proposal();
        let waiting = self.proposal_of_round().filter(|seen| seen.stage == Stage::Valid);
        let is_excused = waiting.is_some_and(|Seen { block, .. }| {
            let parent = self.store.tree().state(&block.parent());
            parent.and_then(|one| readiness(one, block)).is_some_and(|one| is_excused(block, one))
        });
        let is_slow = self.run_leaders_clock(is_excused, io);
        let is_overdue = self.pacemaker.deadline(has_proposal) <= io.now();
        let cause = self.absence_of_leader(io).or(is_slow.then_some(TimeoutReason::LeaderSlow));
        let record = self.notary.record();
        let Some(view) = self.pacemaker.due_timeout(record, has_proposal, cause.is_some(), io)
        else {
            return Ok(());
        };
        if view > record.last_newview {
            let cause = cause.filter(|_| !is_overdue && view == self.pacemaker.round().view);
            let reason = cause.unwrap_or_else(|| self.timeout_reason(readiness, io));
            let leader = self.config.committee.leader(view);
            io.outbox.event(Event::ViewTimedOut { view, leader, reason });
            io.note(Note::TimedOut);
        }
        self.notary.newview(view, self.store.highest(), &mut io.outbox)
    }

    pub fn on_round_trip(&mut self, peer: ValidatorIndex, round_trip: Duration, io: &Io) {
        self.tempo.on_round_trip(peer, round_trip, io.now());
        self.leader_clocks.note_round_trip(peer, round_trip);
    }

    pub fn on_distance(&mut self, peer: &PublicKey, distance: Duration, io: &Io) {
        if let Some(peer) = self.config.committee.index_of(peer) {
            self.tempo.on_round_trip(peer, distance, io.now());
        }
    }

    /// Those whose round trips are worth measuring: their clocks run low, or their distance is outdated.
    pub fn to_measure(&self, now: Duration) -> Members {
        self.leader_clocks.late().iter().chain(self.tempo.outdated(now).iter()).collect()
    }

    /// P12: a leader that is not there is not waited for, unless its proposal has come.
    fn absence_of_leader(&self, io: &mut Io) -> Option<TimeoutReason> {
        let RoundInfo { view, timeout, has_parent, .. } = self.pacemaker.round();
        let is_awaited = has_parent && !self.has_proposal();
        is_awaited
            .then(|| self.presence.absence(self.config.committee.leader(view), timeout, io))?
    }

    /// P13: tells whether the leader's time has run out.
    fn run_leaders_clock(&mut self, is_excused: bool, io: &mut Io) -> bool {
        let round = self.pacemaker.round();
        let leader = self.config.committee.leader(round.view);
        let timing = &self.config.timing;
        let after = |block: &Block, grace: Duration| {
            Some(self.store.tree().node(&block.reference())?.proposed_at? + grace)
        };
        let awaited_from = self.proposal_of_round().map_or(Some(Duration::ZERO), |seen| match seen
            .stage
        {
            Stage::Invalid(_) => Some(Duration::ZERO),
            Stage::Valid if is_excused => after(&seen.block, timing.view_timeout / 2),
            Stage::Valid => Some(Duration::ZERO),
            // A leader that has split the votes could keep the QC back with its own. One that has left
            // that to a gatherer sends it in answer to this replica's (P14).
            Stage::Settled if !self.votes.voters(&seen.block.reference()).contains(leader) => {
                let patience = self.gathering.near.map(|near| near.patience).unwrap_or_default();
                after(&seen.block, patience + self.config.turn_increment)
            }
            Stage::Orphan | Stage::Settled => None,
        });
        let follows_tc = self.store.has_timed_out(round.entry);
        let is_running = round.has_parent
            && !follows_tc
            && !self.pacemaker.is_held()
            && Some(leader) != self.config.me;
        let awaited_from = awaited_from.filter(|_| is_running);
        let (is_near, is_convicted) = (self.gathering.is_near(), self.evidence.is_against(leader));
        let turn = Turn { round, leader, follows_tc, is_near, is_convicted, awaited_from };
        self.leader_clocks.run(turn, io)
    }

    fn timeout_reason(&self, readiness: impl Readiness, io: &mut Io) -> TimeoutReason {
        let Some(seen) = self.proposal_of_round() else {
            return self
                .pacemaker
                .parent()
                .map_or(TimeoutReason::MissingParent, |_| TimeoutReason::NoProposal);
        };
        let obstacle = match seen.stage {
            Stage::Orphan => Some(TimeoutReason::MissingParent),
            Stage::Invalid(rule) => Some(TimeoutReason::InvalidProposal(rule)),
            Stage::Valid => self.obstacle(&seen.block, readiness, io),
            Stage::Settled => None,
        };
        let everyone: Members = self.config.committee.indexes().collect();
        let silent = everyone.without(self.votes.voters(&seen.block.reference()));
        obstacle.unwrap_or(TimeoutReason::TooFewVotes(silent))
    }
}
