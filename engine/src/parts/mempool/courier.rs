//! P14: in a near committee a small batch goes to the next leader alone, which sends it on with its block.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::doubts::Doubts;
use super::payload::{LIGHT_ALLOWANCE, LIGHT_AUTHOR_BYTES};
use super::pool::Pool;
use crate::io::Message;
use crate::parts::common::{EpochConfig, Io, Near};
use crate::primitives::{Members, ValidatorIndex, View};
use crate::types::{Batch, BatchRef, Block, BlockRef, Position};

/// The most that a leader sends to each member with one block.
const MOST_BYTES: usize = 256 << 10;
/// An author of this part of that is spared its own batches, which takes a message for it alone.
const SPARED_DIVISOR: usize = 8;

/// An author streams a batch that no block has named in the time that this many rounds may take.
const PATIENT_ROUNDS: u32 = 2;
/// Commits that follow each other within this part of a view timeout show the leaders' links to be clear.
const QUICK_DIVISOR: u32 = 32;

pub(super) struct Courier {
    /// The batches that have not come here by their authors' streams, or with `true` only later.
    carried: BTreeMap<BatchRef, bool>,
    /// The authors whose batches have had to be fetched although they were carried.
    doubts: Doubts,
    /// One's own batches before this are left to the streams.
    streamed: Position,
    /// The view whose leader has been given one's own, and up to where.
    handed: (View, Position),
    /// The first of them that no block names, and since when it has been.
    waiting: Option<(Position, Duration)>,
    /// An author with more than this uncommitted streams its batches, unless it is light and commits are quick.
    limit: usize,
    /// What a leader may send to each member, as far as the last blocks have shown.
    budget: usize,
    /// The last block whose batches this leader has sent.
    last_block: Option<BlockRef>,
    last_commit: Duration,
    /// The time between the last two commits.
    last_turn: Duration,
    view_timeout: Duration,
}

impl Courier {
    /// The batches before `streamed` may have been sent by an earlier run.
    pub fn new(config: &EpochConfig, streamed: Position) -> Self {
        let (carried, handed, waiting, last_commit) = Default::default();
        let limit = if config.is_large() { LIGHT_AUTHOR_BYTES } else { LIGHT_ALLOWANCE };
        let doubts = Doubts::new(config);
        Self {
            carried,
            doubts,
            streamed,
            handed,
            waiting,
            limit,
            budget: limit,
            last_block: None,
            last_commit,
            last_turn: Duration::MAX,
            view_timeout: config.timing.view_timeout,
        }
    }

    /// Gives the next leader one's own batches from `unnamed` on, and tells up to where the
    /// streams must send them instead. They get all, once leaders have passed one over for too long.
    pub fn hand_over(
        &mut self,
        (me, unnamed): (ValidatorIndex, Position),
        pool: &Pool,
        near: Option<Near>,
        io: &mut Io,
    ) -> Position {
        let (first, end) = (unnamed.max(self.streamed), pool.own_end());
        let waiting = self.waiting.filter(|(position, _)| *position == first);
        self.waiting = (first < end).then(|| waiting.unwrap_or((first, io.now())));
        let is_fresh = |near: &Near| {
            let is_old = |(_, since)| io.clock.is_due(since + near.patience * PATIENT_ROUNDS);
            !self.waiting.is_some_and(is_old)
        };
        let is_quick = self.last_turn <= self.view_timeout / QUICK_DIVISOR;
        let limit = if is_quick { LIGHT_AUTHOR_BYTES } else { self.limit };
        let is_small = pool.bytes_of(me) <= limit.min(self.budget);
        let Some(near) = near.filter(|_| is_small).filter(is_fresh) else {
            if self.streamed < end {
                self.carried.retain(|batch, _| batch.author != me);
                self.streamed = end;
            }
            return end;
        };
        if let Some((view, leader)) = near.next_turn {
            let (last, sent) = std::mem::replace(&mut self.handed, (view, end));
            let from = if last == view { sent.max(first) } else { first };
            let batches: Vec<_> = pool.own_from(from).cloned().collect();
            self.carried.extend(batches.iter().map(|batch| (batch.reference, false)));
            if !batches.is_empty() && leader != me {
                io.outbox.send(leader, Message::Carried(batches));
            }
        }
        self.streamed
    }

    pub fn note_carried(&mut self, batch: BatchRef) {
        self.carried.insert(batch, false);
    }

    /// Tells whether the `batch` had been carried here, and is now to be reported.
    pub fn note_streamed(&mut self, batch: &BatchRef) -> bool {
        self.carried.get_mut(batch).is_some_and(|is_streamed| !std::mem::replace(is_streamed, true))
    }

    /// Its author may have given the others another for its place.
    pub fn note_fetch(&mut self, batch: &BatchRef, now: Duration) {
        if self.carried.contains_key(batch) {
            self.doubts.note_fetch(batch.author, now);
        }
    }

    pub fn is_unreported(&self, batch: &BatchRef, pool: &Pool) -> bool {
        self.carried.get(batch) == Some(&false) && !pool.is_held_by_quorum(batch)
    }

    /// Whether all will hold `batch` once it has been carried to them.
    pub fn will_reach_all(&self, batch: &BatchRef, pool: &Pool, now: Duration) -> bool {
        self.must_carry(batch, pool) && !self.doubts.is_doubted(batch.author, now)
    }

    /// Sends the `others` the batches of one's own `block`, once although an early one is proposed twice (P11).
    pub fn carry(&mut self, block: &Block, mut others: Members, pool: &Pool, io: &mut Io) {
        if self.last_block.replace(block.reference()) == Some(block.reference()) {
            return;
        }
        let batches = self.load(&block.payload, pool);
        let mut shares = BTreeMap::<_, usize>::new();
        for batch in &batches {
            *shares.entry(batch.author()).or_default() += batch.reference.footprint();
        }
        let total: usize = shares.values().sum();
        let mut send = |to: Members, batches: Vec<_>| {
            if !batches.is_empty() {
                io.outbox.send(to, Message::Carried(batches));
            }
        };
        for (author, share) in shares {
            if others.contains(author) && share * SPARED_DIVISOR >= total {
                others.remove(author);
                let rest = batches.iter().filter(|batch| batch.author() != author);
                send(author.into(), rest.cloned().collect());
            }
        }
        send(others, batches);
    }

    /// What a leader sends ahead of a block with this `payload`. Reports may have been withdrawn since it
    /// kept to its budget. A batch that earlier leaders have been given may have a quorum, and yet the rest
    /// lack it.
    fn load(&self, payload: &[BatchRef], pool: &Pool) -> Vec<Arc<Batch>> {
        let (mut needed, mut spare) = (MOST_BYTES, LIGHT_ALLOWANCE);
        let fits = |batch: &&BatchRef| {
            let room = match self.carried.get(batch) {
                _ if self.must_carry(batch, pool) => &mut needed,
                Some(false) => &mut spare,
                _ => return false,
            };
            room.checked_sub(batch.footprint()).inspect(|left| *room = *left).is_some()
        };
        payload.iter().filter(fits).filter_map(|batch| pool.get(batch).cloned()).collect()
    }

    /// Whether a leader that names `batch` has to send it.
    pub fn must_carry(&self, batch: &BatchRef, pool: &Pool) -> bool {
        self.carried.contains_key(batch) && !pool.is_held_by_quorum(batch)
    }

    /// A leader with a miss or a debt against it takes no chances.
    pub fn budget(&self, is_careful: bool) -> usize {
        if is_careful { LIGHT_ALLOWANCE } else { self.budget }
    }

    /// Leaders may send twice what has got through in good time. `pool` has let go of the `payload`.
    pub fn on_commit(&mut self, payload: &[BatchRef], pool: &Pool, now: Duration) {
        let carried = payload.iter().filter(|batch| self.carried.contains_key(batch));
        let bytes: usize = carried.map(BatchRef::footprint).sum();
        self.last_turn = now - std::mem::replace(&mut self.last_commit, now);
        // The leaders' links are then full.
        let is_slow = self.last_turn > self.view_timeout * 2 / 3;
        let budget = match is_slow {
            true if bytes > self.budget / 2 => self.budget / 2,
            true => self.budget,
            false => self.budget.max(2 * bytes),
        };
        self.budget = budget.clamp(LIGHT_ALLOWANCE, MOST_BYTES);
        self.carried.retain(|batch, _| pool.holds(batch));
    }
}
