//! Changes of committee, snapshots, pruning and lost disks, in the runs that have them.

use super::plan::draw_settings;
use super::run::Run;
use crate::api::Application;
use crate::primitives::Epoch;

impl<A: Application> Run<'_, A> {
    pub(super) fn make_changes(&mut self) {
        if !self.plan.committees.is_empty() && self.simulation.chance(0.04) {
            self.name_committees(1);
        }
        let simulation = &mut self.simulation;
        let is_member =
            |host: &usize| self.plan.committees.iter().flatten().any(|(one, _)| one == host);
        // A follower that never joins may start afresh as often as it likes.
        let followers =
            (simulation.first.size()..self.plan.strangers.start).filter(|one| !is_member(one));
        for host in self.plan.amnesiac.iter().copied().chain(followers) {
            if simulation.chance(if self.plan.amnesiac.contains(&host) { 0.02 } else { 0.05 }) {
                simulation.wipe(host);
                // Its operator may take the committee file of any epoch that has begun.
                let epoch = Epoch(simulation.rng.u64(..=simulation.committee().epoch().0));
                let file = simulation.forge.committee_of(epoch).expect("it has begun").clone();
                simulation.set_file(host, file);
                simulation.start(host);
            }
        }
    }

    /// Names up to `count` more of the planned committees, each with other settings.
    pub(super) fn name_committees(&mut self, count: usize) {
        let named = self.simulation.schedule.lock().expect("a simulation runs on one thread").len();
        for members in self.plan.committees.iter().skip(named).take(count) {
            let mut rng = self.simulation.rng.fork();
            self.simulation.name_committee(members, |spec| {
                let (timing, limits) = (spec.timing, spec.limits);
                draw_settings(&mut rng, spec);
                spec.timing = timing;
                if self.plan.thin.is_some() {
                    spec.limits = limits;
                }
            });
        }
    }
}
