//! What can be done to a simulated network, by hand or at random.

use std::time::Duration;

use super::dice::Dice;
use super::member::Member;
use super::network::Network;
use crate::shards::ShardApplication;
use crate::sim::{Link, Tactic};
use crate::{Shard, Signer};

impl<A: ShardApplication> Network<A> {
    /// Cuts the power of a host. Its relay forgets everything.
    pub fn crash(&mut self, shard: Shard, host: usize) {
        let member = self.member(shard);
        member.simulation.crash(host);
        member.reset_relay(host);
    }

    /// Stops a host and gives it an empty disk.
    pub fn wipe(&mut self, shard: Shard, host: usize) {
        self.crash(shard, host);
        self.member(shard).simulation.wipe(host);
    }

    /// Starts a host from its disk, if it is down.
    pub fn start(&mut self, shard: Shard, host: usize) {
        self.member(shard).simulation.start(host);
    }

    /// Makes a host faulty for the rest of the run. Its engine uses these `tactics`. Its relay drops
    /// and repeats notes and transactions, signs for messages that were never sent, and submits such.
    pub fn corrupt(&mut self, shard: Shard, host: usize, tactics: &[Tactic]) {
        let member = self.member(shard);
        member.simulation.corrupt(host, tactics);
        member.seats[host].is_faulty = true;
        member.open.retain(|(own, _)| *own != host);
    }

    /// Whether a host has been corrupted. Nobody waits for what is submitted to it.
    pub fn is_faulty(&self, shard: Shard, host: usize) -> bool {
        self.members[&shard].seats[host].is_faulty
    }

    /// Cuts a shard off from all others, or joins it to them again.
    pub fn isolate(&mut self, shard: Shard, is_isolated: bool) {
        match is_isolated {
            true => self.isolated.insert(shard),
            false => self.isolated.remove(&shard),
        };
    }

    /// The link between any two hosts of different shards.
    pub fn link(&mut self) -> &mut Link {
        &mut self.link
    }

    /// The run's random numbers, for a workload that replays from the same seed.
    pub fn dice(&mut self) -> &mut Dice {
        &mut self.dice
    }

    /// Gives each shard, and each that is founded later, one faulty host with tactics drawn at random,
    /// unless that host has a third of the weight. Call it before the first run.
    pub fn corrupt_all(&mut self) {
        self.is_corrupt = true;
        self.shards().into_iter().for_each(|shard| self.corrupt_victim(shard));
    }

    pub(super) fn corrupt_victim(&mut self, shard: Shard) {
        if let Some(victim) = self.victim(shard) {
            let tactics = [(); 3].map(|()| Tactic::ALL[self.dice.below(Tactic::ALL.len())]);
            self.corrupt(shard, victim, &tactics);
        }
    }

    /// The one host of `shard` that chance may corrupt or wipe, if the shard can bear that.
    fn victim(&self, shard: Shard) -> Option<usize> {
        let Member { simulation, seats, .. } = &self.members[&shard];
        let (victim, committee) =
            ((self.setup.seed as usize ^ shard.0 as usize) % seats.len(), simulation.committee());
        let index = committee.index_of(&seats[victim].key.public_key());
        let weight = index.map(|index| committee.validator(index).weight);
        committee.is_under_third(weight.unwrap_or_default()).then_some(victim)
    }

    /// Does something at random: crashes, starts or wipes a host, cuts a shard off, or changes the
    /// link between shards. Call it between runs, and [`heal`](Self::heal) after the last.
    ///
    /// It wipes only one host of each shard, and none where there is a faulty one.
    pub fn shake(&mut self) {
        let shards = self.shards();
        let shard = shards[self.dice.below(shards.len())];
        let hosts = self.members[&shard].seats.len();
        let (host, is_sound) =
            (self.dice.below(hosts), (0..hosts).all(|host| !self.is_faulty(shard, host)));
        match self.dice.below(9) {
            0 | 1 => self.crash(shard, host),
            2..=4 => (0..hosts).for_each(|host| self.start(shard, host)),
            5 if is_sound && let Some(victim) = self.victim(shard) => self.wipe(shard, victim),
            6 => self.isolate(shard, !self.isolated.contains(&shard)),
            7 => {
                let delay = self.setup.link.delay;
                let jitter =
                    Duration::from_micros(self.dice.below(4 * delay.as_micros() as usize) as u64);
                let [loss, duplication] = [(); 2].map(|()| self.dice.below(30) as f32 / 100.0);
                self.link = Link { delay, jitter, loss, duplication };
            }
            _ => (self.link, self.isolated) = (self.setup.link, Default::default()),
        }
    }

    /// Starts every host, and mends the links between shards. Faulty hosts stay faulty.
    pub fn heal(&mut self) {
        (self.link, self.isolated) = (self.setup.link, Default::default());
        for shard in self.shards() {
            (0..self.members[&shard].seats.len()).for_each(|host| self.start(shard, host));
        }
    }
}
