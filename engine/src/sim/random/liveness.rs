//! The promises that hold once the network is timely.

use std::time::Duration;

use super::run::Run;
use crate::api::Application;
use crate::chain::DummyReason;
use crate::committee::Committee;
use crate::primitives::{Epoch, Height, PublicKey, ValidatorIndex, View};
use crate::sim::host::Host;
use crate::sim::monitor::{Property, Verdict, Violation, require};

/// The calm lasts for at least this many blocks after everyone is in step.
pub(super) const WATCHED_BLOCKS: usize = 10;
/// The blocks within which the standings must be right and every receipt given, for each validator.
pub(super) const BLOCKS_PER_VALIDATOR: usize = 100;
/// Faulty leaders' turns excuse no more than this many, or a chain that only ever changes views would pass.
const MOST_TURNS: u32 = 64;
/// The dead with a smaller share than one in this many rarely have a turn, and are not waited for.
const RARE_LEADER: u128 = 32;

/// An honest host's latest commit, or the start of the calm.
#[derive(Clone, Copy)]
pub(super) struct LastCommit {
    pub at: Duration,
    pub height: Height,
    pub view: View,
    /// The faulty leaders' turns since, up to `view`.
    turns: u32,
}

impl<A: Application> Run<'_, A> {
    pub(super) fn last_epoch(&self) -> Epoch {
        // The application may change the committee too.
        Epoch(self.plan.committees.len() as u64).max(self.simulation.committee().epoch())
    }

    /// Whether `member` of `committee` is Byzantine or dead, or is among `also`.
    pub(super) fn is_faulty(
        &self,
        committee: &Committee,
        member: ValidatorIndex,
        also: &[usize],
    ) -> bool {
        let number = self.simulation.forge.number_of(&committee.validator(member).key);
        self.simulation.faulty.contains(number)
            || self.plan.dead.iter().chain(also).any(|host| *host == number.get())
    }

    pub(super) fn last_commit(&self, host: usize) -> LastCommit {
        let replica = self.simulation.hosts[host].replica.as_ref().expect("the host is live");
        LastCommit {
            at: self.simulation.now(),
            height: replica.height(),
            view: replica.view().max(View(1)),
            turns: 0,
        }
    }

    pub(super) fn highest_view(&self, live: &[usize]) -> View {
        live.iter().map(|host| self.last_commit(*host).view).max().unwrap_or_default()
    }

    /// A commit within (2k + 4) times `max_view_timeout`, with k faulty leaders' turns on the way. A turn
    /// whose leader has crashed since its early proposal is one of those.
    pub(super) fn check_progress(
        &self,
        host: usize,
        last: &mut LastCommit,
    ) -> Result<(), Violation> {
        let present = self.last_commit(host);
        if present.height > last.height {
            *last = LastCommit { view: View(present.view.0 - 1), ..present };
        }
        let committee = &self.simulation.hosts[host].committee;
        let is_faulty_turn = |view: &View| {
            let leader = committee.leader(*view);
            let number = self.simulation.forge.number_of(&committee.validator(leader).key);
            self.is_faulty(committee, leader, &self.plan.amnesiac)
                || self.simulation.hosts[number.get()].forgotten_early == (committee.epoch(), *view)
        };
        let views = (last.view.0.min(present.view.0) + 1..=present.view.0).map(View);
        last.turns += views.filter(is_faulty_turn).count() as u32;
        last.view = present.view;
        let turns = last.turns;
        // A fetched snapshot waits for the blocks that a slow application has been given.
        let Host { replica, application_free, .. } = &self.simulation.hosts[host];
        if replica.as_ref().is_some_and(|replica| replica.is_installing()) {
            last.at = last.at.max(*application_free);
        }
        let (waited, most) =
            (present.at.saturating_sub(last.at), committee.spec().timing.max_view_timeout);
        require(waited <= most * (2 * turns.min(MOST_TURNS) + 4), Property::Progress, || {
            format!(
                "host {host} has had no commit for {waited:?}, with {turns} faulty leaders' turns"
            )
        })
        .map_err(|fault| self.violation(fault))
    }

    pub(super) fn check_blame(&self, in_step: View, excused: &[usize]) -> Verdict {
        let blocks =
            self.simulation.chain().iter().filter(|block| block.epoch == self.last_epoch());
        let mut dummies = blocks.flat_map(|block| &block.dummies);
        // A decoy's victim and its author can be a bare quorum, and no thin link fetches the batches in time.
        let was_baited = |view| {
            self.plan.thin.is_some()
                && self.simulation.adversary.baited.contains(&(self.last_epoch(), view))
        };
        let blamed = dummies.find(|dummy| {
            dummy.view > in_step
                && dummy.reason == DummyReason::Missed
                && !self.is_faulty(self.simulation.committee(), dummy.leader, excused)
                && !was_baited(dummy.view)
        });
        require(blamed.is_none(), Property::NoHonestBlame, || format!("{blamed:?}"))
    }

    pub(super) fn check_finished(&self, live: &[usize]) -> Verdict {
        self.check_settled(live)?;
        let owing = self.owing_hosts(live).next();
        require(owing.is_none(), Property::Progress, || format!("host {owing:?} owes a receipt"))
    }

    /// The standings are right, no batch is stranded, and all evidence is delivered.
    pub(super) fn check_settled(&self, live: &[usize]) -> Verdict {
        let simulation = &self.simulation;
        let committee = simulation.committee();
        let standings = &simulation.chain.last().expect("blocks were watched").state.after;
        let member = |host: usize| simulation.index_of(host);
        let is_suspended =
            |host: &usize| member(*host).is_some_and(|member| standings.of(member).suspended);
        let has_turns = |host: &&usize| {
            let weight = member(**host).map_or(0, |member| u128::from(committee.weight(member).0));
            committee.spec().suspension.enabled
                && weight * RARE_LEADER >= committee.total_weight().0.into()
        };
        let is_right = self.plan.dead.iter().filter(has_turns).all(is_suspended)
            && !live.iter().any(is_suspended);
        require(is_right, Property::Standings, || {
            format!("{:?} are dead; {standings:?}", self.plan.dead)
        })?;
        let hoarding = live.iter().find(|host| simulation.stranded_batches(**host) > 0);
        require(hoarding.is_none(), Property::BoundedMemory, || {
            format!("host {hoarding:?} has stored batches that no pruning removes")
        })?;
        let is_delivered = |offence: &&(Epoch, PublicKey)| {
            simulation
                .hosts
                .iter()
                .any(|host| host.executor.application.convicted.contains(offence))
        };
        let lost = live
            .iter()
            .flat_map(|host| &simulation.hosts[*host].caught)
            .find(|one| !is_delivered(one));
        require(lost.is_none(), Property::EvidenceDelivered, || format!("{lost:?}"))
    }

    pub(super) fn owing_hosts(&self, live: &[usize]) -> impl Iterator<Item = usize> {
        // A transaction whose sender has left out a sequence number may wait for minutes.
        let is_excused = |host: &usize| {
            let replica = self.simulation.hosts[*host].replica.as_ref();
            replica.is_some_and(|one| one.has_early_transaction())
        };
        let waiting = self.simulation.submissions.waiting_hosts();
        waiting.filter(move |host| live.contains(host) && !is_excused(host))
    }

    pub(super) fn violation(&self, (property, detail): (Property, String)) -> Violation {
        let down: Vec<_> = self.plan.dead.iter().chain(&self.plan.amnesiac).copied().collect();
        self.simulation.diagnose(property, detail, Some(&down))
    }
}
