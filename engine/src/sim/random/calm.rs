//! The second part of a run. The network is timely and the machines are sound, but the Byzantine
//! go on, and some honest validators stay down.

use std::time::Duration;

use super::report::RunReport;
use super::run::Run;
use crate::api::{Application, Event};
use crate::chain::DummyReason;
use crate::committee::Committee;
use crate::primitives::{Epoch, Height, ValidatorIndex, View};
use crate::sim::monitor::{Property, Verdict, Violation, require};
use crate::sim::setup::{Link, Machine};
use crate::types::Command;

/// The calm lasts for at least this many blocks after everyone is in step.
const WATCHED_BLOCKS: usize = 10;
/// The blocks within which the standings must be right and every receipt given, for each validator.
const BLOCKS_PER_VALIDATOR: usize = 100;
/// The dead with a smaller share than one in this many rarely have a turn, and are not waited for.
const RARE_LEADER: u128 = 32;

/// An honest host's latest commit, or the start of the calm.
#[derive(Clone, Copy)]
struct LastCommit {
    at: Duration,
    height: Height,
    view: View,
    /// The faulty leaders' turns since, up to `view`.
    turns: u32,
}

impl<A: Application> Run<'_, A> {
    pub(super) fn calm(&mut self) -> Result<RunReport, Violation> {
        self.name_committees(self.plan.committees.len());
        let live = self.repair();
        let timing = self.simulation.committee().spec().timing;
        let (start, blocks_before) = (self.simulation.now(), self.simulation.chain().len());
        let mut commits: Vec<_> = live.iter().map(|host| self.last_commit(*host)).collect();
        commits.iter_mut().for_each(|last| last.view.0 -= 1);
        let mut recovery = None;
        // The view from which no honest leader may be blamed, and the blocks committed by then.
        let mut in_step: Option<(View, usize)> = None;
        let mut late_view = None;
        loop {
            let watched = in_step.map_or(0, |(_, blocks)| self.simulation.chain().len() - blocks);
            if watched < WATCHED_BLOCKS {
                self.offer_load();
            }
            self.simulation.run_for(timing.view_timeout / 8)?;
            let is_last_epoch = self.simulation.committee().epoch() == self.last_epoch();
            for (host, last) in live.iter().zip(&mut commits) {
                if self.plan.strangers.contains(host) && !is_last_epoch {
                    *last = self.last_commit(*host);
                }
                self.check_progress(*host, last)?;
            }
            let (now, blocks) = (self.simulation.now(), self.simulation.chain().len());
            if blocks > blocks_before {
                recovery.get_or_insert(now - start);
            }

            // Messages and syncs of the storm reach some way into the calm. Everyone is
            // in step once they have all committed a block that was proposed after that.
            let most = BLOCKS_PER_VALIDATOR * self.simulation.hosts();
            if in_step.is_none() && blocks - blocks_before > most {
                return Err(
                    self.violation((Property::Progress, "the hosts never get in step".into()))
                );
            }
            if now >= start + timing.view_timeout * 3
                && live.iter().all(|host| self.has_arrived(*host))
            {
                let late = *late_view.get_or_insert_with(|| self.highest_view(&live));
                let chain = self.simulation.chain();
                let has_late_block = |last: &LastCommit| {
                    let block = (last.height.0 as usize).checked_sub(1).map(|place| &chain[place]);
                    block.is_some_and(|block| (block.epoch, block.view) > (self.last_epoch(), late))
                };
                if in_step.is_none() && commits.iter().all(has_late_block) {
                    in_step = Some((self.highest_view(&live), blocks));
                }
            }
            if let Some((view, _)) = in_step.filter(|_| watched >= WATCHED_BLOCKS) {
                let unfinished = self.check_finished(&live);
                if unfinished.is_ok() || watched > most {
                    self.check_blame(view)
                        .and(unfinished)
                        .map_err(|fault| self.violation(fault))?;
                    return Ok(self.report(recovery.unwrap_or_default()));
                }
            }
        }
    }

    /// Ends the faults of the network and the machines. Gives the honest hosts that are up.
    fn repair(&mut self) -> Vec<usize> {
        let (simulation, plan) = (&mut self.simulation, &self.plan);
        simulation.note(|| "the calm begins".into());
        simulation.command_vote_delay = Duration::ZERO;
        let timing = simulation.committee().spec().timing;
        simulation.change_links(|from, to, link| {
            // One host may be always a little too far away for its votes to make a QC.
            let is_far = plan.far.is_some_and(|far| far == from || far == to);
            *link = Link {
                delay: plan.link.delay + plan.link.jitter * 3 * u32::from(is_far),
                ..plan.link
            };
        });
        for host in 0..simulation.hosts() {
            let skew = timing.max_clock_drift.as_millis() as i64 / 4;
            let (sync, clock_skew) =
                (simulation.up_to(timing.view_timeout / 50), simulation.rng.i64(-skew..skew));
            *simulation.machine(host) = Machine { sync, clock_skew, ..Machine::default() };
            if plan.dead.contains(&host) { simulation.crash(host) } else { simulation.start(host) }
        }
        let members = plan.committees.last().into_iter().flatten();
        let is_linked = |host: &usize| {
            !plan.strangers.contains(host) || members.clone().any(|(one, _)| one == host)
        };
        let hosts = (0..simulation.hosts()).filter(is_linked);
        hosts.filter(|host| simulation.is_honest(*host) && simulation.is_up(*host)).collect()
    }

    fn last_epoch(&self) -> Epoch {
        Epoch(self.plan.committees.len() as u64)
    }

    /// Whether `host` is in the last epoch, and signs if it is a member.
    fn has_arrived(&self, host: usize) -> bool {
        let status = self.simulation.status(host).expect("the host is live");
        status.committee.epoch() == self.last_epoch() && status.signing == status.index.is_some()
    }

    /// Whether `member` of `committee` is Byzantine or dead, or is among `also`.
    fn is_faulty(&self, committee: &Committee, member: ValidatorIndex, also: &[usize]) -> bool {
        let number = self.simulation.forge.number_of(&committee.validator(member).key);
        self.simulation.faulty.contains(number)
            || self.plan.dead.iter().chain(also).any(|host| *host == number.get())
    }

    fn last_commit(&self, host: usize) -> LastCommit {
        let replica = self.simulation.hosts[host].replica.as_ref().expect("the host is live");
        LastCommit {
            at: self.simulation.now(),
            height: replica.height(),
            view: replica.view().max(View(1)),
            turns: 0,
        }
    }

    fn highest_view(&self, live: &[usize]) -> View {
        live.iter().map(|host| self.last_commit(*host).view).max().unwrap_or_default()
    }

    /// A commit within (2k + 4) times `max_view_timeout`, with k faulty leaders' turns on the way.
    fn check_progress(&self, host: usize, last: &mut LastCommit) -> Result<(), Violation> {
        let present = self.last_commit(host);
        if present.height > last.height {
            *last = LastCommit { view: View(present.view.0 - 1), ..present };
        }
        let committee = &self.simulation.hosts[host].committee;
        let leaders = (last.view.0.min(present.view.0) + 1..=present.view.0)
            .map(|view| committee.leader(View(view)));
        last.turns += leaders
            .filter(|leader| self.is_faulty(committee, *leader, &self.plan.amnesiac))
            .count() as u32;
        last.view = present.view;
        let turns = last.turns;
        let (waited, most) = (present.at - last.at, committee.spec().timing.max_view_timeout);
        require(waited <= most * (2 * turns + 4), Property::Progress, || {
            format!(
                "host {host} has had no commit for {waited:?}, with {turns} faulty leaders' turns"
            )
        })
        .map_err(|fault| self.violation(fault))
    }

    fn check_blame(&self, in_step: View) -> Verdict {
        let blocks =
            self.simulation.chain().iter().filter(|block| block.epoch == self.last_epoch());
        let mut dummies = blocks.flat_map(|block| &block.dummies);
        let blamed = dummies.find(|dummy| {
            dummy.view > in_step
                && dummy.reason == DummyReason::Missed
                && !self.is_faulty(self.simulation.committee(), dummy.leader, &[])
        });
        require(blamed.is_none(), Property::NoHonestBlame, || format!("{blamed:?}"))
    }

    fn check_finished(&self, live: &[usize]) -> Verdict {
        let simulation = &self.simulation;
        let committee = simulation.committee();
        let standings = &simulation.chain.last().expect("blocks were watched").state.after;
        let member = |host: usize| committee.index_of(&simulation.hosts[host].key);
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
        let owing = simulation.submissions.waiting_hosts().find(|host| live.contains(host));
        require(owing.is_none(), Property::Progress, || format!("host {owing:?} owes a receipt"))
    }

    fn violation(&self, (property, detail): (Property, String)) -> Violation {
        Violation { property, at: self.simulation.now(), detail }
    }

    fn report(&self, recovery: Duration) -> RunReport {
        let chain = self.simulation.chain();
        let commands = chain.iter().flat_map(|block| &block.commands);
        let count = |is: fn(&Event) -> bool| {
            let events = (0..self.simulation.hosts()).flat_map(|host| self.simulation.events(host));
            events.filter(|(_, event)| is(event)).count()
        };
        RunReport {
            validators: self.simulation.first.size(),
            epochs: self.last_epoch().0,
            restores: count(|event| matches!(event, Event::SnapshotRestored { .. })),
            recoveries: count(|event| matches!(event, Event::SigningResumed)),
            blocks: chain.len(),
            suspensions: commands.filter(|command| matches!(command, Command::Suspend(_))).count(),
            recovery,
        }
    }
}
