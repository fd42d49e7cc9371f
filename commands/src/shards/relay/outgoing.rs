//! What a relay sends for its shard's lanes.

use std::collections::BTreeSet;

use super::note::{Note, Share};
use super::sender::patience;
use super::state::Relay;
use crate::shards::model::{Seal, sign};
use crate::{BoxError, Committee, Shard, ValidatorIndex};

/// A block's root is signed once for all its lanes.
const KEPT_SIGNATURES: usize = 32;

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
    pub(super) fn push(&mut self, to: Shard) -> Result<(), BoxError> {
        let (outlook, index, timing) = (self.outlook.clone(), self.index(), self.timing());
        let Some((sender, other)) = self.senders.get_mut(&to).zip(outlook.directory.committee(to))
        else {
            return Ok(());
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
        match self.share(to, is_wide)? {
            Some(share) if is_wide => self.send_to_all(to, &share),
            Some(share) => collectors.into_iter().for_each(|key| self.send(to, key, share.clone())),
            None => {}
        }
        Ok(())
    }

    /// Sends the front of a lane by the next of the other routes.
    pub(super) fn go_round(&mut self, to: Shard) -> Result<(), BoxError> {
        let (outlook, index) = (self.outlook.clone(), self.index());
        let Some((sender, other)) = self.senders.get_mut(&to).zip(outlook.directory.committee(to))
        else {
            return Ok(());
        };
        let turn = index.map_or(self.key.0[0].into(), ValidatorIndex::get) + sender.turns;
        sender.turns += 1;
        let member = |of: &Committee| of.spec().validators[turn % of.size()].key;
        let (parcel, trusted) = (sender.parcel(0, false), sender.lane.channel.heard.epoch);
        // The receiver's next committee may have taken over unheard of.
        for committee in [other].into_iter().chain(outlook.directory.named(to)) {
            self.prove(trusted, Some((to, member(committee))));
        }
        if let Some((share, parcel)) = self.share(to, true)?.zip(parcel) {
            self.send_to_all(to, &share);
            self.send(to, member(other), Note::Parcel(parcel.into()));
        }
        Ok(())
    }

    /// This validator's signature for a lane, if it is a member.
    fn share(&mut self, to: Shard, is_wide: bool) -> Result<Option<Note>, BoxError> {
        let stated = self.senders.get(&to).and_then(|sender| sender.lane.channel.stated.as_ref());
        let Some((leaf, path)) = stated.filter(|_| self.index().is_some()) else { return Ok(None) };
        let (epoch, root) = (self.epoch(), leaf.root(path));
        let signature = match self.signatures.iter().find(|(of, _)| *of == (epoch, root)) {
            Some((_, signature)) => *signature,
            None => {
                let signature = sign(&*self.signer, self.outlook.directory.own_committee(), root)?;
                self.signatures.truncate(KEPT_SIGNATURES);
                self.signatures.push_front(((epoch, root), signature));
                signature
            }
        };
        Ok(Some(Note::Share(Share { epoch, root, signature, is_wide })))
    }
}
