//! The shards of a simulation, on one clock.

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

use super::dice::Dice;
use super::member::{Cost, Maker, Member};
use super::monitor::{Failure, Monitor};
use crate::shards::ShardApplication;
use crate::shards::chain::{Outlook, Stage};
use crate::shards::model::{Charter, Genesis, ShardProof};
use crate::sim::{Link, Setup, Simulation, SubmissionId, secret_key};
use crate::{
    Application, Committee, CommitteeSpec, Epoch, Height, Shard, Signer, Transactions, Validator,
};

/// Shards that send each other mail, on a virtual clock, network and disk.
///
/// Every shard has hosts of its own, numbered from 0. Methods panic on a shard or a host that does
/// not exist.
pub struct Network<A> {
    pub(super) members: BTreeMap<Shard, Member<A>>,
    pub(super) setup: Setup,
    pub(super) dice: Dice,
    /// Between any two hosts of different shards.
    pub(super) link: Link,
    /// The shards that no note reaches or leaves.
    pub(super) isolated: BTreeSet<Shard>,
    /// Whether each shard gets a faulty host.
    pub(super) is_corrupt: bool,
    genesis: Genesis,
    make: Maker<A>,
    monitor: Monitor,
    now: Duration,
    notes: u64,
}

impl<A: ShardApplication> Network<A> {
    /// Starts shards 0 to `shards - 1`, each as `setup` says. Its link also joins the shards, and
    /// must have a delay. `make` gives an application that has applied nothing.
    ///
    /// # Errors
    /// If the committee is invalid.
    pub fn new(
        setup: Setup,
        shards: u32,
        make: impl Fn(Shard) -> A + 'static,
    ) -> Result<Self, Failure> {
        let unfit = |error: &dyn std::error::Error| Failure::Setup(error.to_string());
        let mut spec = CommitteeSpec { epoch: Epoch(0), ..setup.spec.clone() };
        for (host, member) in spec.validators.iter_mut().enumerate() {
            member.key = secret_key(host).public_key();
        }
        let specs = (0..shards).map(|shard| CommitteeSpec { shard: Shard(shard), ..spec.clone() });
        let committees: Result<Vec<_>, _> = specs.map(Committee::new).collect();
        let committees = committees.map_err(|error| unfit(&error))?;
        let mut network = Self {
            members: BTreeMap::new(),
            dice: Dice::new(setup.seed),
            link: setup.link,
            isolated: BTreeSet::new(),
            is_corrupt: false,
            setup,
            genesis: Genesis::new(committees.clone()).map_err(|error| unfit(&error))?,
            make: Rc::new(make),
            monitor: Monitor::default(),
            now: Duration::ZERO,
            notes: 0,
        };
        committees.iter().try_for_each(|committee| network.add(committee, None))?;
        Ok(network)
    }

    fn add(&mut self, first: &Committee, charter: Option<Arc<Charter>>) -> Result<(), Failure> {
        let (spec, seed) = (first.spec().clone(), self.dice.below(usize::MAX) as u64);
        let (shard, setup) = (spec.shard, Setup { seed, spec, ..self.setup.clone() });
        let (origin, tools) =
            ((self.genesis.clone(), charter), (self.make.clone(), self.monitor.clone()));
        self.members.insert(shard, Member::new(setup, origin, tools, self.now)?);
        if self.is_corrupt {
            self.corrupt_victim(shard);
        }
        Ok(())
    }

    /// The entries of these hosts for a committee, with a weight of 1. A founded shard must begin with
    /// hosts 0, 1, and so on. A later committee may have the setup's followers and strangers too.
    pub fn validators(hosts: impl IntoIterator<Item = usize>) -> Vec<Validator> {
        let entry = |host: usize| Setup::equal(host + 1).spec.validators.swap_remove(host);
        hosts.into_iter().map(entry).collect()
    }

    /// The network's first committees.
    pub fn genesis(&self) -> &Genesis {
        &self.genesis
    }

    /// The time since the start.
    pub fn now(&self) -> Duration {
        self.now
    }

    /// Every shard that has been started, closed and planned ones too.
    pub fn shards(&self) -> Vec<Shard> {
        self.members.keys().copied().collect()
    }

    /// Whether `shard` has its first state and has not closed.
    pub fn is_open(&self, shard: Shard) -> bool {
        self.members.contains_key(&shard) && self.outlook(shard).stage.is_open()
    }

    /// The committee that the shard `by` trusts to speak for `shard`, if it has heard of that.
    pub fn trusted(&self, shard: Shard, by: Shard) -> Option<Committee> {
        self.outlook(by).directory.committee(shard).cloned()
    }

    /// The engine's simulation of `shard`. Its clock began with the shard.
    pub fn simulation(&self, shard: Shard) -> &Simulation<impl Application + use<A>> {
        &self.members[&shard].simulation
    }

    /// The same, for its links, machines and options. Run it, crash its hosts and corrupt them only
    /// through the network.
    pub fn simulation_mut(&mut self, shard: Shard) -> &mut Simulation<impl Application + use<A>> {
        &mut self.member(shard).simulation
    }

    /// The application of one host.
    pub fn application(&self, shard: Shard, host: usize) -> &A {
        &self.members[&shard].simulation.application(host).application.inner
    }

    /// The honest host of `shard` that has applied the most, and one that runs if there is a tie.
    pub fn foremost(&self, shard: Shard) -> usize {
        let Member { simulation, seats, .. } = &self.members[&shard];
        let progress = |host: &usize| {
            let applied = simulation.application(*host).last_applied().0;
            (!seats[*host].is_faulty, applied, simulation.is_up(*host), usize::MAX - host)
        };
        (0..seats.len()).max_by_key(progress).unwrap_or_default()
    }

    /// What the relay of one host has done so far.
    pub fn cost(&self, shard: Shard, host: usize) -> Cost {
        self.members[&shard].seats[host].cost
    }

    /// How many bytes wait in the outboxes of `shard`.
    pub fn backlog(&self, shard: Shard) -> u64 {
        let lanes = self.members[&shard].feed(self.foremost(shard)).all().lanes;
        lanes.iter().map(|lane| lane.channel.bytes).sum()
    }

    /// How many messages and states have arrived so far, and how many messages have come back.
    pub fn delivered(&self) -> (u64, u64) {
        let books = self.monitor.books();
        (books.delivered, books.returned)
    }

    /// What [`ShardHost::proof`](crate::shards::ShardHost::proof) gives on one host, or with
    /// `of_result` its `result_proof`.
    pub fn proof(
        &self,
        shard: Shard,
        host: usize,
        height: Height,
        of_result: bool,
    ) -> Option<ShardProof> {
        let member = &self.members[&shard];
        member.feed(host).vouch(member.simulation.proof(host, height, Epoch(0), of_result).ok()??)
    }

    /// Gives one host a submission. Its [`simulation`](Self::simulation) has the outcome.
    pub fn submit(
        &mut self,
        shard: Shard,
        host: usize,
        transactions: Transactions,
    ) -> SubmissionId {
        self.member(shard).submit(host, transactions)
    }

    /// Runs for `duration` of virtual time.
    ///
    /// # Errors
    /// The first promise that the run has broken.
    pub fn run_for(&mut self, duration: Duration) -> Result<(), Failure> {
        self.run_until(duration, |_| false).map(drop)
    }

    /// Runs until `done`, which is asked once in a link's delay, but for at most `limit`. Tells
    /// whether it was done.
    ///
    /// # Errors
    /// The first promise that the run has broken.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&Self) -> bool,
    ) -> Result<bool, Failure> {
        if self.link.delay.is_zero() {
            return Err(Failure::Setup("the link between shards must have a delay".into()));
        }
        let end = self.now + limit;
        while !done(self) {
            if self.now >= end {
                return Ok(false);
            }
            // Nothing that a shard does reaches another sooner, so each can run this far alone.
            self.now = end.min(self.now + self.link.delay);
            self.members.values_mut().try_for_each(|member| member.run(self.now))?;
            self.monitor.books().failure.clone().map_or(Ok(()), Err)?;
            self.carry_notes();
            self.start_children()?;
        }
        Ok(true)
    }

    /// Runs until every submission is answered, all mail has arrived or come back, every outbox is
    /// empty and no founding or closing waits.
    ///
    /// # Errors
    /// If that takes longer than `limit`, or the run breaks a promise.
    pub fn settle(&mut self, limit: Duration) -> Result<(), Failure> {
        self.run_until(limit, |network| network.unsettled().is_none())?;
        self.unsettled().map_or(Ok(()), |what| Err(Failure::Unsettled(what)))
    }

    fn unsettled(&self) -> Option<String> {
        if let Some(((from, to), queue)) = self.monitor.books().under_way.first_key_value() {
            return Some(format!(
                "{} messages from shard {from} have not reached {to}",
                queue.len()
            ));
        }
        self.members.iter().find_map(|(shard, member)| {
            let update = member.feed(self.foremost(*shard)).all();
            let Outlook { directory, stage, is_finished, .. } = &*update.outlook;
            let epoch = directory.own_committee().epoch();
            let mut lanes = update.lanes.iter();
            let waiting =
                lanes.find(|it| it.channel.waits(epoch, directory.closure(it.to).is_some()));
            let what = match stage {
                _ if member.open.iter().any(|(_, id)| member.simulation.outcome(*id).is_none()) => {
                    "a receipt".into()
                }
                _ if let Some(lane) = waiting => format!("shard {}", lane.to),
                _ if directory.planned().is_some() => "its child".into(),
                Stage::Offering { .. } => "its heir".into(),
                Stage::Closed { .. } if !is_finished => "its end".into(),
                _ => return None::<String>,
            };
            Some(format!("shard {shard} waits for {what}"))
        })
    }

    fn carry_notes(&mut self) {
        let all = self.members.values_mut().flat_map(|member| {
            member.open.retain(|(_, id)| member.simulation.outcome(*id).is_none());
            std::mem::take(&mut member.sent)
        });
        for (sent, posted) in all.collect::<Vec<_>>() {
            let Link { delay, jitter, loss, duplication } = self.link;
            let is_cut = [posted.from.0, posted.to.0].iter().any(|it| self.isolated.contains(it));
            let Some(member) = self.members.get_mut(&posted.to.0) else { continue };
            if is_cut || self.dice.chance(loss) {
                continue;
            }
            let copy = self.dice.chance(duplication).then(|| posted.clone());
            for posted in copy.into_iter().chain([posted]) {
                let extra =
                    Duration::from_micros(self.dice.below(jitter.as_micros() as usize) as u64);
                self.notes += 1;
                member.inbox.insert((sent + delay + extra, self.notes), posted);
            }
        }
    }

    /// The hosts of a planned shard start as soon as one of its parent's knows of it.
    fn start_children(&mut self) -> Result<(), Failure> {
        let changed = self.members.values().filter(|member| member.has_news.swap(false, Relaxed));
        let planned = changed.filter_map(|it| self.outlook(it.shard).directory.planned().cloned());
        for charter in planned.collect::<Vec<_>>() {
            if !self.members.contains_key(&charter.shard()) {
                self.add(&charter.first.0, Some(charter.clone()))?;
            }
        }
        Ok(())
    }

    fn outlook(&self, shard: Shard) -> Arc<Outlook> {
        self.members[&shard].feed(self.foremost(shard)).outlook()
    }

    pub(super) fn member(&mut self, shard: Shard) -> &mut Member<A> {
        self.members.get_mut(&shard).unwrap_or_else(|| panic!("there is no shard {shard}"))
    }
}
