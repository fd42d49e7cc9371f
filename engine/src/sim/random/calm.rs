//! The second part of a run. The network is timely and the machines are sound, but the Byzantine
//! go on, and some honest validators stay down.

use std::time::Duration;

use super::liveness::{BLOCKS_PER_VALIDATOR, LastCommit, WATCHED_BLOCKS};
use super::run::Run;
use super::turns::Waits;
use crate::api::Application;
use crate::primitives::View;
use crate::sim::monitor::{Culprit, Property, Violation};
use crate::sim::setup::{Link, Machine};

/// A follower gives up on a write after so many view timeouts, each of at least a second.
const FOLLOWERS_PATIENCE: u32 = 40;

impl<A: Application> Run<'_, A> {
    /// Gives the honest hosts that are up, and the time to the first commit.
    pub(super) fn calm(&mut self) -> Result<(Vec<usize>, Duration), Violation> {
        self.name_committees(self.plan.committees.len());
        let live = self.repair();
        let timing = self.simulation.committee().spec().timing;
        let (start, blocks_before) = (self.simulation.now(), self.simulation.chain().len());
        let mut commits: Vec<_> = live.iter().map(|host| self.last_commit(*host)).collect();
        // Thin links have yet to carry what the storm has offered, which may all be in one block.
        let backlog = self.plan.storm * u32::from(self.plan.thin.is_some());
        for last in &mut commits {
            (last.view.0, last.at) = (last.view.0 - 1, last.at + backlog);
        }
        // The blocks that the storm gave to slow applications still take their time. So do the timeouts of
        // a host that catches up, however fast a validator that is a quorum by itself makes blocks. Each
        // Byzantine peer can cost it one for blocks and one for batches before it is passed over.
        let free = live.iter().map(|host| self.simulation.hosts[*host].application_free);
        let (applications_free, mut blocks_when_free) = (free.max().unwrap_or(start), None);
        // A stranger that is not live may still be needed for a committee on the way to the last.
        let up = (0..self.simulation.hosts()).filter(|host| self.simulation.is_up(*host));
        let all_free = up.map(|host| self.simulation.hosts[host].application_free).max();
        let all_free = all_free.unwrap_or(start);
        let least_time = timing.view_timeout * (8 + 2 * self.plan.byzantine.len() as u32);
        let mut recovery = None;
        // The view from which no honest leader may be blamed, and the blocks committed by then.
        let mut in_step: Option<(View, usize)> = None;
        let (mut late_view, mut waits, mut last_offer) = (None, Waits::new(), start);
        loop {
            let watched = in_step.map_or(0, |(_, blocks)| self.simulation.chain().len() - blocks);
            // Transactions can make an application change the committee again and again.
            let is_restless = self.simulation.has_own_changes()
                && self.simulation.chain().len() > blocks_before + WATCHED_BLOCKS;
            if watched < WATCHED_BLOCKS && !is_restless {
                self.offer_load();
                last_offer = self.simulation.now();
            }
            let epoch = self.last_epoch();
            self.simulation.run_for(timing.view_timeout / 8)?;
            if self.last_epoch() > epoch {
                (in_step, late_view, waits) = (None, None, Waits::new());
            }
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

            // Messages, syncs and slow blocks of the storm reach some way into the calm. Everyone is
            // in step once they have all committed a block that was proposed after that.
            let most = BLOCKS_PER_VALIDATOR * self.simulation.hosts();
            if in_step.is_none()
                && now >= all_free
                && blocks - *blocks_when_free.get_or_insert(blocks) > most
                && now > start + least_time
            {
                return Err(self.out_of_step(&live, blocks_before));
            }
            if now >= applications_free.max(start + timing.view_timeout * 3)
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
            if in_step.is_some() && self.plan.thin.is_none() {
                self.check_turns(&live, &mut waits).map_err(|fault| self.violation(fault))?;
            }
            if let Some((view, _)) = in_step.filter(|_| watched >= WATCHED_BLOCKS) {
                let unfinished = self.check_finished(&live);
                if unfinished.is_ok()
                    || watched > most && !self.awaits_only_a_liar(&live, now - last_offer)
                {
                    self.check_blame(view, &[])
                        .and(unfinished)
                        .map_err(|fault| self.violation(fault))?;
                    return Ok((live, recovery.unwrap_or_default()));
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
        let lag = (plan.link.jitter * 3).min(timing.view_timeout / 16);
        simulation.change_links(|from, to, link| {
            // One host may be always a little too far away for its votes to make a QC.
            let is_far = plan.far.is_some_and(|far| far == from || far == to);
            *link = Link { delay: plan.link.delay + lag * u32::from(is_far), ..plan.link };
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

    /// Says what keeps the hosts from getting in step, since the chain had so many `blocks`.
    fn out_of_step(&self, live: &[usize], blocks: usize) -> Violation {
        let (simulation, last) = (&self.simulation, self.last_epoch());
        let changes = simulation.committee().epoch().0 - simulation.chain()[blocks].epoch.0;
        let is_restless =
            simulation.has_own_changes() && changes > self.plan.committees.len() as u64 + 1;
        let lag = |host: &usize| {
            let (replica, status) =
                (simulation.hosts[*host].replica.as_ref()?, simulation.status(*host)?);
            let epoch = status.committee.epoch();
            match replica.pending_change() {
                _ if epoch == last && self.has_arrived(*host) => None,
                _ if epoch == last => Some(format!("host {host} is a member and does not sign")),
                Some(change) => Some(format!("on host {host}, {change}")),
                None => Some(format!("host {host} is still in epoch {epoch}, and not in {last}")),
            }
        };
        let cause = live.iter().find_map(lag).filter(|_| !is_restless).unwrap_or_else(|| {
            let slowest = live.iter().map(|host| (self.last_commit(*host).height, host)).min();
            let (height, host) = slowest.expect("some host is live");
            let of = simulation.chain().len();
            format!("the committee has changed {changes} times in the calm, and host {host} is at height {height} of {of}")
        });
        let mut violation =
            self.violation((Property::Progress, format!("the hosts never get in step: {cause}")));
        if is_restless && violation.culprit == Culprit::Engine {
            violation.culprit = Culprit::Settings;
            violation.detail += "; a random run needs the application to stop naming committees once its clients are quiet";
        }
        violation
    }

    /// A Byzantine validator can hold a follower's write until that gives up, however many blocks that takes.
    fn awaits_only_a_liar(&self, live: &[usize], waited: Duration) -> bool {
        let timeout = self.simulation.committee().spec().timing.view_timeout;
        !self.plan.byzantine.is_empty()
            && waited < timeout.max(Duration::from_secs(1)) * FOLLOWERS_PATIENCE
            && self.check_settled(live).is_ok()
            && self.owing_hosts(live).all(|host| self.simulation.index_of(host).is_none())
    }

    /// Whether `host` is in the last epoch, and signs if it is a member.
    fn has_arrived(&self, host: usize) -> bool {
        let status = self.simulation.status(host).expect("the host is live");
        status.committee.epoch() == self.last_epoch() && status.signing == status.index.is_some()
    }
}
