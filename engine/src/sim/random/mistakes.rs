//! The last part of some runs. The calm goes on, but the applications are slow, differ, or name a
//! committee that never starts.

use super::liveness::WATCHED_BLOCKS;
use super::plan::Mistake;
use super::run::Run;
use crate::api::Application;
use crate::primitives::{Height, Members};
use crate::sim::adversary::Tactic;
use crate::sim::monitor::{Property, Violation, require};

/// How many blocks may wait for slow applications. The empty ones among them take no time.
const MOST_WAITING: u64 = 16;

impl<A: Application> Run<'_, A> {
    pub(super) fn make_mistake(
        &mut self,
        mistake: Mistake,
        live: &[usize],
    ) -> Result<(), Violation> {
        self.simulation.note(|| format!("the mistake begins: {mistake:?}"));
        let members: Vec<_> =
            live.iter().copied().filter(|host| !self.members(&[*host]).is_empty()).collect();
        match mistake {
            Mistake::SlowApplications => self.slow_down(&members),
            Mistake::DivergingApplications => self.diverge(&members),
            Mistake::AbsentCommittee => self.name_absent(&members),
        }
    }

    fn slow_down(&mut self, members: &[usize]) -> Result<(), Violation> {
        let timeout = self.simulation.committee().spec().timing.view_timeout;
        (0..self.simulation.hosts())
            .for_each(|host| self.simulation.machine(host).apply = timeout / 3);
        let (view, end) = (self.highest_view(members), self.simulation.now() + timeout * 8);
        self.go_on(members, |run| {
            run.offer_bulk(members[0], 1);
            run.simulation.now() >= end
        })?;
        let applied = members.iter().filter_map(|host| self.simulation.status(*host));
        let applied = applied.map(|status| status.applied).max().unwrap_or_default();
        let waiting = self.height().above(applied);
        require(waiting <= MOST_WAITING, Property::Paced, || format!("{waiting} blocks wait"))
            .and(self.check_blame(view, &[]))
            .map_err(|fault| self.violation(fault))
    }

    /// Splits the members into two sides of a third or more, where their weights allow it.
    fn diverge(&mut self, members: &[usize]) -> Result<(), Violation> {
        // Such a leader can get one side's result certified (X3), and the other side then rightly stops.
        if self.plan.byzantine.iter().any(|(_, all)| all.contains(&Tactic::PassedOverResults)) {
            return Ok(());
        }
        let committee = self.simulation.committee().clone();
        let is_third = |side| !committee.is_under_third(committee.weight_of(self.members(side)));
        let mut splits = (0..members.len()).map(|place| members.split_at(place));
        let split = splits.find(|(flawed, sound)| is_third(flawed) && is_third(sound));
        let Some((flawed, _)) = split else { return Ok(()) };
        let from = self.height().next();
        for host in flawed {
            self.simulation.hosts[*host].executor.application.flawed_from = Some(from);
        }
        self.go_on(members, |run| run.height() > from)?;
        let timeout = committee.spec().timing.view_timeout;
        self.simulation.run_for(timeout * 3)?;
        let barriers: Vec<_> = members.iter().map(|host| self.simulation.barrier(*host)).collect();
        self.simulation.run_for(timeout * 4)?;
        let answers = members.iter().zip(barriers).find(|(host, barrier)| {
            self.simulation.outcome(*barrier).is_some()
                || self.simulation.status(**host).is_some_and(|status| status.healthy)
        });
        require(answers.is_none(), Property::NoDoubtfulAnswer, || format!("{answers:?}"))
            .map_err(|fault| self.violation(fault))
    }

    /// Names a committee whose quorum needs a dead host, if there is one.
    fn name_absent(&mut self, members: &[usize]) -> Result<(), Violation> {
        let Some(dead) = self.plan.dead.first().copied() else { return Ok(()) };
        self.simulation.name_committee(&[(members[0], 1), (dead, 1)], |_| ());
        let from = self.height();
        self.go_on(members, |run| {
            run.offer_load();
            run.height().above(from) >= 2 * WATCHED_BLOCKS as u64
        })
    }

    /// Requires commits on `hosts` until `step`, which is called sixteen times in a view timeout, is done.
    fn go_on(
        &mut self,
        hosts: &[usize],
        mut step: impl FnMut(&mut Self) -> bool,
    ) -> Result<(), Violation> {
        let pause = self.simulation.committee().spec().timing.view_timeout / 16;
        let mut commits: Vec<_> = hosts.iter().map(|host| self.last_commit(*host)).collect();
        commits.iter_mut().for_each(|last| last.view.0 -= 1);
        while !step(self) {
            self.simulation.run_for(pause)?;
            for (host, last) in hosts.iter().zip(&mut commits) {
                self.check_progress(*host, last)?;
            }
        }
        Ok(())
    }

    fn height(&self) -> Height {
        Height(self.simulation.chain().len() as u64)
    }

    fn members(&self, hosts: &[usize]) -> Members {
        let keys = hosts.iter().map(|host| &self.simulation.hosts[*host].key);
        keys.filter_map(|key| self.simulation.committee().index_of(key)).collect()
    }
}
