//! Applying the layer's transactions: parcels from other shards, and their changes of committee.

use std::ops::Range;

use super::application::{Mail, ShardApplication};
use super::context::ShardContext;
use super::state::Stage;
use crate::shards::model::limits::{PARCEL_BYTES, WINDOW_BATCHES, WINDOW_BYTES};
use crate::shards::model::{
    Arrival, Channel, Item, Leaf, Listed, Marks, Parcel, Seal, Step, Verified, successor,
};
use crate::{BoxError, Shard, ValidatorIndex};

/// A block that is being applied. Its methods fail only if the application does.
pub struct Run<'a, A> {
    pub application: &'a mut A,
    pub context: ShardContext<'a>,
    pub verified: &'a mut Verified,
}

impl<A: ShardApplication> Run<'_, A> {
    pub fn give(&mut self, mail: Mail<'_>) -> Result<(), BoxError> {
        if self.context.state.own().stage.is_open() {
            self.application.receive(mail, &mut self.context)?;
        }
        Ok(())
    }

    /// `author` is the validator that submitted it.
    pub fn arrive(&mut self, arrival: Arrival, author: ValidatorIndex) -> Result<(), BoxError> {
        match arrival {
            Arrival::Delivery(parcel, seal, courier) => {
                self.deliver(*parcel, seal, courier, author)
            }
            Arrival::Succession(shard, proof) => {
                self.succeed(shard, proof);
                Ok(())
            }
        }
    }

    fn deliver(
        &mut self,
        parcel: Parcel,
        seal: Seal,
        courier: Option<ValidatorIndex>,
        author: ValidatorIndex,
    ) -> Result<(), BoxError> {
        let (state, leaf, from) = (&mut *self.context.state, &parcel.leaf, parcel.leaf.from);
        let Some(committee) = state.directory().committee(from).cloned() else { return Ok(()) };
        let fresh = Channel::new(state.shard, from);
        let channel = state.channels.get(&from).unwrap_or(&fresh);
        let mut room = (WINDOW_BYTES as u64).saturating_sub(channel.early_bytes);
        let mut new = Vec::new();
        for (number, batch) in parcel.numbered() {
            let is_due = number.checked_sub(channel.received).is_some_and(|n| n < WINDOW_BATCHES);
            if is_due && !state.early.contains_key(&(from, number)) && batch.len() as u64 <= room {
                room -= batch.len() as u64;
                new.push((number, batch.clone()));
            }
        }
        let acknowledged = leaf.received.min(channel.total);
        let claimed = Marks { acknowledged, epoch: leaf.knows.min(state.epoch()), ..leaf.marks() };
        let mut heard = channel.heard.join(claimed);
        let is_work = !new.is_empty() || acknowledged > channel.heard.acknowledged;
        // The signatures come last, since they cost the most.
        let is_sound = (leaf.to == state.shard && from != state.shard)
            && (is_work || heard != channel.heard)
            && parcel.root().is_some_and(|root| seal.holds(&committee, root, self.verified));
        if !is_sound {
            return Ok(());
        }

        if let Some(courier) = courier.filter(|_| is_work) {
            let ends = [(&committee, courier), (self.context.engine.committee(), author)];
            heard.route = heard.route.max(leaf.route.through(ends));
        }
        for (number, batch) in new {
            state.channel(from).early_bytes += batch.len() as u64;
            state.early.set((from, number), batch);
        }
        self.note_founding(&parcel, seal, committee.epoch());
        self.hear(leaf, heard)?;
        self.drain(from)
    }

    /// Takes in what `leaf` says of this shard's own mail.
    fn hear(&mut self, leaf: &Leaf, heard: Marks) -> Result<(), BoxError> {
        let (state, to) = (&mut *self.context.state, leaf.from);
        let channel = state.channel(to);
        let before = std::mem::replace(&mut channel.heard, heard);
        channel.announced = channel.announced.max(leaf.total);
        let offered = channel.stated.as_ref().map_or(0, |(leaf, _)| leaf.offered);
        let (trimmed, owed) = (before.acknowledged..heard.acknowledged, channel.owed);
        let window_moves = !trimmed.is_empty() && offered < channel.total;
        let has_room = !trimmed.is_empty() && std::mem::take(&mut channel.was_full);
        if window_moves || (before.route, before.epoch) != (heard.route, heard.epoch) {
            state.touched.insert(to);
        }
        let refused_from = leaf.refused_from.unwrap_or(u64::MAX).max(trimmed.start);
        let refused = self.outgoing(to, refused_from..trimmed.end.min(owed));
        for number in trimmed {
            let sealed = self.context.state.batches.take((to, number));
            self.context.state.channel(to).bytes -= sealed.map_or(0, |one| one.batch.len() as u64);
        }
        self.answer(to);
        self.give_back(to, refused)?;
        if has_room { self.give(Mail::Room { to }) } else { Ok(()) }
    }

    /// The items of these batches of the outbox for `to`.
    pub fn outgoing(&self, to: Shard, numbers: Range<u64>) -> Vec<Item> {
        let batches = numbers.filter_map(|number| self.context.state.batches.get(&(to, number)));
        batches.flat_map(|sealed| Item::all_in(&sealed.batch)).collect()
    }

    /// Returns the messages among `items` to the application, or to its heir.
    pub fn give_back(&mut self, to: Shard, items: Vec<Item>) -> Result<(), BoxError> {
        for item in items {
            let Item::Message(bytes) = item else { continue };
            match self.context.state.own().stage {
                Stage::Closed { heir, .. } => {
                    self.context.state.tell(heir, Item::Bounced(to, bytes))
                }
                _ => self.give(Mail::Returned { from: self.context.shard(), to, bytes: &bytes })?,
            }
        }
        Ok(())
    }

    /// Applies the batches of `from` whose turn has come. Until a shard has its first state, only
    /// those of its parent have.
    fn drain(&mut self, from: Shard) -> Result<(), BoxError> {
        let was_awaiting = self.context.state.own().stage == Stage::Awaiting;
        if was_awaiting && self.context.state.parent() != Some(from) {
            return Ok(());
        }
        loop {
            let state = &mut *self.context.state;
            let next = state.channel(from).received;
            let Some(batch) = state.early.take((from, next)) else { break };
            let channel = state.channel(from);
            (channel.received, channel.early_bytes) =
                (next + 1, channel.early_bytes - batch.len() as u64);
            state.touched.insert(from);
            Item::all_in(&batch).try_for_each(|item| self.take(from, item))?;
        }
        if was_awaiting && self.context.state.own().stage != Stage::Awaiting {
            let all: Vec<_> = self.context.state.channels.keys().copied().collect();
            all.into_iter().try_for_each(|other| self.drain(other))?;
        }
        Ok(())
    }

    /// Moves the trust in `shard` on by one epoch, if `proof` allows it.
    pub fn succeed(&mut self, shard: Shard, proof: Vec<u8>) {
        let state = &mut *self.context.state;
        let trusted = match shard == state.shard {
            true => Some(state.recorded().clone()),
            false => {
                state.directory().committee(shard).cloned().filter(|_| state.directory().has(shard))
            }
        };
        let Some(trusted) = trusted else { return };
        let Ok(next) = successor(&trusted, &proof) else { return };
        if shard == state.shard {
            state.own_mut().recorded = Some(Listed(next));
            return state.steps.set((shard, trusted.epoch()), Step::Succession(proof));
        }
        if state.parent() == Some(shard) && !state.has_founding() {
            state.steps.set((shard, trusted.epoch()), Step::Succession(proof.clone()));
        }
        state.promote(shard, next);
        state.touched.insert(shard);

        // The next shard of the ring may have no link with any of the new committee.
        let ring = state.directory().others().filter(|one| *one != shard).collect::<Vec<_>>();
        let neighbour = ring.into_iter().min_by_key(|one| one.0.wrapping_sub(state.shard.0));
        let has_room = |to: &Shard| state.has_room(*to, proof.len() as u64, A::OUTBOX_BYTES / 2);
        let may_pass_on = state.own().stage.is_open() && proof.len() <= PARCEL_BYTES;
        if let Some(to) = neighbour.filter(|to| may_pass_on && has_room(to)) {
            state.tell(to, Item::Succession(shard, proof));
        }
    }
}
