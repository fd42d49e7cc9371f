//! What a relay does with the notes of other shards.

use std::collections::BTreeSet;
use std::time::Duration;

use super::collector::{Collector, Held};
use super::note::{Note, Output};
use super::state::Relay;
use crate::shards::model::{Arrival, Channel, Seal, pack, successor};
use crate::{Committee, Digest, Epoch, PublicKey, Shard};

/// The most that all collectors hold. Beyond it, the largest is dropped.
const HELD_BYTES: usize = 128 << 20;

impl Relay {
    /// `key` has sent `note` in the name of shard `from`.
    pub fn on_note(&mut self, now: Duration, (from, key): (Shard, PublicKey), note: Note) {
        self.now = now;
        let directory = &self.outlook.directory;
        let committee = directory.committee(from).filter(|_| from != directory.own);
        let Some(committee) = committee.cloned() else { return };
        let (member, timing) = (committee.index_of(&key), self.timing());
        match (note, member) {
            (Note::Succession { epoch, proof, is_passed_on }, _) => {
                self.on_succession((&committee, key), epoch, proof, is_passed_on);
            }
            (Note::Trusts(epoch), _)
                if epoch < self.epoch() && self.proved.insert((from, key, epoch)) =>
            {
                self.prove(epoch, Some((from, key)));
            }
            (Note::Trusts(epoch), Some(member)) if epoch >= self.epoch() => {
                self.senders.get_mut(&from).map(|sender| sender.informed.insert(member));
                self.watch(from);
            }
            _ if self.index().is_none() => {}
            (Note::Urge, Some(member)) => {
                let suffice = |all: &BTreeSet<_>| Seal::suffice(&committee, all.iter().copied());
                let sender = self.senders.get_mut(&from);
                if sender.is_some_and(|sender| sender.is_urged(member, suffice, (now, &timing))) {
                    self.go_round(from);
                }
            }
            (Note::Share(share), Some(member)) if share.epoch == committee.epoch() => {
                self.collect(&committee, share.root, |it| it.add_share(member, share));
            }
            (Note::Parcel(parcel), Some(courier)) => {
                let is_ours = (parcel.leaf.from, parcel.leaf.to) == (from, self.own());
                if let Some(root) = parcel.root().filter(|_| is_ours) {
                    let (own, route) = (self.outlook.directory.own_committee(), parcel.leaf.route);
                    let usual = [0, parcel.turn()].map(|turn| Some(route.helper(own, from, turn)));
                    let held =
                        Held { root, is_detour: !usual.contains(&self.index()), parcel: *parcel };
                    self.collect(&committee, root, |it| it.add_parcel(courier, held));
                }
            }
            _ => {}
        }
    }

    fn on_succession(
        &mut self,
        (trusted, key): (&Committee, PublicKey),
        epoch: Epoch,
        proof: Vec<u8>,
        is_passed_on: bool,
    ) {
        let (from, to) = (trusted.spec().shard, self.own());
        if self.index().is_none() && !is_passed_on {
            let successors = &self.outlook.directory.own_committee().spec().validators;
            self.passed_on += 1;
            let key = successors[self.passed_on % successors.len()].key;
            let note = Note::Succession { epoch, proof, is_passed_on: true };
            self.outputs.push(Output::Send { from, to, key, note });
        } else if epoch != trusted.epoch() {
            if !is_passed_on {
                self.send(from, key, Note::Trusts(trusted.epoch()));
            }
        } else if !self.liars.contains(&key) && !self.collector(trusted).has_succession {
            if successor(trusted, &proof).is_err() {
                self.liars.insert(key);
                return;
            }
            self.collector(trusted).has_succession = true;
            self.outputs.push(Output::Submit(from, pack(&Arrival::Succession(from, proof))));
        }
    }

    fn collector(&mut self, of: &Committee) -> &mut Collector {
        let period = self.timing().view_timeout;
        let new = || Collector::new(of.epoch());
        let collector = self.collectors.entry(of.spec().shard).or_insert_with(new);
        if collector.epoch != of.epoch() {
            self.held_bytes -= std::mem::replace(collector, new()).bytes;
        }
        collector.refresh(self.now, period);
        collector
    }

    fn collect(&mut self, of: &Committee, root: Digest, add: impl FnOnce(&mut Collector)) {
        let from = of.spec().shard;
        let (lane, fresh) =
            (self.senders.get(&from).map(|it| it.lane.clone()), Channel::new(self.own(), from));
        let collector = self.collector(of);
        let before = collector.bytes;
        add(collector);
        let arrivals = collector.complete(root, of, lane.as_ref().map_or(&fresh, |it| &it.channel));
        self.held_bytes = collector.bytes + self.held_bytes - before;
        self.outputs.extend(arrivals.iter().map(|arrival| Output::Submit(from, pack(arrival))));
        if self.held_bytes > HELD_BYTES {
            let largest = self.collectors.iter().max_by_key(|(_, it)| it.bytes).map(|(of, _)| *of);
            let dropped = largest.and_then(|of| self.collectors.remove(&of));
            self.held_bytes -= dropped.map_or(0, |collector| collector.bytes);
        }
    }
}
