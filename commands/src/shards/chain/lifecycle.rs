//! Founding and closing, and the news of them.
//!
//! A shard tells its news to every shard that it knows, and repeats it to each that it hears of
//! later. A child starts from its parent's directory. So shards that are founded at the same time
//! come to know each other, and one that closes hears of all that may still write to it.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::application::{Mail, ShardApplication};
use super::inbox::Run;
use super::state::{Stage, State};
use crate::shards::model::limits::{MAX_ENTRIES, MAX_STATE_BYTES};
use crate::shards::model::{
    Charter, Closure, Entry, Item, Listed, Parcel, Seal, Step, Steps, encode,
};
use crate::{BoxError, Committee, Epoch, Shard};

/// What a child gets before its application's first state.
#[derive(BorshSerialize, BorshDeserialize)]
struct Dowry {
    entries: Arc<BTreeMap<Shard, Entry>>,
    steps: Arc<Steps>,
}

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
        self.undraft(child, |_| true);
        self.touched.remove(&child);
        self.channels.take(child);
        self.batches.take((child, 0));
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

    fn tell_closed(&mut self, to: Shard, heir: Shard) {
        let channel = self.channel(to);
        let taken = *channel.refused_from.insert(channel.received);
        self.tell(to, Item::Closed { heir, taken });
    }

    fn take_pieces(&mut self) -> Vec<u8> {
        let mut state =
            Vec::with_capacity(std::mem::take(&mut self.own_mut().piece_bytes) as usize);
        for number in 0..self.pieces.len() as u32 {
            state.extend_from_slice(&self.pieces.take(number).unwrap_or_default());
        }
        state
    }

    fn drop_testator(&mut self, shard: Shard) {
        if self.own().testator == Some(shard) {
            self.own_mut().testator = None;
            self.take_pieces();
        }
    }

    fn open_with(&mut self, Dowry { entries, steps }: Dowry) {
        for (shard, entry) in entries.iter().take(MAX_ENTRIES) {
            // This shard has followed those that it knew from the start.
            let own = self.entries.get(shard).and_then(|entry| entry.committee.clone());
            let committee =
                own.into_iter().chain(entry.committee.clone()).max_by_key(|one| one.0.epoch());
            if committee.as_ref().is_some_and(|one| one.0.epoch() > Epoch(0))
                && entry.closed.is_none()
            {
                self.touched.insert(*shard);
            }
            if *shard != self.shard {
                self.entries.set(*shard, Entry { committee, ..entry.clone() });
            }
        }
        self.touched.remove(&self.shard);
        for (key, step) in steps.iter().filter(|((shard, _), _)| *shard != self.shard) {
            self.steps.edit(*key, || step.clone());
        }
        self.own_mut().stage = Stage::Open;
    }
}

impl<A: ShardApplication> Run<'_, A> {
    /// Keeps the parent's word for this shard, which the parcels with its first state carry.
    pub fn note_founding(&mut self, Parcel { leaf, path, .. }: &Parcel, seal: Seal, epoch: Epoch) {
        let state = &mut *self.context.state;
        if state.own().stage == Stage::Awaiting
            && let Some(charter) = state.directory().charter(state.shard)
            && (leaf.from, leaf.founds) == (charter.parent, Some(charter.first.0.id()))
            && !state.has_founding()
        {
            let founding = (charter.first.0.spec().clone(), leaf.clone(), path.clone(), seal);
            state.steps.set((leaf.from, epoch), Step::Founding(founding.into()));
        }
    }

    /// Applies one item. Whatever a shard says, it speaks only for itself.
    pub fn take(&mut self, from: Shard, item: Item) -> Result<(), BoxError> {
        let state = &mut *self.context.state;
        let (stage, has_closed) = (state.own().stage, state.has_closed(from));
        let is_member = state.directory().has(from);
        let is_by = |charter: &Charter| charter.is_by(from, state.genesis.network());
        match item {
            // A planned child has nothing to say yet.
            _ if !is_member => {}
            Item::Piece { bytes, is_last } => return self.take_piece(from, bytes, is_last),
            _ if stage == Stage::Awaiting => {}
            Item::Bounced(to, bytes) if state.own().wards.contains(&from) => {
                return self.give(Mail::Returned { from, to, bytes: &bytes });
            }
            Item::Settled if state.own().wards.contains(&from) => {
                state.own_mut().wards.remove(&from);
            }
            _ if has_closed => {}
            Item::Message(bytes) => return self.give(Mail::Message { from, bytes: &bytes }),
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
                if state.directory().committee(child).is_none() && state.entries.len() < MAX_ENTRIES
                {
                    state.entries.set(child, Entry::founded(charter));
                    state.introduce_to(child);
                }
            }
            Item::Succession(shard, proof) if shard != state.shard => self.succeed(shard, proof),
            // Answers to one that never acknowledges them must not pile up.
            Item::Offer(offer)
                if stage.is_open() && state.has_room(from, 0, 2 * A::OUTBOX_BYTES) =>
            {
                let is_accepted = stage == Stage::Open
                    && state.own().testator.is_none()
                    && self.application.inherits_from(from);
                if is_accepted {
                    state.own_mut().testator = Some(from);
                }
                state.tell(from, Item::Answer { offer, is_accepted });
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

    fn take_piece(&mut self, from: Shard, bytes: Vec<u8>, is_last: bool) -> Result<(), BoxError> {
        let state = &mut *self.context.state;
        let is_first = state.own().stage == Stage::Awaiting;
        let size = state.own().piece_bytes + bytes.len() as u64;
        if !is_first && state.own().testator != Some(from) {
            return Ok(());
        } else if size > MAX_STATE_BYTES as u64 || state.pieces.len() > MAX_STATE_BYTES >> 16 {
            state.own_mut().testator = None;
            state.take_pieces();
            return Ok(());
        }
        state.own_mut().piece_bytes = size;
        state.pieces.set(state.pieces.len() as u32, bytes.into());
        if !is_last {
            return Ok(());
        }
        let whole = state.take_pieces();
        let mut bytes = &whole[..];
        if is_first {
            let Ok(dowry) = Dowry::deserialize(&mut bytes) else { return Ok(()) };
            state.open_with(dowry);
        } else {
            let own = state.own_mut();
            own.testator = None;
            own.wards.insert(from);
        }
        self.give(Mail::State { from, bytes })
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

    /// Hands over to a child or an heir that is ready. It comes at the end of a block, so that each
    /// batch is applied wholly before it or wholly after.
    pub fn hand_over(&mut self) -> Result<(), BoxError> {
        let state = &*self.context.state;
        let is_ready = |child: &Arc<Charter>| {
            state.channels.get(&child.shard()).is_some_and(|one| one.heard.acknowledged > 0)
                && state.recorded().epoch() == state.epoch()
        };
        if let Stage::Offering { heir, is_accepted: true } = state.own().stage {
            self.close(heir)
        } else if let Some(child) = state.directory().planned().cloned().filter(is_ready) {
            self.open(child)
        } else {
            Ok(())
        }
    }

    /// Sends the application's state for `to` after `prefix`, or calls the change off.
    fn send_state(&mut self, to: Shard, mut prefix: Vec<u8>) -> Result<bool, BoxError> {
        prefix.append(&mut self.application.state_for(to)?);
        if prefix.len() > MAX_STATE_BYTES {
            self.context.state.call_off();
            return self.give(Mail::CalledOff { to }).map(|()| false);
        }
        self.context.state.tell_in_pieces(to, &prefix);
        Ok(true)
    }

    fn open(&mut self, charter: Arc<Charter>) -> Result<(), BoxError> {
        let (state, child) = (&*self.context.state, charter.shard());
        let mut entries = BTreeMap::clone(&state.entries);
        entries.entry(state.shard).or_default().planned = None;
        let dowry = Dowry { entries: entries.into(), steps: Arc::clone(&state.steps) };
        if !self.send_state(child, encode(&dowry))? {
            return Ok(());
        }
        let state = &mut *self.context.state;
        state.tell_all(&Item::Founded(charter.clone()));
        state.entry(state.shard).planned = None;
        state.channel(child).founds = Some(charter.first.0.id());
        state.entries.set(child, Entry::founded(charter));
        self.give(Mail::HandedOver { to: child })
    }

    fn close(&mut self, heir: Shard) -> Result<(), BoxError> {
        if !self.send_state(heir, Vec::new())? {
            return Ok(());
        }
        // The stage changes first, so that the application can neither call it off nor begin more.
        self.context.state.own_mut().stage = Stage::Closed { heir, is_settled: false };
        self.application.receive(Mail::HandedOver { to: heir }, &mut self.context)?;
        let state = &mut *self.context.state;
        let others: Vec<_> = state.directory().others().collect();
        others.into_iter().for_each(|to| state.tell_closed(to, heir));
        state.entry(state.shard).closed = Some(Closure { heir, at: self.context.block.timestamp });
        Ok(())
    }

    /// Tells the heir once no message of this closed shard can come back. Only then may that close.
    pub fn settle(&mut self) {
        let state = &mut *self.context.state;
        if let Stage::Closed { heir, is_settled: false } = state.own().stage
            && state
                .channels
                .iter()
                .all(|(to, one)| *to == heir || one.owed <= one.heard.acknowledged)
        {
            state.own_mut().stage = Stage::Closed { heir, is_settled: true };
            state.tell(heir, Item::Settled);
        }
    }
}
