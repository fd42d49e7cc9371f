//! Whether transactions may join the queue, and which have to leave for them.

use std::collections::{BTreeMap, BTreeSet};

use super::entries::{Entries, QUEUE_BYTES, Stage};
use crate::api::{Priority, SubmitError};
use crate::io::{Candidate, weight};
use crate::primitives::Digest;

/// What one transaction may have at most.
#[derive(Clone, Copy)]
pub(super) struct Limits {
    pub bytes: usize,
    pub cost: u64,
}

impl Limits {
    pub fn check(self, place: usize, bytes: usize, cost: u64) -> Result<(), SubmitError> {
        if bytes > self.bytes {
            return Err(SubmitError::TransactionTooLarge { bytes, limit: self.bytes });
        }
        let reason = || format!("it costs {cost}, and a block may cost {}", self.cost);
        (cost <= self.cost)
            .then_some(())
            .ok_or_else(|| SubmitError::Refused { place, reason: reason() })
    }
}

/// What has to leave for new transactions.
#[derive(Default)]
pub(super) struct Room {
    pub replaced: Vec<Digest>,
    pub evicted: Vec<Digest>,
}

impl Room {
    /// Whether one of the `named` would leave, itself or with an earlier one of its sender.
    pub fn takes_any<T>(&self, named: &BTreeMap<Digest, T>, entries: &Entries) -> bool {
        if self.replaced.iter().chain(&self.evicted).any(|id| named.contains_key(id)) {
            return true;
        } else if self.evicted.is_empty() {
            return false;
        }
        let slot = |id: &Digest| entries.get(id)?.priority.slot;
        let mut highest = BTreeMap::new();
        for (sender, number) in named.keys().filter_map(slot) {
            let known = highest.entry(sender).or_insert(number);
            *known = number.max(*known);
        }
        let mut evicted = self.evicted.iter().filter_map(slot);
        evicted.any(|(sender, number)| Some(&number) < highest.get(&sender))
    }
}

/// Finds room for all of `new`, which have different ids that are not known, or for none.
pub(super) fn find_room(
    entries: &Entries,
    new: &[(usize, &Candidate, Priority)],
    limits: Limits,
) -> Result<Room, SubmitError> {
    let (mut room, mut slots, mut bytes) = (Room::default(), BTreeSet::new(), entries.bytes());
    for &(place, Candidate { transaction, cost, .. }, priority) in new {
        limits.check(place, transaction.bytes(), *cost)?;
        bytes += weight(transaction);
        let Some(slot) = priority.slot else { continue };
        let refuse = |reason: &str| Err(SubmitError::Refused { place, reason: reason.into() });
        if !slots.insert(slot) {
            return refuse("the submission has another with its sequence number");
        }
        match entries.at(&slot) {
            Some((_, rival)) if matches!(rival.stage, Stage::Sealed) => {
                return refuse("another with its sequence number is on its way into a block");
            }
            Some((_, rival))
                if rival.stage != Stage::Doomed && rival.priority.rank >= priority.rank =>
            {
                return refuse("another with its sequence number waits, and its rank is no lower");
            }
            Some((id, rival)) => {
                bytes -= weight(&rival.transaction);
                room.replaced.push(id);
            }
            None => {}
        }
    }
    if bytes <= QUEUE_BYTES {
        return Ok(room);
    }

    let worth = |(.., priority): &(_, _, Priority)| {
        let follows = |(sender, number)| slots.contains(&(sender, number - 1));
        (!entries.is_early(priority) || priority.slot.is_some_and(follows)).then_some(priority.rank)
    };
    let least = new.iter().map(worth).min().flatten();
    let last: BTreeMap<_, _> = slots.iter().copied().collect();
    for (worth, id, entry) in entries.lowest() {
        let slot = entry.priority.slot;
        if slot.is_some_and(|slot| slots.contains(&slot)) {
            continue;
        }
        // A transaction is of no use without its sender's earlier ones.
        let is_needed = slot.is_some_and(|(sender, number)| Some(&number) < last.get(&sender));
        if worth >= least || is_needed {
            break;
        }
        bytes -= weight(&entry.transaction);
        room.evicted.push(id);
        if bytes <= QUEUE_BYTES {
            return Ok(room);
        }
    }
    Err(SubmitError::QueueFull)
}
