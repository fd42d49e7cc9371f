//! Changes of committee, snapshots, pruning and lost disks, in the runs that have them.

use fastrand::Rng;

use super::Run;
use super::plan::{Plan, draw_settings};
use crate::api::Application;
use crate::primitives::Epoch;
use crate::sim::Setup;

impl Plan {
    pub(super) fn draw_changes(&mut self, rng: &mut Rng, setup: &mut Setup) {
        let (size, timeout) = (setup.spec.validators.len(), setup.spec.timing.view_timeout);
        setup.spec.timing.snapshot_interval = timeout * rng.u32(2..6);
        setup.options.retain = (rng.u8(..4) > 0).then(|| timeout * rng.u32(0..4));
        setup.options.snapshot_distance = rng.u64(4..40);
        (setup.followers, setup.strangers) = (rng.u8(..3).into(), rng.u8(..3).into());
        let hosts = size + setup.followers + setup.strangers;
        self.strangers = size + setup.followers..hosts;

        let faulty =
            self.byzantine.iter().map(|(host, _)| host).chain(&self.dead).chain(&self.forgetful);
        let faulty: Vec<_> =
            faulty.copied().chain(setup.twins.iter().map(|twin| twin.get())).collect();
        for _ in 0..rng.u8(..4) {
            // One time in four, none of the first committee stays.
            let pool = if rng.u8(..4) == 0 && hosts > size { size..hosts } else { 0..hosts };
            let most = if rng.bool() { 1 } else { 3 };
            let mut members: Vec<_> =
                pool.map(|host| (rng.u64(..), (host, rng.u64(1..=most)))).collect();
            members.sort_unstable();
            let (sound, unsound): (Vec<_>, Vec<_>) = members
                .into_iter()
                .map(|(_, member)| member)
                .partition(|(host, _)| !faulty.contains(host));
            let mut members = sound;
            members.truncate(rng.u8(1..8).into());
            let (sound, mut bad) = (members.iter().map(|(_, weight)| weight).sum::<u64>(), 0);
            for (host, weight) in unsound {
                if (bad + weight) * 2 < sound {
                    bad += weight;
                    members.insert(rng.u8(..=members.len() as u8).into(), (host, weight));
                }
            }
            self.committees.push(members);
        }
    }
}

impl<A: Application> Run<'_, A> {
    pub(super) fn make_changes(&mut self) {
        if !self.plan.committees.is_empty() && self.simulation.chance(0.04) {
            self.name_committees(1);
        }
        let simulation = &mut self.simulation;
        for &host in &self.plan.forgetful {
            if simulation.chance(0.02) {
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
                let timing = spec.timing;
                draw_settings(&mut rng, spec);
                spec.timing = timing;
            });
        }
    }
}
