//! Plans to found and to close, and what shards tell each other of them.
//!
//! A shard tells its news to every shard that it knows, and repeats it to each that it hears of
//! later. A child starts from its parent's directory. So shards that are founded at the same time
//! come to know each other, and one that closes hears of all that may still write to it.

use std::sync::Arc;

use super::application::{Mail, ShardApplication};
use super::inbox::Run;
use super::state::{Stage, State};
use crate::shards::model::limits::MAX_MAIL_BYTES;
use crate::shards::model::{Charter, Closure, Entry, Item, Listed, Step};
use crate::{BoxError, Committee, Epoch, Shard};

impl State {
    pub fn parent(&self) -> Option<Shard> {
        Some(self.entries.get(&self.shard)?.charter.as_ref()?.parent)
    }

    /// Whether the steps have the parent's word for this shard.
    pub fn has_founding(&self) -> bool {
        let is_own = |step: &Step| matches!(step, Step::Founding(it) if it.0.shard == self.shard);
        self.steps.values().any(is_own)
    }

    pub fn promote(&mut self, shard: Shard, next: Committee) {
        let entry = self.entry(shard);
        entry.named.take_if(|named| named.0.epoch() <= next.epoch());
        entry.committee = Some(Listed(next));
    }

    pub fn plan(&mut self, charter: Arc<Charter>) {
        let (epoch, entry) = (self.epoch(), self.entry(self.shard));
        (entry.plans, entry.planned) = (charter.plan, Some(charter.clone()));
        self.channel(charter.shard()).heard.epoch = epoch;
        self.tell(charter.shard(), Item::Call);
        self.tell_all(&Item::Planned(charter.plan, Some(charter)));
    }

    pub fn call_off(&mut self) -> Option<Shard> {
        if let Stage::Offering { heir, .. } = self.own().stage {
            self.own_mut().stage = Stage::Open;
            self.tell(heir, Item::Withdrawn);
            return Some(heir);
        }
        let charter = self.directory().planned()?.clone();
        let child = charter.shard();
        self.entry(self.shard).planned = None;
        self.drafts.remove(&child);
        self.touched.remove(&child);
        self.channels.take(child);
        self.batches.take((child, 0));
        let early: Vec<_> = self.early.keys().filter(|(from, _)| *from == child).copied().collect();
        early.into_iter().for_each(|key| _ = self.early.take(key));
        self.tell_all(&Item::Planned(charter.plan, None));
        Some(child)
    }

    /// Tells a shard that it has just heard of all that it has told the others.
    fn introduce_to(&mut self, shard: Shard) {
        let (own, entries) = (self.shard, Arc::clone(&self.entries));
        let charters = entries.values().filter_map(|entry| entry.charter.clone());
        let children = charters.filter(|child| child.parent == own && child.shard() != shard);
        children.for_each(|child| self.tell(shard, Item::Founded(child)));
        if let Some(Entry { named, plans, planned, .. }) = entries.get(&own) {
            named.iter().for_each(|named| self.tell(shard, Item::Named(named.clone())));
            if *plans > 0 {
                self.tell(shard, Item::Planned(*plans, planned.clone()));
            }
        }
        if self.epoch() > Epoch(0) {
            self.touched.insert(shard);
        }
        if let Stage::Closed { heir, .. } = self.own().stage {
            self.tell_closed(shard, heir);
        }
    }

    pub fn tell_closed(&mut self, to: Shard, heir: Shard) {
        let channel = self.channel(to);
        let taken = *channel.refused_from.insert(channel.received);
        self.tell(to, Item::Closed { heir, taken });
    }
}

impl<A: ShardApplication> Run<'_, A> {
    /// Applies one item. Whatever a shard says, it speaks only for itself.
    pub fn take(&mut self, from: Shard, item: Item) -> Result<(), BoxError> {
        let state = &mut *self.context.state;
        let (stage, has_closed) = (state.own().stage, state.has_closed(from));
        let is_member = state.knows(from);
        let is_by = |charter: &Charter| charter.is_by(from, &state.directory());
        match item {
            // A planned child has nothing to say yet.
            _ if !is_member => {}
            Item::Piece { bytes, is_last } => return self.take_piece(from, bytes, is_last),
            _ if stage == Stage::Awaiting => {}
            Item::Bounced(to, bytes)
                if bytes.len() <= MAX_MAIL_BYTES && state.own().wards.contains(&from) =>
            {
                return self.give(Mail::Returned { from, to, bytes: &bytes });
            }
            Item::Settled if state.own().wards.contains(&from) => {
                state.own_mut().wards.remove(&from);
            }
            _ if has_closed => {}
            Item::Message(bytes) if bytes.len() <= MAX_MAIL_BYTES => {
                return self.give(Mail::Message { from, bytes: &bytes });
            }
            Item::Named(named) if named.0.spec().shard == from => {
                state.entry(from).named = Some(named)
            }
            Item::Planned(plans, planned) if planned.as_deref().is_none_or(is_by) => {
                let entry = state.entry(from);
                (entry.plans, entry.planned) = (plans, planned);
            }
            Item::Founded(charter) if is_by(&charter) => {
                let child = charter.shard();
                state.entry(from).planned.take_if(|planned| planned.plan == charter.plan);
                if state.directory().committee(child).is_none()
                    && state.directory().has_room_below(from)
                {
                    state.entries.set(child, Entry::founded(charter));
                    state.introduce_to(child);
                }
            }
            Item::Succession(shard, proof) if shard != state.shard => self.succeed(shard, proof),
            Item::Offer(offer) if stage.is_open() => {
                let is_accepted = stage == Stage::Open
                    && state.own().testator.is_none()
                    && self.application.inherits_from(from);
                if is_accepted {
                    state.own_mut().testator = Some(from);
                }
                state.channel(from).answer = Some((offer, is_accepted));
                self.answer(from);
            }
            Item::Answer { offer, is_accepted }
                if offer == state.own().offers
                    && stage == (Stage::Offering { heir: from, is_accepted: false }) =>
            {
                if !is_accepted {
                    state.own_mut().stage = Stage::Open;
                    return self.give(Mail::CalledOff { to: from });
                }
                state.own_mut().stage = Stage::Offering { heir: from, is_accepted };
            }
            Item::Withdrawn => state.drop_testator(from),
            Item::Closed { heir, taken } => return self.take_closure(from, heir, taken),
            _ => {}
        }
        Ok(())
    }

    /// Sends the answer to the last offer of `to`, if there is room. Answers to a shard that never
    /// acknowledges them must not pile up.
    pub fn answer(&mut self, to: Shard) {
        let state = &mut *self.context.state;
        if state.has_room(to, 0, A::OUTBOX_BYTES.saturating_mul(2))
            && let Some((offer, is_accepted)) = state.channel(to).answer.take()
        {
            state.tell(to, Item::Answer { offer, is_accepted });
        }
    }

    fn take_closure(&mut self, from: Shard, heir: Shard, taken: u64) -> Result<(), BoxError> {
        let state = &mut *self.context.state;
        state.drop_testator(from);
        let entry = state.entry(from);
        (entry.named, entry.planned) = (None, None);
        entry.closed = Some(Closure { heir, at: self.context.block.timestamp });
        let channel = state.channel(from);
        let refused = taken.max(channel.heard.acknowledged)..std::mem::take(&mut channel.owed);
        let has_room = std::mem::take(&mut channel.was_full);
        // The layer's own drafts stay: the other must hear all news from before this moment.
        let drafts = state.undraft(from, |item| matches!(item, Item::Message(_)));
        let is_heir = matches!(state.own().stage, Stage::Offering { heir, .. } if heir == from);
        if is_heir {
            state.own_mut().stage = Stage::Open;
            self.give(Mail::CalledOff { to: from })?;
        }
        self.give_back(from, [self.outgoing(from, refused), drafts].concat())?;
        if has_room { self.give(Mail::Room { to: from }) } else { Ok(()) }
    }
}
