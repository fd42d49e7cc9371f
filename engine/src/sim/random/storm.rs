//! The first part of a run, in which anything may go wrong and only safety is promised.

use std::time::Duration;

use super::run::Run;
use crate::api::Application;
use crate::io::Message;
use crate::primitives::Height;
use crate::sim::monitor::Violation;
use crate::sim::setup::{Link, Machine};

/// By how many milliseconds an honest clock may be wrong.
const MOST_SKEW: i64 = 30_000;

impl<A: Application> Run<'_, A> {
    pub(super) fn storm(&mut self) -> Result<(), Violation> {
        let (plan, spec) = (&self.plan, self.simulation.committee().spec().clone());
        self.simulation.note(|| {
            let weights: Vec<_> = spec.validators.iter().map(|one| one.weight.0).collect();
            format!(
                "weights {weights:?}, {:?}, {:?}, {:?}, {plan:?}",
                spec.timing, spec.suspension, spec.limits
            )
        });
        self.simulation.clock_error = Some(Duration::from_millis(3 * MOST_SKEW as u64));
        for (host, tactics) in &plan.byzantine {
            self.simulation.corrupt(*host, tactics);
        }
        let mut fault_rate = self.simulation.rng.f32() * 0.4;
        if self.plan.aims_at_commands {
            self.prepare_commands(spec.timing.view_timeout)?;
            fault_rate /= 8.0;
        }
        let end = self.simulation.now() + self.plan.storm;
        while self.simulation.now() < end {
            while self.simulation.chance(fault_rate) {
                self.inject_fault(spec.timing.view_timeout);
            }
            self.make_changes();
            self.offer_load();
            if let Some(thin) = self.plan.thin
                && self.simulation.chance(0.2)
            {
                let host = self.simulation.any_host();
                self.offer_bulk(host, thin.bytes_in(spec.timing.view_timeout));
            }
            let pause = self.simulation.up_to(spec.timing.view_timeout / 4);
            self.simulation.run_for(pause)?;
        }
        let thaw = self.simulation.hosts.iter().map(|host| host.frozen_until).max();
        self.simulation.run_for(thaw.unwrap_or_default().saturating_sub(self.simulation.now()))
    }

    /// Gets a validator suspended, so that commands come during the storm.
    fn prepare_commands(&mut self, timeout: Duration) -> Result<(), Violation> {
        let simulation = &mut self.simulation;
        simulation.command_vote_delay = timeout * 3;
        let host = simulation.any_host();
        // The others may lack a quorum without it, so it is only its proposals that are lost.
        simulation.filter = Some(Box::new(move |from, _, message| {
            (from != host || !matches!(message, Message::Proposal(_))).then_some(Duration::ZERO)
        }));
        simulation.run_until(timeout * 20, |run| {
            run.chain().last().is_some_and(|last| !last.commands.is_empty())
        })?;
        simulation.filter = None;
        Ok(())
    }

    /// Only the first host's disk decays, and only where two sound validators have got past the block.
    fn damage_disk(&mut self) {
        let applied = |host| self.simulation.status(host).map_or(0, |status| status.applied.0);
        let sound = (1..self.simulation.hosts()).filter(|host| self.is_sound(*host));
        let mut others: Vec<_> = sound.map(applied).collect();
        others.sort_unstable();
        let end = others.iter().nth_back(1).map_or(0, |second| applied(0).min(*second));
        if end > 1 {
            let simulation = &mut self.simulation;
            let (height, records) = (simulation.rng.u64(1..end), simulation.rng.u8(1..8));
            simulation.damage_block(0, Height(height), records);
            simulation.damage_chunks(0, |snapshot, _| snapshot.0 % 2 == height % 2);
            if let Ok(Some(newest)) = simulation.hosts[0].archive.snapshot_up_to(end - 1)
                && simulation.chance(0.3)
            {
                simulation.damage_manifest(0, newest.height());
            }
        }
    }

    /// Restarts a host with damage in what a start reads. It may hold the only honest copy of a block,
    /// or have to wait under S6, so only one that the others can do without loses what is uncommitted.
    fn damage_start(&mut self) {
        let simulation = &mut self.simulation;
        let spare = simulation.rng.choice([&self.plan.dead[..], &self.plan.amnesiac].concat());
        let (host, records) = spare.map_or((0, 0b10_1000), |host| (host, u8::MAX));
        let (records, chance) = (records & simulation.rng.u8(..64), simulation.rng.f32());
        simulation.damage_start(host, records, chance);
        simulation.start(host);
    }

    fn inject_fault(&mut self, timeout: Duration) {
        let (simulation, healthy) = (&mut self.simulation, self.plan.link);
        let host = simulation.any_host();
        match simulation.rng.u8(..20) {
            0 if simulation.rng.bool() => simulation.crash(host),
            0 => self.damage_start(),
            1 if simulation.rng.bool() => simulation.stop(host),
            2 if simulation.rng.bool() => {
                let (delay, outage) =
                    (simulation.up_to(timeout / 100), simulation.up_to(timeout * 2));
                simulation.use_remote_signer(host, delay, outage);
            }
            1..=3 => {
                let actions = simulation.rng.u8(..40).into();
                simulation.crash_after(host, actions);
            }
            4..=7 => (0..simulation.hosts()).for_each(|host| {
                if !simulation.is_up(host) && simulation.chance(0.8) {
                    simulation.start(host);
                }
            }),
            8 => {
                // A power cut of everything, or a quick restart of one.
                let hosts =
                    if simulation.chance(0.3) { 0..simulation.hosts() } else { host..host + 1 };
                hosts.clone().for_each(|host| simulation.crash(host));
                hosts.for_each(|host| simulation.start(host));
            }
            9 if simulation.rng.bool() => self.damage_disk(),
            9 => {
                let duration = simulation.up_to(timeout * 3);
                simulation.freeze(host, duration);
            }
            10..=11 => {
                let mut slowness = |most| {
                    if simulation.rng.bool() { simulation.up_to(most) } else { Duration::ZERO }
                };
                let (reaction, sync, apply) =
                    (slowness(timeout / 4), slowness(timeout / 2), slowness(timeout));
                let clock_skew = simulation.rng.i64(-1..=1) * simulation.rng.i64(0..MOST_SKEW);
                let machine = Machine { reaction, sync, apply, clock_skew };
                simulation.note(|| format!("host {host} becomes {machine:?}"));
                *simulation.machine(host) = machine;
            }
            12..=13 => {
                let (loss, duplication) = (simulation.rng.f32() * 0.5, simulation.rng.f32() * 0.3);
                let bad = Link {
                    loss,
                    duplication,
                    jitter: simulation.up_to(timeout * 3 / 2),
                    ..healthy
                };
                let everywhere = simulation.rng.bool();
                simulation.note(|| {
                    format!("links become {bad:?}; everywhere {everywhere}, else of {host}")
                });
                simulation.change_links(|from, to, link| {
                    if everywhere || from == host || to == host {
                        *link = bad;
                    }
                });
            }
            14..=16 => {
                let share = simulation.rng.f32();
                let sides: Vec<_> =
                    (0..simulation.hosts()).map(|_| simulation.chance(share)).collect();
                let one_way = simulation.chance(0.3);
                simulation.note(|| format!("partition {sides:?}; one way {one_way}"));
                simulation.change_links(|from, to, link| {
                    let is_cut = sides[from] != sides[to] && (sides[from] || !one_way);
                    *link = Link { loss: u8::from(is_cut).into(), ..healthy };
                });
            }
            _ => {
                simulation.note(|| "links heal".into());
                simulation.change_links(|_, _, link| *link = healthy);
            }
        }
    }
}
