//! The transactions that wait, in the orders in which they are served and evicted.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::ops::Bound::{Excluded, Unbounded};
use std::time::Duration;

use super::routes::Route;
use super::waiters::Waiter;
use crate::api::Priority;
use crate::io::weight;
use crate::primitives::{Digest, Transactions};

/// What they may weigh together.
pub(super) const QUEUE_BYTES: usize = 32 << 20;

/// A sender and a sequence number.
pub(super) type Slot = (Digest, u64);
/// What is evicted first: `None` if it waits for a transaction that is not here, or else its rank.
pub(super) type Worth = Option<u64>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
    /// It waits for this node's next batch.
    Here,
    HandedOver(Route),
    /// The mempool has it, and it cannot be taken back.
    Sealed,
    /// It is refused, unless a block that the application may have had by then has ordered it.
    Doomed,
}

pub(super) struct Entry {
    pub transaction: Transactions,
    pub cost: u64,
    pub priority: Priority,
    pub stage: Stage,
    /// Whether it has ever been handed over. That cannot be called back.
    pub has_left: bool,
    pub came: Duration,
    pub waiters: Vec<Waiter>,
}

struct Filed {
    entry: Entry,
    arrival: u64,
    /// Its keys in the two orders.
    ready: Option<u64>,
    worth: Option<Worth>,
}

#[derive(Default)]
pub(super) struct Entries {
    all: BTreeMap<Digest, Box<Filed>>,
    slots: BTreeMap<Slot, Digest>,
    /// Those that this node may seal now, the best first.
    ready: BTreeMap<(Reverse<u64>, u64), Digest>,
    /// Those that can be evicted, the lowest and then the newest first.
    evictable: BTreeMap<(Worth, Reverse<u64>), Digest>,
    arrivals: u64,
    bytes: usize,
}

impl Entries {
    pub fn get(&self, id: &Digest) -> Option<&Entry> {
        self.all.get(id).map(|filed| &filed.entry)
    }

    pub fn is_empty(&self) -> bool {
        self.all.is_empty()
    }

    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// Those whose ids are above `id`, or all.
    pub fn after(&self, id: Option<Digest>) -> impl Iterator<Item = (Digest, &Entry)> {
        let later = self.all.range((id.map_or(Unbounded, Excluded), Unbounded));
        later.map(|(id, filed)| (*id, &filed.entry))
    }

    pub fn at(&self, slot: &Slot) -> Option<(Digest, &Entry)> {
        self.slots.get(slot).map(|id| (*id, &self.all[id].entry))
    }

    /// The sender's nearest one before `slot`, and its number.
    pub fn before(&self, (sender, number): Slot) -> Option<(u64, &Entry)> {
        let (slot, id) = self.slots.range((sender, 0)..(sender, number)).next_back()?;
        Some((slot.1, &self.all[id].entry))
    }

    /// The sender's ones after `slot`, in order.
    pub fn behind(&self, slot: Option<Slot>) -> impl Iterator<Item = Digest> {
        slot.into_iter().flat_map(|slot| {
            let later = self.slots.range((Excluded(slot), Unbounded));
            later.take_while(move |(other, _)| other.0 == slot.0).map(|(_, id)| *id)
        })
    }

    /// The one to seal next.
    pub fn best(&self) -> Option<(Digest, &Entry)> {
        self.ready.values().next().map(|id| (*id, &self.all[id].entry))
    }

    pub fn lowest(&self) -> impl Iterator<Item = (Worth, Digest, &Entry)> {
        self.evictable.iter().map(|((worth, _), id)| (*worth, *id, &self.all[id].entry))
    }

    /// Whether it waits for a transaction that is neither applied nor here.
    pub fn is_early(&self, Priority { slot, next, .. }: &Priority) -> bool {
        slot.is_some_and(|(sender, number)| {
            number > *next && !self.slots.contains_key(&(sender, number - 1))
        })
    }

    /// Its id and its slot must be free.
    pub fn insert(&mut self, id: Digest, entry: Entry) {
        self.bytes += weight(&entry.transaction);
        self.arrivals += 1;
        let slot = entry.priority.slot;
        let taken = slot.and_then(|slot| self.slots.insert(slot, id));
        let filed = Box::new(Filed { entry, arrival: self.arrivals, ready: None, worth: None });
        assert!(self.all.insert(id, filed).is_none() && taken.is_none(), "each is here once");
        self.file(id);
        self.file_next(slot);
    }

    /// `change` must leave the transaction and its slot alone.
    pub fn update(&mut self, id: Digest, change: impl FnOnce(&mut Entry)) {
        let Some(Filed { entry, .. }) = self.all.get_mut(&id).map(Box::as_mut) else { return };
        let before = (entry.priority, entry.stage);
        change(entry);
        if before != (entry.priority, entry.stage) {
            self.file(id);
            self.file_next(before.0.slot);
        }
    }

    pub fn remove(&mut self, id: &Digest) -> Option<Entry> {
        let Filed { entry, arrival, ready, worth } = *self.all.remove(id)?;
        self.bytes -= weight(&entry.transaction);
        ready.and_then(|rank| self.ready.remove(&(Reverse(rank), arrival)));
        worth.and_then(|worth| self.evictable.remove(&(worth, Reverse(arrival))));
        entry.priority.slot.and_then(|slot| self.slots.remove(&slot));
        self.file_next(entry.priority.slot);
        Some(entry)
    }

    fn file_next(&mut self, slot: Option<Slot>) {
        let next = self.behind(slot).next();
        next.into_iter().for_each(|id| self.file(id));
    }

    /// Gives it its places in the two orders.
    fn file(&mut self, id: Digest) {
        let Entry { priority, stage, .. } = self.all[&id].entry;
        let is_early = self.is_early(&priority);
        let before = priority.slot.and_then(|slot| self.before(slot));
        let is_due = !is_early && before.is_none_or(|(_, before)| before.stage == Stage::Sealed);
        let ready = (stage == Stage::Here && is_due).then_some(priority.rank);
        let worth = matches!(stage, Stage::Here | Stage::HandedOver(_))
            .then_some((!is_early).then_some(priority.rank));

        let filed = self.all.get_mut(&id).expect("it was just read");
        if filed.ready != ready {
            filed.ready.and_then(|rank| self.ready.remove(&(Reverse(rank), filed.arrival)));
            self.ready.extend(ready.map(|rank| ((Reverse(rank), filed.arrival), id)));
        }
        if filed.worth != worth {
            filed.worth.and_then(|worth| self.evictable.remove(&(worth, Reverse(filed.arrival))));
            self.evictable.extend(worth.map(|worth| ((worth, Reverse(filed.arrival)), id)));
        }
        (filed.ready, filed.worth) = (ready, worth);
    }
}
