//! P14: where messages cost more time than distance does, the next leader gathers the votes.
//!
//! A vote goes to another validator once its round has lasted too long, or that one has sent its own. To
//! the other rules that is a network which delays votes.

use std::collections::BTreeMap;
use std::time::Duration;

use super::broadcaster::certificates;
use super::leader_clocks::LeaderClocks;
use super::state::Consensus;
use crate::chain::ChainState;
use crate::parts::common::{Io, Links, Near};
use crate::primitives::{Members, ValidatorIndex, View};
use crate::types::BlockRef;

/// A round is too long after this many times the usual turn, and no less than this part of a timeout.
const USUAL_TURNS: u32 = 4;
const LEAST_DIVISOR: u32 = 32;
const LARGE_LEAST_DIVISOR: u32 = 2;
/// A leader that waits (P8) keeps its reserved turn for this part of a timeout.
const RESERVED_DIVISOR: u32 = 8;

#[derive(Default)]
pub(super) struct Gathering {
    pub near: Option<Near>,
    /// The block of the last vote, if only one validator has been sent that.
    withheld: Option<BlockRef>,
    /// The views of the last vote that was left to another validator to gather, and of the last that was not.
    entrusted: View,
    not_entrusted: View,
    /// The view of each member's last vote that has been answered.
    answered: BTreeMap<ValidatorIndex, View>,
    /// The view of the last QC that this replica has passed on as a leader.
    announced: View,
}

impl Gathering {
    pub fn is_near(&self) -> bool {
        self.near.is_some()
    }

    fn is_on(&self) -> bool {
        self.near.is_some_and(|near| near.is_gathering)
    }
}

impl Consensus {
    /// At the start of each round.
    pub(super) fn judge_nearness(&mut self) {
        let timeout = self.config.timing.view_timeout;
        let turns = Some(&self.leader_clocks).filter(|turns| turns.can_tell());
        let patience = turns.map_or(timeout, |turns| turns.lower_quartile() * USUAL_TURNS);
        let divisor = if self.config.is_large() { LARGE_LEAST_DIVISOR } else { LEAST_DIVISOR };
        let patience = patience.clamp(timeout / divisor, timeout);
        let near = Near { patience, is_gathering: self.gathering.is_on(), next_turn: None };
        let median = turns.map(LeaderClocks::median);
        self.gathering.near = self.tempo.favours_gathering(median).then_some(near);
    }

    /// Ends the gathering if the round is too long, and sends the last vote to those who lack it. Tells
    /// whether they are owed the reports too.
    pub fn watch_gathering(&mut self, links: &Links, io: &mut Io) -> bool {
        let (round, highest) = (self.pacemaker.round(), self.store.highest());
        self.gathering.near = self.gathering.near.map(|near| {
            let is_old = |since| io.clock.is_due(since + near.patience);
            let is_gathering = self.is_open
                && !self.store.has_timed_out(round.entry)
                && !self.pacemaker.awake_since().is_some_and(is_old);
            let proposed = self
                .proposal_of_round()
                .and_then(|seen| self.store.tree().state(&seen.block.reference()));
            let view = proposed.map_or(round.view, |state| self.next_view(state));
            let leader = self.leader_if_there(view, links, io).filter(|_| round.has_parent);
            Near { is_gathering, next_turn: leader.map(|leader| (view, leader)), ..near }
        });
        // An early proposal counts on everyone's votes.
        let is_built_on = |block: &BlockRef| {
            block.view > highest.qc.view()
                && self.early.all().any(|one| one.block.parent() == *block)
        };
        let is_on = self.gathering.is_on();
        let Some(block) = self.gathering.withheld.take_if(|one| !is_on || is_built_on(one)) else {
            return false;
        };
        if block.view > highest.qc.view() {
            self.broadcaster.resend_vote(self.config.others, io);
            self.gathering.not_entrusted = block.view;
        }
        true
    }

    /// A member that sends its vote here does not rely on the gatherer, which may have shown the QC to
    /// just a few. It gets the vote that it has been left without, or the QC.
    pub(super) fn answer_vote(&mut self, voter: ValidatorIndex, block: BlockRef, io: &mut Io) {
        let Gathering { withheld, entrusted, not_entrusted, answered, .. } = &mut self.gathering;
        let is_owed = block.view <= *entrusted
            && block.view != *not_entrusted
            && answered.get(&voter) < Some(&block.view);
        if is_owed && block.view <= self.store.highest().qc.view() {
            io.outbox.send(voter, certificates(self.store.highest(), false));
        } else if is_owed && *withheld == Some(block) {
            self.broadcaster.resend_vote(voter.into(), io);
        } else {
            return;
        }
        answered.insert(voter, block.view);
    }

    /// The one validator that is to get this one's vote for `block`, if not all are. A suspended
    /// validator's vote may come late, and is then for a later leader (L3). A leader that gathers the
    /// votes for its own block answers none, and so sends its own at once (P13).
    pub fn gatherer(&self, block: &BlockRef, links: &Links, io: &mut Io) -> Option<ValidatorIndex> {
        let (me, state) = (self.config.me?, self.store.tree().state(block)?);
        let next = self.next_view(state);
        let leads_both = self.config.leads(block.view) && self.config.leads(next);
        let may_gather = self.gathering.is_on() && !state.after.of(me).suspended && !leads_both;
        may_gather.then(|| self.leader_if_there(next, links, io))?
    }

    fn leader_if_there(&self, view: View, links: &Links, io: &mut Io) -> Option<ValidatorIndex> {
        let (leader, timeout) =
            (self.config.committee.leader(view), self.pacemaker.round().timeout);
        let is_there = Some(leader) == self.config.me
            || (links.members.contains(leader)
                && self.presence.absence(leader, timeout, io).is_none());
        is_there.then_some(leader)
    }

    /// Gives those who get the vote for `block` now.
    pub(super) fn withhold(
        &mut self,
        block: BlockRef,
        gatherer: Option<ValidatorIndex>,
    ) -> Members {
        self.gathering.withheld = gatherer.map(|_| block);
        match gatherer {
            Some(other) if gatherer != self.config.me => {
                self.gathering.entrusted = block.view;
                self.votes.voters(&block).iter().chain([other]).collect()
            }
            _ => {
                self.gathering.not_entrusted = block.view;
                if gatherer.is_some() { Members::default() } else { self.config.others }
            }
        }
    }

    /// S5: the vote for `block` reserves the next turn, if that is this validator's.
    pub(super) fn reserve_turn(&mut self, block: &BlockRef, io: &Io) {
        let next = self.store.tree().state(block).map(|state| self.next_view(state));
        let is_own = |view: &View| self.config.leads(*view);
        if let Some(view) = next.filter(is_own).filter(|_| self.gathering.is_near()) {
            self.notary.reserve_turn(view, &io.outbox);
        }
    }

    /// A leader that does not propose at once passes the QC on, since the others' commits wait for it.
    pub(super) fn announce_qc(&mut self, io: &mut Io) {
        let (view, highest) = (self.pacemaker.round().view, self.store.highest());
        if self.gathering.is_near()
            && self.config.leads(view)
            && std::mem::replace(&mut self.gathering.announced, highest.qc.view())
                < highest.qc.view()
            && self.proposals.get(view).is_none()
        {
            io.outbox.send(self.config.others, certificates(highest, false));
        }
    }

    /// S5: a leader that waits gives its reserved turn back, which a crash would otherwise cost it.
    pub(super) fn release_idle_turn(&mut self, io: &mut Io) {
        if self.notary.has_reserved_turn()
            && self.signer().is_some()
            && self.pacemaker.is_asleep()
            && self.pacemaker.has_lasted(RESERVED_DIVISOR, io)
            && !self.is_adrift()
        {
            self.notary.release_turn(self.store.highest(), &mut io.outbox);
        }
    }

    /// Whether a large committee has no need of messages from everyone to everyone.
    pub(super) fn may_rest(&self) -> bool {
        self.config.is_large() && (self.pacemaker.is_asleep() || self.gathering.is_near())
    }

    /// Those who are sent again, in this view timeout, what they may have lost. A committee that may rest
    /// has them take turns.
    pub fn audience(&self, now: Duration) -> Members {
        if self.may_rest() { self.config.some_others(now) } else { self.config.others }
    }

    /// The view of a direct child of that block.
    pub(super) fn next_view(&self, state: &ChainState) -> View {
        state.in_force.next_view(&self.config.committee, state.block.view)
    }
}
