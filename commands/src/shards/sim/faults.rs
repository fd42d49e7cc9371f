//! What can be done to a simulated network, by hand or at random.

use std::time::Duration;

use super::dice::Dice;
use super::network::Network;
use crate::Shard;
use crate::shards::ShardApplication;
use crate::sim::{Link, Tactic};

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

    /// Does something to a shard at random: crashes, starts, wipes or corrupts a host, cuts the shard
    /// off, or changes the link between shards. Call it between runs, and [`heal`](Self::heal) after
    /// the last.
    ///
    /// Only one host of a shard is ever corrupted or wiped, and only if it has under a third of the
    /// weight. Later committees must keep it so.
    pub fn shake(&mut self) {
        let shards = self.shards();
        let shard = shards[self.dice.below(shards.len())];
        let simulation = &self.members[&shard].simulation;
        let (hosts, committee) = (simulation.hosts(), simulation.committee());
        let (host, victim) =
            (self.dice.below(hosts), (self.setup.seed as usize ^ shard.0 as usize) % hosts);
        let key = crate::Signer::public_key(&*self.members[&shard].seats[victim].key);
        let weight = committee.index_of(&key).map(|index| committee.validator(index).weight);
        let may_fail = committee.is_under_third(weight.unwrap_or_default());
        match self.dice.below(10) {
            0 | 1 => self.crash(shard, host),
            2 | 3 => (0..hosts).for_each(|host| self.start(shard, host)),
            4 if may_fail && !self.is_faulty(shard, victim) => self.wipe(shard, victim),
            5 | 6 if may_fail => {
                let tactics = [(); 3].map(|()| Tactic::ALL[self.dice.below(Tactic::ALL.len())]);
                self.corrupt(shard, victim, &tactics);
            }
            7 => self.isolate(shard, !self.isolated.contains(&shard)),
            8 => {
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
