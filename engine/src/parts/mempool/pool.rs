//! The batches that are not committed yet, and who has reported holding them (X1, X2).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::committee::Committee;
use crate::parts::common::Allowance;
use crate::primitives::{Digest, Members, ValidatorIndex};
use crate::types::{Batch, BatchRef, Position};

/// How many uncommitted batches all authors together may have, and how many each has at least.
const COMMITTEE_BATCHES: usize = 512;
const LEAST_AUTHOR_BATCHES: usize = 32;
/// A receiver allows this many times an author's own limits, since it may have committed less.
const SLACK: usize = 2;
/// How far ahead small batches are kept. A distant node that has fallen a round trip behind gets
/// level again only if it keeps those that stream in meanwhile.
const QUEUE_BATCHES: u64 = 4096;

pub(crate) struct Pool {
    committee: Committee,
    me: Option<ValidatorIndex>,
    allowance: Allowance,
    queues: Vec<Queue>,
    /// The size of all queues.
    bytes: usize,
    /// Counts the batches that have joined or left them, and so stands in for the time.
    moves: u64,
    /// Batches that their author's queue had no place for, kept because a block names them.
    extra: BTreeMap<BatchRef, Arc<Batch>>,
    extra_bytes: usize,
    /// Those that are in the store too.
    stored: BTreeSet<BatchRef>,
}

#[derive(Default)]
struct Queue {
    /// The first position that is not committed.
    next: Position,
    /// When that last rose.
    served: u64,
    /// The first batch seen for each position, and when it came.
    batches: BTreeMap<Position, (Arc<Batch>, u64)>,
    bytes: usize,
    /// For each position, who reported which digest. Each reporter is in one group.
    reports: BTreeMap<Position, Vec<(Digest, Members)>>,
}

impl Pool {
    pub fn new(committee: Committee, me: Option<ValidatorIndex>, next: &[Position]) -> Self {
        let queues = next.iter().map(|&next| Queue { next, ..Queue::default() }).collect();
        let (allowance, (bytes, moves, extra, extra_bytes, stored)) =
            (Allowance::MOST, Default::default());
        Self { committee, me, allowance, queues, bytes, moves, extra, extra_bytes, stored }
    }

    /// It lets go of nothing that it holds already.
    pub(super) fn set_allowance(&mut self, allowance: Allowance) {
        self.allowance = allowance;
    }

    pub(super) fn held_bytes(&self) -> usize {
        self.bytes + self.extra_bytes
    }

    pub(super) fn get(&self, batch: &BatchRef) -> Option<&Arc<Batch>> {
        let queued = self.queues.get(batch.author.get())?.batches.get(&batch.position);
        let queued = queued.map(|(held, _)| held);
        queued.filter(|held| held.reference == *batch).or_else(|| self.extra.get(batch))
    }

    pub(super) fn holds(&self, batch: &BatchRef) -> bool {
        self.get(batch).is_some()
    }

    /// The batches in `author`'s queue from a position on, in order.
    fn queue(
        &self,
        author: ValidatorIndex,
        from: Position,
    ) -> impl DoubleEndedIterator<Item = &Arc<Batch>> {
        self.queues[author.get()].batches.range(from..).map(|(_, (batch, _))| batch)
    }

    /// One's own batches, in order.
    pub(super) fn own(&self) -> impl DoubleEndedIterator<Item = &Arc<Batch>> {
        self.own_from(Position::default())
    }

    pub(super) fn own_from(&self, from: Position) -> impl DoubleEndedIterator<Item = &Arc<Batch>> {
        self.me.into_iter().flat_map(move |me| self.queue(me, from))
    }

    /// The batches of `author` that a block may name if `next` is its first that is not ordered.
    /// Each incarnation has at most one.
    pub(super) fn following(
        &self,
        author: ValidatorIndex,
        next: Position,
    ) -> impl Iterator<Item = BatchRef> {
        let later = self.queue(author, next).take(self.reported_batches());
        later
            .map(|batch| batch.reference)
            .filter(move |one| one.position.distance_from(next) == Some(0))
    }

    /// The size of `author`'s queue.
    pub(super) fn bytes_of(&self, author: ValidatorIndex) -> usize {
        self.queues[author.get()].bytes
    }

    /// Orders the batches that a block may name next by how long they have waited: since they came,
    /// or since their author's last turn if that is later. A turn that is not committed is the latest.
    pub(super) fn waiting_since(&self, batch: &BatchRef, next: Position) -> (bool, u64) {
        let queue = &self.queues[batch.author.get()];
        (next > queue.next, queue.batches[&batch.position].1.max(queue.served))
    }

    /// All the batches here that a leader may have a use for.
    pub(super) fn reportable(&self) -> impl Iterator<Item = BatchRef> {
        let first = |author| self.queue(author, Position::default()).take(self.reported_batches());
        self.committee.indexes().flat_map(first).map(|batch| batch.reference)
    }

    /// The first of one's own batches that `peer` has not reported.
    pub(super) fn first_unreported(&self, peer: ValidatorIndex) -> Option<Position> {
        let mut own = self.own().map(|batch| batch.reference);
        own.find(|batch| !self.holders(batch).contains(peer)).map(|batch| batch.position)
    }

    /// The first of `author`'s batches that is not here, if it would have a place.
    pub(super) fn first_wanted(&self, author: ValidatorIndex) -> Option<Position> {
        let mut wanted = self.queues[author.get()].next;
        for batch in self.queue(author, wanted) {
            if batch.reference.position.distance_from(wanted) != Some(0) {
                break;
            }
            wanted = batch.reference.position.next();
        }
        self.has_room_at(author, wanted).then_some(wanted)
    }

    /// The first of one's own positions that is not committed.
    pub(super) fn own_start(&self) -> Position {
        self.me.map(|me| self.queues[me.get()].next).unwrap_or_default()
    }

    /// The position after the last of one's own batches.
    pub(super) fn own_end(&self) -> Position {
        let last = self.own().next_back().map(|batch| batch.reference.position.next());
        last.unwrap_or(self.own_start())
    }

    /// Whether `me` may sign a batch at `position`, with `unsynced` bytes still to come. It `needs`
    /// so many bytes uncommitted to keep its links busy, and may have more than its share for that
    /// while all authors together hold less than twice theirs.
    pub(super) fn may_author(
        &self,
        me: ValidatorIndex,
        position: Position,
        unsynced: usize,
        needs: impl FnOnce() -> usize,
    ) -> bool {
        let queue = &self.queues[me.get()];
        let ahead = position.distance_from(queue.next).unwrap_or(0);
        let (own, all) = (queue.bytes + unsynced, self.bytes + unsynced);
        let has_space = || {
            own < self.share()
                || (all < SLACK * self.allowance.stage() && own < self.most_bytes().min(needs()))
        };
        ahead == 0 || (ahead < self.author_batches() as u64 && has_space())
    }

    /// Whether a member's batch has a place in its author's queue.
    pub(super) fn has_room_for(&self, batch: &BatchRef) -> bool {
        self.has_room_at(batch.author, batch.position)
    }

    fn has_room_at(&self, author: ValidatorIndex, position: Position) -> bool {
        let queue = &self.queues[author.get()];
        let has_space = queue.batches.len() < QUEUE_BATCHES as usize
            && (queue.bytes < SLACK * self.share()
                || (queue.bytes < self.most_bytes() && self.bytes < self.allowance.whole()));
        // The one that the others wait behind always has.
        queue.is_within(QUEUE_BATCHES, position)
            && (has_space || position == queue.next)
            && !queue.batches.contains_key(&position)
    }

    /// Adds a verified batch that is not here yet, and tells whether it joined the queue.
    pub(super) fn insert(&mut self, batch: Arc<Batch>) -> bool {
        let reference = batch.reference;
        let BatchRef { author, position, .. } = reference;
        let queue = &self.queues[author.get()];
        if position < queue.next {
            return false;
        }
        let own = Some(author) == self.me && !queue.batches.contains_key(&position);
        if !own && !self.has_room_for(&reference) {
            if self.extra.insert(reference, batch).is_none() {
                self.extra_bytes += reference.footprint();
            }
            return false;
        }
        let queue = &mut self.queues[author.get()];
        queue.bytes += reference.footprint();
        self.bytes += reference.footprint();
        self.moves += 1;
        let replaced = queue.batches.insert(position, (batch, self.moves));
        assert!(replaced.is_none(), "a position keeps its first batch");
        true
    }

    /// Takes up a stored batch at the start, unless it is another's that has no place and no block.
    pub fn restore(&mut self, batch: Arc<Batch>, is_named: impl FnOnce(&BatchRef) -> bool) {
        let reference = &batch.reference;
        if Some(reference.author) == self.me || self.has_room_for(reference) || is_named(reference)
        {
            self.mark_stored(reference);
            self.insert(batch);
        }
    }

    /// Takes up a batch that was stored with a block. A commit has yet to store it for good.
    pub fn restore_for_block(
        &mut self,
        batch: Arc<Batch>,
        is_named: impl FnOnce(&BatchRef) -> bool,
    ) {
        if !self.holds(&batch.reference) && is_named(&batch.reference) {
            self.insert(batch);
        }
    }

    /// `batch`, if it is kept only because a block names it.
    pub(super) fn get_extra(&self, batch: &BatchRef) -> Option<&Arc<Batch>> {
        self.extra.get(batch)
    }

    /// Notes that `batch` is in the store, and tells whether that is news.
    pub(super) fn mark_stored(&mut self, batch: &BatchRef) -> bool {
        self.stored.insert(*batch)
    }

    /// Drops a batch that was kept only for a block that has been abandoned.
    pub(super) fn forget_extra(&mut self, batch: &BatchRef) {
        if self.extra.remove(batch).is_some() {
            self.extra_bytes -= batch.footprint();
            self.stored.remove(batch);
        }
    }

    pub(super) fn note_report(
        &mut self,
        reporter: ValidatorIndex,
        author: ValidatorIndex,
        position: Position,
        digest: Digest,
    ) {
        let window = self.reported_batches() as u64;
        let queue = &mut self.queues[author.get()];
        // Otherwise a reporter could open a window for each incarnation that it invents.
        let is_known =
            position.incarnation == queue.next.incarnation || queue.batches.contains_key(&position);
        if !is_known || !queue.is_within(window, position) {
            return;
        }
        let groups = queue.reports.entry(position).or_default();
        groups.retain_mut(|(_, reporters)| {
            reporters.remove(reporter);
            !reporters.is_empty()
        });
        match groups.iter_mut().find(|(reported, _)| *reported == digest) {
            Some((_, reporters)) => _ = reporters.insert(reporter),
            None => groups.push((digest, reporter.into())),
        }
    }

    pub(super) fn forget_reports_of(&mut self, peer: ValidatorIndex) {
        let groups = self.queues.iter_mut().flat_map(|queue| queue.reports.values_mut());
        groups.flatten().for_each(|(_, reporters)| reporters.remove(peer));
    }

    /// Who holds a batch that is here: this node, its author, and those who have said so.
    pub(super) fn holders(&self, batch: &BatchRef) -> Members {
        let groups = self.queues[batch.author.get()].reports.get(&batch.position);
        let group = groups.into_iter().flatten().find(|(digest, _)| *digest == batch.digest);
        let mut holders = group.map(|(_, reporters)| *reporters).unwrap_or_default();
        holders.extend(self.me.into_iter().chain([batch.author]));
        holders
    }

    pub(super) fn is_held_by_quorum(&self, batch: &BatchRef) -> bool {
        self.committee.is_quorum(self.holders(batch))
    }

    /// Drops what is settled once all of `author`'s batches before `next` are committed.
    pub(super) fn advance(&mut self, author: ValidatorIndex, next: Position) {
        let queue = &mut self.queues[author.get()];
        assert!(next >= queue.next, "a commit is never taken back");
        self.moves += 1;
        (queue.next, queue.served) = (next, self.moves);
        for (_, (settled, _)) in queue.batches.extract_if(..next, |_, _| true) {
            self.bytes -= settled.reference.footprint();
            queue.bytes -= settled.reference.footprint();
        }
        queue.reports.extract_if(..next, |_, _| true).for_each(drop);
        let (digest, count, bytes) = Default::default();
        let at = |position| BatchRef { author, position, digest, count, bytes };
        self.stored.extract_if(at(Position::default())..at(next), |_| true).for_each(drop);
        let settled = self.extra.extract_if(at(Position::default())..at(next), |_, _| true);
        self.extra_bytes -= settled.map(|(batch, _)| batch.footprint()).sum::<usize>();
    }

    /// How many batches and how many groups of reports it holds.
    #[cfg(any(test, feature = "sim"))]
    pub(super) fn sizes(&self) -> (usize, usize) {
        let batches: usize = self.queues.iter().map(|queue| queue.batches.len()).sum();
        let reports = self.queues.iter().flat_map(|queue| queue.reports.values());
        ((batches + self.extra.len()).max(self.stored.len()), reports.map(Vec::len).sum())
    }

    /// What each author may have uncommitted.
    fn share(&self) -> usize {
        self.allowance.stage() / self.committee.size()
    }

    /// The most for one author. A third of them may be faulty, and can fill no more than half of the
    /// allowance with what nobody can name.
    fn most_bytes(&self) -> usize {
        let faulty = ((self.committee.size() - 1) / 3).max(1);
        self.allowance.stage().min(self.allowance.whole() / 2 / faulty)
    }

    fn author_batches(&self) -> usize {
        LEAST_AUTHOR_BATCHES.max(COMMITTEE_BATCHES / self.committee.size().max(4))
    }

    /// How many of an author's batches a leader may have a use for.
    fn reported_batches(&self) -> usize {
        SLACK * self.author_batches()
    }
}

impl Queue {
    fn is_within(&self, window: u64, position: Position) -> bool {
        position.distance_from(self.next).is_some_and(|ahead| ahead < window)
    }
}
