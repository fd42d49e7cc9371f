//! The second part of a run. The network is timely and the machines are sound, but the Byzantine
//! go on, and some honest validators stay down.

use std::time::Duration;

use super::{Run, RunReport};
use crate::sim::monitor::require;
use crate::sim::{Link, Machine, Property, Violation};
use crate::{Application, Command, DummyReason, Height, Members, View};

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
}

impl<A: Application> Run<'_, A> {
    pub(super) fn calm(&mut self) -> Result<RunReport, Violation> {
        let live = self.repair();
        let timing = self.simulation.committee().spec().timing;
        let (start, blocks_before) = (self.simulation.now(), self.simulation.chain().len());
        let mut commits: Vec<_> = live.iter().map(|host| self.last_commit(*host)).collect();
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
            for (host, last) in live.iter().zip(&mut commits) {
                self.check_progress(*host, last)?;
            }
            let (now, blocks) = (self.simulation.now(), self.simulation.chain().len());
            if blocks > blocks_before {
                recovery.get_or_insert(now - start);
            }

            // Messages and syncs of the storm reach some way into the calm. Everyone is
            // in step once they have all committed a block that was proposed after that.
            if now >= start + timing.view_timeout * 3 {
                let late = *late_view.get_or_insert_with(|| self.highest_view(&live));
                let chain = self.simulation.chain();
                let has_late_block = |last: &LastCommit| {
                    last.height > Height(0) && chain[last.height.0 as usize - 1].view > late
                };
                if in_step.is_none() && commits.iter().all(has_late_block) {
                    in_step = Some((self.highest_view(&live), blocks));
                }
            }
            if let Some((view, _)) = in_step.filter(|_| watched >= WATCHED_BLOCKS) {
                let unfinished = self.check_finished(&live);
                if unfinished.is_ok() || watched > BLOCKS_PER_VALIDATOR * self.simulation.hosts() {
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
        simulation.ambush = Duration::ZERO;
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
        (0..simulation.hosts())
            .filter(|host| simulation.is_honest(*host) && simulation.is_up(*host))
            .collect()
    }

    fn faulty(&self) -> Members {
        let mut faulty = self.simulation.faulty;
        faulty.extend(self.plan.dead.iter().map(|host| self.simulation.validator(*host)));
        faulty
    }

    fn last_commit(&self, host: usize) -> LastCommit {
        let replica = self.simulation.hosts[host].replica.as_ref().expect("the host is live");
        LastCommit { at: self.simulation.now(), height: replica.height(), view: replica.view() }
    }

    fn highest_view(&self, live: &[usize]) -> View {
        live.iter().map(|host| self.last_commit(*host).view).max().unwrap_or_default()
    }

    /// A commit within (2k + 4) times `max_view_timeout`, with k faulty leaders' turns on the way.
    fn check_progress(&self, host: usize, last: &mut LastCommit) -> Result<(), Violation> {
        let present = self.last_commit(host);
        if present.height > last.height {
            *last = present;
        }
        let (committee, faulty) = (self.simulation.committee(), self.faulty());
        let leaders = (last.view.0..=present.view.0).map(|view| committee.leader(View(view)));
        let turns = leaders.filter(|leader| faulty.contains(*leader)).count() as u32;
        let (waited, most) = (present.at - last.at, committee.spec().timing.max_view_timeout);
        require(waited <= most * (2 * turns + 4), Property::Progress, || {
            format!(
                "host {host} has had no commit for {waited:?}, with {turns} faulty leaders' turns"
            )
        })
        .map_err(|fault| self.violation(fault))
    }

    fn check_blame(&self, in_step: View) -> Result<(), (Property, String)> {
        let faulty = self.faulty();
        let mut dummies = self.simulation.chain().iter().flat_map(|block| &block.dummies);
        let blamed = dummies.find(|dummy| {
            dummy.view > in_step
                && dummy.reason == DummyReason::Missed
                && !faulty.contains(dummy.leader)
        });
        require(blamed.is_none(), Property::NoHonestBlame, || format!("{blamed:?}"))
    }

    fn check_finished(&self, live: &[usize]) -> Result<(), (Property, String)> {
        let simulation = &self.simulation;
        let committee = simulation.committee();
        let standings = &simulation.chain.last().expect("blocks were watched").state.after;
        let is_suspended = |host: &usize| standings.of(simulation.validator(*host)).suspended;
        let has_turns = |host: &&usize| {
            let weight = u128::from(committee.weight(simulation.validator(**host)).0);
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
        RunReport {
            validators: self.simulation.committee().size(),
            blocks: chain.len(),
            suspensions: commands.filter(|command| matches!(command, Command::Suspend(_))).count(),
            recovery,
        }
    }
}
