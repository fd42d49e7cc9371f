//! A state's way to a child or an heir.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::application::{Mail, ShardApplication};
use super::inbox::Run;
use super::state::{Stage, State};
use crate::shards::model::limits::{BATCH_BYTES, MAX_ENTRIES, MAX_STATE_BYTES};
use crate::shards::model::{Charter, Closure, Entry, Item, Parcel, Seal, Step, Steps, encode};
use crate::{BoxError, Epoch, Shard};

/// What a child gets before its application's first state.
#[derive(BorshSerialize, BorshDeserialize)]
struct Dowry {
    entries: Arc<BTreeMap<Shard, Entry>>,
    steps: Arc<Steps>,
}

impl State {
    fn take_pieces(&mut self) -> Vec<u8> {
        let mut state =
            Vec::with_capacity(std::mem::take(&mut self.own_mut().piece_bytes) as usize);
        for number in 0..self.pieces.len() as u32 {
            state.extend_from_slice(&self.pieces.take(number).unwrap_or_default());
        }
        state
    }

    pub fn drop_testator(&mut self, shard: Shard) {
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
            && (leaf.from, leaf.founds) == (charter.parent, Some(charter.deed()))
            && !state.has_founding()
        {
            let founding = (charter.first.0.spec().clone(), leaf.clone(), path.clone(), seal);
            state.steps.set((leaf.from, epoch), Step::Founding(founding.into()));
        }
    }

    pub fn take_piece(
        &mut self,
        from: Shard,
        bytes: Vec<u8>,
        is_last: bool,
    ) -> Result<(), BoxError> {
        let state = &mut *self.context.state;
        let is_first = state.own().stage == Stage::Awaiting;
        let size = state.own().piece_bytes + bytes.len() as u64;
        if !is_first && state.own().testator != Some(from) {
            return Ok(());
        } else if size > MAX_STATE_BYTES as u64
            || state.pieces.len() > MAX_STATE_BYTES / BATCH_BYTES
        {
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
        state.channel(child).founds = Some(charter.deed());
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
