//! What a relay holds, and how it follows its shard's state and the time.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;
use std::time::Duration;

use super::collector::Collector;
use super::note::{Note, Output, Wanted};
use super::sender::{Sender, patience};
use super::signatures::Signatures;
use crate::shards::chain::{Outlook, Stage, Update};
use crate::shards::model::{Arrival, pack};
use crate::{
    Committee, Digest, Epoch, Options, Proof, PublicKey, Shard, Signature, Timing, ValidatorIndex,
};

pub struct Relay {
    pub(super) key: PublicKey,
    options: Options,
    pub(super) outlook: Arc<Outlook>,
    pub(super) senders: BTreeMap<Shard, Sender>,
    pub(super) collectors: BTreeMap<Shard, Collector>,
    pub(super) held_bytes: usize,
    pub(super) signatures: Signatures,
    /// Who has sent a false proof since the last round.
    pub(super) liars: BTreeSet<PublicKey>,
    /// Who has asked for which proof since then.
    pub(super) proved: BTreeSet<(Shard, PublicKey, Epoch)>,
    /// When the next round is due, which does all that belongs to no lane, and how many there have been.
    round: (Duration, u32),
    /// How many proofs it has passed on.
    pub(super) passed_on: usize,
    /// Nothing is due before this.
    pub(super) wake: Duration,
    pub(super) now: Duration,
    pub(super) outputs: Vec<Output>,
}

impl Relay {
    /// `update` has every lane.
    pub fn new(
        key: PublicKey,
        options: Options,
        Update { outlook, lanes }: Update,
        now: Duration,
    ) -> Self {
        let mut relay = Self {
            key,
            options,
            outlook,
            senders: lanes.into_iter().map(|lane| (lane.to, Sender::new(lane))).collect(),
            collectors: BTreeMap::new(),
            held_bytes: 0,
            signatures: Signatures::default(),
            liars: BTreeSet::new(),
            proved: BTreeSet::new(),
            round: (now, 0),
            passed_on: 0,
            wake: now,
            now,
            outputs: Vec::new(),
        };
        for to in relay.lanes() {
            if relay.watch(to) {
                relay.push(to);
            }
        }
        relay
    }

    pub fn outputs(&mut self) -> Vec<Output> {
        std::mem::take(&mut self.outputs)
    }

    /// When [`on_time`](Self::on_time) should next be called.
    pub fn next_wake(&self) -> Duration {
        self.wake
    }

    /// Whether it has nothing more to get across.
    pub fn is_idle(&self) -> bool {
        self.senders.values().all(|sender| sender.deadline().is_none())
    }

    pub fn on_update(&mut self, now: Duration, update: Update) {
        self.now = now;
        let before = std::mem::replace(&mut self.outlook, update.outlook);
        for lane in update.lanes {
            let to = lane.to;
            let is_new = match self.senders.get_mut(&to) {
                Some(sender) => sender.advance(lane),
                None => self.senders.insert(to, Sender::new(lane)).is_none(),
            };
            self.watch(to);
            if is_new {
                self.push(to);
            }
        }
        if !Arc::ptr_eq(&before, &self.outlook) {
            self.senders.retain(|to, _| self.outlook.directory.committee(*to).is_some());
            if before.ends != self.outlook.ends {
                self.senders.values_mut().for_each(|sender| sender.informed.clear());
                // One after the other, so that usually only the first submits the proof.
                let place = self.index().map_or(0, |index| index.0.min(8).into());
                self.round.0 = now + self.timing().view_timeout / 2 * place;
                self.wake = self.wake.min(self.round.0);
            }
            self.lanes().into_iter().for_each(|to| _ = self.watch(to));
        }
    }

    pub fn on_time(&mut self, now: Duration) {
        self.now = now;
        if now < self.wake {
            return;
        }
        let timing = self.timing();
        for to in self.lanes() {
            if self.senders.get_mut(&to).is_some_and(|sender| sender.rings(now, &timing)) {
                self.send_to_all(to, &Note::Urge);
                self.go_round(to);
            }
        }
        if self.round.0 <= now {
            self.do_round(&timing);
        }
        self.wake = self.senders.values().filter_map(Sender::deadline).fold(self.round.0, Ord::min);
    }

    fn do_round(&mut self, timing: &Timing) {
        (self.liars, self.proved) = Default::default();
        self.collectors.retain(|_, collector| self.now < collector.expires);
        self.held_bytes = self.collectors.values().map(|collector| collector.bytes).sum();
        if self.index().is_some() {
            self.prove(self.outlook.recorded, None);
        }
        let (directory, mut wait) = (&self.outlook.directory, patience(timing));
        // The parent's call came before this validator had started.
        if let Some(parent) = directory.charter(directory.own).map(|charter| charter.parent)
            && self.outlook.stage == Stage::Awaiting
            && !self.senders.contains_key(&parent)
        {
            self.send_to_all(parent, &Note::Urge);
            wait = (timing.view_timeout / 8 * (1 << (self.round.1 / 4).min(8)))
                .min(timing.max_view_timeout);
        }
        self.round = (self.now + wait, self.round.1.saturating_add(1));
    }

    pub fn on_proof(&mut self, Wanted { epoch, to, .. }: Wanted, proof: &Proof) {
        let (own, proof) = (self.own(), proof.to_bytes());
        match to {
            Some((to, key)) => {
                self.send(to, key, Note::Succession { epoch, proof, is_passed_on: false })
            }
            None => self.outputs.push(Output::Submit(own, pack(&Arrival::Succession(own, proof)))),
        }
    }

    /// The answer to [`Output::Sign`]. None if the signer has failed.
    pub fn on_signature(&mut self, own: &Committee, root: Digest, signature: Option<Signature>) {
        self.outputs.extend(self.signatures.signed(own, root, signature));
    }

    /// Asks for the proof of the end of `epoch`, if it has ended.
    pub(super) fn prove(&mut self, epoch: Epoch, to: Option<(Shard, PublicKey)>) {
        if let Some(&height) = self.outlook.ends.get(epoch.0 as usize) {
            self.outputs.push(Output::Prove(Wanted { height, epoch, to }));
        }
    }

    pub(super) fn send(&mut self, to: Shard, key: PublicKey, note: Note) {
        self.outputs.push(Output::Send { from: self.own(), to, key, note });
    }

    pub(super) fn send_to_all(&mut self, to: Shard, note: &Note) {
        let committee = self.outlook.directory.committee(to).cloned();
        for member in committee.iter().flat_map(|committee| &committee.spec().validators) {
            self.send(to, member.key, note.clone());
        }
    }

    fn lanes(&self) -> Vec<Shard> {
        self.senders.keys().copied().collect()
    }

    pub(super) fn own(&self) -> Shard {
        self.outlook.directory.own
    }

    pub(super) fn epoch(&self) -> Epoch {
        self.outlook.directory.own_committee().epoch()
    }

    pub fn index(&self) -> Option<ValidatorIndex> {
        self.outlook.directory.own_committee().index_of(&self.key)
    }

    pub(super) fn timing(&self) -> Timing {
        self.options.timing(&self.outlook.directory.own_committee().spec().timing)
    }
}
