//! The third part of a run on thin links. The calm goes on, but clients offer more than fits.

use std::time::Duration;

use super::liveness::{BLOCKS_PER_VALIDATOR, WATCHED_BLOCKS};
use super::plan::ThinLinks;
use super::run::Run;
use crate::api::{Application, Event, TimeoutReason};
use crate::sim::monitor::{CopyMonitor, Violation};

/// How often in a view timeout each author gets a submission.
const SUBMISSIONS: u32 = 32;

impl<A: Application> Run<'_, A> {
    pub(super) fn limit_links(&mut self, thin: ThinLinks) {
        let (hosts, simulation) = (self.simulation.hosts(), &mut self.simulation);
        for from in 0..hosts {
            let bits = thin.bytes_per_second * 8;
            simulation.set_uplink(from, thin.is_uplink.then(|| bits * (hosts as u64 - 1)));
            for to in 0..hosts {
                let slow = (thin.slow == Some(to)).then_some(bits / 2);
                simulation.set_bandwidth(from, to, slow.or((!thin.is_uplink).then_some(bits)));
            }
        }
    }

    pub(super) fn overload(&mut self, thin: ThinLinks, live: &[usize]) -> Result<(), Violation> {
        self.simulation.note(|| "the overload begins".into());
        self.simulation.copies = Some(CopyMonitor::new(thin.slow));
        let committee = self.simulation.committee();
        let is_member = |host: &usize| self.simulation.index_of(*host).is_some();
        let members: Vec<_> = live.iter().copied().filter(is_member).collect();
        let mut authors = members.clone();
        let pause = committee.spec().timing.view_timeout / SUBMISSIONS;
        if thin.has_one_author {
            self.simulation.rng.shuffle(&mut authors);
            authors.truncate(1);
        }
        let (start, view) = (self.simulation.now(), self.highest_view(live));
        let mut commits: Vec<_> = live.iter().map(|host| self.last_commit(*host)).collect();
        let mut run_on = |run: &mut Self| {
            run.simulation.run_for(pause)?;
            // The slow host's network is not timely, so it has only to catch up in the end.
            live.iter()
                .zip(&mut commits)
                .filter(|(host, _)| thin.slow != Some(**host))
                .try_for_each(|(host, last)| run.check_progress(*host, last))
        };
        while self.simulation.now() < start + thin.overload {
            for author in &authors {
                self.offer_bulk(*author, thin.bytes_in(pause.mul_f32(thin.excess)));
            }
            run_on(self)?;
        }

        // All that was offered may have been accepted, and the slowest link must carry it.
        let drained = start + thin.overload.mul_f32(thin.excess * 2.0);
        let most = BLOCKS_PER_VALIDATOR * self.simulation.hosts();
        let (blocks, mut blocks_when_drained) = (self.simulation.chain().len(), None);
        let finished = loop {
            run_on(self)?;
            let (present, finished) = (self.simulation.chain().len(), self.check_finished(live));
            let is_late = self.simulation.now() > drained
                && present > *blocks_when_drained.get_or_insert(present) + most;
            if is_late || finished.is_ok() && present >= blocks + WATCHED_BLOCKS {
                break finished;
            }
        };
        let copies = self.simulation.copies.take().expect("it was just set");
        let copies = copies.check(|host| !members.contains(&host));
        let excused = thin.slow.filter(|host| self.has_waited_for_a_block(*host, start));
        let blame = self.check_blame(view, excused.as_slice());
        copies.and(blame).and(finished).map_err(|fault| self.violation(fault))
    }

    /// A block that has to be fetched comes behind batches, which can take the slow host many views.
    fn has_waited_for_a_block(&self, host: usize, since: Duration) -> bool {
        self.simulation.events(host).iter().any(|(at, event)| {
            *at >= since
                && matches!(event, Event::ViewTimedOut { reason: TimeoutReason::MissingParent, .. })
        })
    }
}
