//! Hosts that miss snapshots, and the promise that pruning keeps up all the same.

use std::time::Duration;

use super::run::Run;
use crate::api::Application;
use crate::primitives::Height;
use crate::sim::monitor::{Property, Violation};

/// A block is to be pruned after `retain`, this many snapshot intervals,
const INTERVALS: u32 = 4;
/// the time in which a lease lapses, or for which a faulty host can renew one (K7),
const LEASE: Duration = Duration::from_secs(10);
const LONGEST_LEASE: Duration = Duration::from_secs(70);
/// and this many further blocks, since faulty leaders can make each take long.
const BLOCKS: usize = 20;

impl<A: Application> Run<'_, A> {
    /// Ends the storm. One host is down until the others have pruned what it lacks, and another is
    /// then stopped while it writes its next snapshots, so that it holds none that the rest do.
    pub(super) fn miss_snapshots(&mut self) -> Result<(), Violation> {
        let Some(retain) = self.retain().filter(|_| self.plan.misses_snapshots) else {
            return Ok(());
        };
        let mut sound: Vec<_> =
            (0..self.simulation.hosts()).filter(|one| self.is_sound(*one)).collect();
        let (simulation, healthy) = (&mut self.simulation, self.plan.link);
        simulation.rng.shuffle(&mut sound);
        let [absent, stopped, ..] = sound[..] else { return Ok(()) };
        simulation.note(|| format!("host {absent} stays away, and {stopped} misses snapshots"));
        simulation.change_links(|_, _, link| *link = healthy);
        (0..simulation.hosts()).for_each(|host| simulation.start(host));
        simulation.crash(absent);
        let interval = simulation.committee().spec().timing.snapshot_interval;
        let (end, height) = (simulation.now() + retain + interval * 4, simulation.chain().len());
        while self.simulation.now() < end
            && self.simulation.status(stopped).is_some_and(|one| one.oldest.0 <= height as u64 + 4)
        {
            self.run_under_load(interval / 4)?;
        }
        self.simulation.hosts[stopped].export_time = interval * 100;
        self.run_under_load(interval * 5 / 2)?;
        self.simulation.hosts[stopped].export_time = Duration::ZERO;
        self.simulation.crash(stopped);
        Ok(())
    }

    /// The calm goes on until each of the `live` hosts has pruned all that is committed now.
    pub(super) fn watch_pruning(&mut self, live: &[usize]) -> Result<(), Violation> {
        let Some(retain) = self.retain() else { return Ok(()) };
        let timing = self.simulation.committee().spec().timing;
        let (start, height) = (self.simulation.now(), Height(self.simulation.chain().len() as u64));
        let lease = if self.simulation.faulty.is_empty() { LEASE } else { LONGEST_LEASE };
        let due = start + retain + timing.snapshot_interval * INTERVALS + lease;
        let mut commits: Vec<_> = live.iter().map(|host| self.last_commit(*host)).collect();
        let mut blocks_when_due = None;
        // An idle chain has too few blocks in an interval.
        self.plan.load = self.plan.load.max(0.3);
        loop {
            let oldest = |host: usize| self.simulation.status(host).map(|status| status.oldest);
            let Some(host) = live.iter().find(|host| oldest(**host) <= Some(height)) else {
                return Ok(());
            };
            let blocks = self.simulation.chain().len();
            if self.simulation.now() > due
                && blocks > *blocks_when_due.get_or_insert(blocks) + BLOCKS
            {
                let detail = format!("host {host} still holds block {height}, from {start:?}");
                return Err(self.violation((Property::Pruning, detail)));
            }
            self.run_under_load(timing.view_timeout / 2)?;
            for (host, last) in live.iter().zip(&mut commits) {
                self.check_progress(*host, last)?;
            }
        }
    }

    /// That of the honest hosts, who all have the same.
    fn retain(&self) -> Option<Duration> {
        let host = (0..self.simulation.hosts()).find(|host| self.simulation.is_honest(*host))?;
        self.simulation.hosts[host].options.retain
    }

    fn run_under_load(&mut self, time: Duration) -> Result<(), Violation> {
        let end = self.simulation.now() + time;
        let pause = self.simulation.committee().spec().timing.view_timeout / 8;
        while self.simulation.now() < end {
            self.offer_load();
            self.simulation.run_for(pause)?;
        }
        Ok(())
    }
}
