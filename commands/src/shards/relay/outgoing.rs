//! What a relay sends for its shard's lanes.

use std::collections::BTreeSet;

use super::note::Note;
use super::sender::patience;
use super::state::Relay;
use crate::shards::model::Seal;
use crate::{Committee, PublicKey, Shard, ValidatorIndex};

impl Relay {
    /// Sets or clears the alarm of a lane, and tells whether it is set.
    pub(super) fn watch(&mut self, to: Shard) -> bool {
        let (epoch, is_member) = (self.epoch(), self.index().is_some());
        let (at, directory) = (self.now + patience(&self.timing()), &self.outlook.directory);
        let Some((sender, other)) = self.senders.get_mut(&to).zip(directory.committee(to)) else {
            return false;
        };
        let channel = &sender.lane.channel;
        // One that has left sees no more blocks, and only makes sure that its successors are known.
        let has_duty = is_member
            || channel.heard.epoch < epoch
                && !Seal::suffice(other, sender.informed.iter().copied());
        sender.watch(has_duty && channel.waits(epoch, directory.closure(to).is_some()), epoch, at);
        self.wake = sender.deadline().map_or(self.wake, |deadline| deadline.min(self.wake));
        sender.deadline().is_some()
    }

    /// Sends what is new in a lane by the usual route.
    pub(super) fn push(&mut self, to: Shard) {
        let (outlook, index, timing) = (self.outlook.clone(), self.index(), self.timing());
        let Some((sender, other)) = self.senders.get_mut(&to).zip(outlook.directory.committee(to))
        else {
            return;
        };
        let (heard, is_wide) = (sender.lane.channel.heard, sender.is_wide(self.now, &timing));
        let (own, parcels) = (outlook.directory.own_committee(), sender.unpushed());
        let collector =
            |turn| other.validator(heard.route.helper(other, own.spec().shard, turn)).key;
        if index == Some(heard.route.carrier(own, to)) {
            self.prove(heard.epoch, Some((to, collector(0))));
        }
        let mut collectors = BTreeSet::new();
        for (turn, parcel) in parcels {
            collectors.insert(collector(turn));
            if index == Some(heard.route.helper(own, to, turn)) {
                self.send(to, collector(turn), Note::Parcel(parcel.into()));
            }
        }
        self.share(to, (!is_wide).then_some(collectors));
    }

    /// Sends the front of a lane by the next of the other routes.
    pub(super) fn go_round(&mut self, to: Shard) {
        let (outlook, index) = (self.outlook.clone(), self.index());
        let Some((sender, other)) = self.senders.get_mut(&to).zip(outlook.directory.committee(to))
        else {
            return;
        };
        let turn = index.map_or(self.key.0[0].into(), ValidatorIndex::get) + sender.turns;
        sender.turns += 1;
        let member = |of: &Committee| of.spec().validators[turn % of.size()].key;
        let (parcel, trusted) = (sender.parcel(0, false), sender.lane.channel.heard.epoch);
        // The receiver's next committee may have taken over unheard of.
        for committee in [other].into_iter().chain(outlook.directory.named(to)) {
            self.prove(trusted, Some((to, member(committee))));
        }
        if let Some(parcel) = parcel.filter(|_| index.is_some()) {
            self.send(to, member(other), Note::Parcel(parcel.into()));
        }
        self.share(to, None);
    }

    /// A member sends its signature for a lane to these `collectors`, or else to all of the receiver.
    fn share(&mut self, to: Shard, collectors: Option<BTreeSet<PublicKey>>) {
        let directory = &self.outlook.directory;
        let stated = self.senders.get(&to).and_then(|sender| sender.lane.channel.stated.as_ref());
        if let Some(((leaf, path), other)) = stated.zip(directory.committee(to))
            && self.index().is_some()
        {
            let is_wide = collectors.is_none();
            let all = || other.spec().validators.iter().map(|member| member.key).collect();
            let receivers =
                collectors.unwrap_or_else(all).into_iter().map(|key| ((to, key), is_wide));
            let (own, root) = (directory.own_committee(), leaf.root(path));
            self.outputs.extend(self.signatures.share(own, root, receivers.collect()));
        }
    }
}
