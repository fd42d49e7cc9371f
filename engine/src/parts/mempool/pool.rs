//! The batches that are not committed yet, and who has reported holding them (X1, X2).

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use crate::chain::BlockRoom;
use crate::committee::Committee;
use crate::primitives::{Digest, Members, ValidatorIndex};
use crate::types::{Batch, BatchRef, Position};

/// How many uncommitted batches an author may have.
const AUTHOR_BATCHES: u64 = 32;
/// The bytes that all authors together may have uncommitted.
const COMMITTEE_BYTES: usize = 32 << 20;
/// A receiver allows this many times an author's own limits, since it may have committed less.
const SLACK: u64 = 2;
/// How many of an author's batches a leader may have a use for.
pub(super) const REPORTED_BATCHES: usize = (SLACK * AUTHOR_BATCHES) as usize;
/// How far ahead small batches are kept. A distant node that has fallen a round trip behind gets
/// level again only if it keeps those that stream in meanwhile.
const STREAM_BATCHES: u64 = 4096;

pub(crate) struct Pool {
    committee: Committee,
    me: Option<ValidatorIndex>,
    streams: Vec<Stream>,
    /// Batches that their author's stream had no place for, kept because a block names them.
    extra: BTreeMap<BatchRef, Arc<Batch>>,
    /// Those that are in the store too.
    stored: BTreeSet<BatchRef>,
}

#[derive(Default)]
struct Stream {
    /// The first position that is not committed.
    next: Position,
    /// The first batch seen for each position.
    batches: BTreeMap<Position, Arc<Batch>>,
    bytes: usize,
    /// For each position, who reported which digest. Each reporter is in one group.
    reports: BTreeMap<Position, Vec<(Digest, Members)>>,
}

impl Pool {
    pub fn new(committee: Committee, me: Option<ValidatorIndex>, next: &[Position]) -> Self {
        let streams = next.iter().map(|&next| Stream { next, ..Stream::default() }).collect();
        Self { committee, me, streams, extra: BTreeMap::new(), stored: BTreeSet::new() }
    }

    pub(super) fn get(&self, batch: &BatchRef) -> Option<&Arc<Batch>> {
        let streamed = self.streams.get(batch.author.get())?.batches.get(&batch.position);
        streamed.filter(|held| held.reference == *batch).or_else(|| self.extra.get(batch))
    }

    pub(super) fn holds(&self, batch: &BatchRef) -> bool {
        self.get(batch).is_some()
    }

    /// The batches in `author`'s stream, in order.
    pub(super) fn stream(
        &self,
        author: ValidatorIndex,
    ) -> impl DoubleEndedIterator<Item = &Arc<Batch>> {
        self.streams[author.get()].batches.values()
    }

    /// One's own batches, in order.
    pub(super) fn own(&self) -> impl DoubleEndedIterator<Item = &Arc<Batch>> {
        self.me.into_iter().flat_map(|me| self.stream(me))
    }

    /// The first of one's own positions that is not committed.
    pub(super) fn own_start(&self) -> Position {
        self.me.map(|me| self.streams[me.get()].next).unwrap_or_default()
    }

    /// The position after the last of one's own batches.
    pub(super) fn own_end(&self) -> Position {
        let last = self.own().next_back().map(|batch| batch.reference.position.next());
        last.unwrap_or(self.own_start())
    }

    /// Whether `me` may sign a batch at `position`, with `unsynced` bytes still to come.
    pub(super) fn may_author(
        &self,
        me: ValidatorIndex,
        position: Position,
        unsynced: usize,
    ) -> bool {
        let stream = &self.streams[me.get()];
        let ahead = position.distance_from(stream.next).unwrap_or(0);
        ahead == 0 || (ahead < AUTHOR_BATCHES && stream.bytes + unsynced < self.share())
    }

    /// Whether a member's batch has a place in its author's stream.
    pub(super) fn has_room_for(&self, batch: &BatchRef) -> bool {
        let stream = &self.streams[batch.author.get()];
        let has_space = stream.batches.len() < STREAM_BATCHES as usize
            && stream.bytes < SLACK as usize * self.share();
        // The one that the others wait behind always has.
        stream.is_within(STREAM_BATCHES, batch.position)
            && (has_space || batch.position == stream.next)
            && !stream.batches.contains_key(&batch.position)
    }

    /// Adds a verified batch that is not here yet, and tells whether it joined the stream.
    pub(super) fn insert(&mut self, batch: Arc<Batch>) -> bool {
        let reference = batch.reference;
        let BatchRef { author, position, .. } = reference;
        let stream = &self.streams[author.get()];
        if position < stream.next {
            return false;
        }
        let own = Some(author) == self.me && !stream.batches.contains_key(&position);
        if !own && !self.has_room_for(&reference) {
            self.extra.insert(reference, batch);
            return false;
        }
        let stream = &mut self.streams[author.get()];
        stream.bytes += reference.footprint();
        let replaced = stream.batches.insert(position, batch);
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

    /// Notes that `batch` is in the store, and tells whether that is news.
    pub(super) fn mark_stored(&mut self, batch: &BatchRef) -> bool {
        self.stored.insert(*batch)
    }

    /// Drops a batch that was kept only for a block that has been abandoned.
    pub(super) fn forget_extra(&mut self, batch: &BatchRef) {
        self.extra.remove(batch);
    }

    pub(super) fn note_report(
        &mut self,
        reporter: ValidatorIndex,
        author: ValidatorIndex,
        position: Position,
        digest: Digest,
    ) {
        let stream = &mut self.streams[author.get()];
        // Otherwise a reporter could open a window for each incarnation that it invents.
        let is_known = position.incarnation == stream.next.incarnation
            || stream.batches.contains_key(&position);
        if !is_known || !stream.is_within(SLACK * AUTHOR_BATCHES, position) {
            return;
        }
        let groups = stream.reports.entry(position).or_default();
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
        let groups = self.streams.iter_mut().flat_map(|stream| stream.reports.values_mut());
        groups.flatten().for_each(|(_, reporters)| reporters.remove(peer));
    }

    /// Who holds a batch that is here: this node, its author, and those who have said so.
    pub(super) fn holders(&self, batch: &BatchRef) -> Members {
        let groups = self.streams[batch.author.get()].reports.get(&batch.position);
        let group = groups.into_iter().flatten().find(|(digest, _)| *digest == batch.digest);
        let mut holders = group.map(|(_, reporters)| *reporters).unwrap_or_default();
        holders.extend(self.me.into_iter().chain([batch.author]));
        holders
    }

    /// The payload for a block whose parent leaves each author at `next`. Authors take turns, and
    /// `rotation` says who begins, so that full blocks starve nobody.
    pub(super) fn choose(&self, next: &[Position], rotation: u64) -> Vec<BatchRef> {
        let mut authors: Vec<_> = self.committee.indexes().zip(next.iter().copied()).collect();
        authors.rotate_left((rotation % next.len() as u64) as usize);
        let mut room = BlockRoom::new(&self.committee);
        let mut payload = Vec::new();
        while !authors.is_empty() {
            authors.retain_mut(|(author, next)| {
                let Some(batch) = self.nameable(*author, *next).filter(|one| room.take(one)) else {
                    return false;
                };
                *next = batch.position.next();
                payload.push(batch);
                true
            });
        }
        payload.sort_unstable();
        payload
    }

    /// X2: a leader names its own batch, or one that a quorum has reported.
    fn nameable(&self, author: ValidatorIndex, next: Position) -> Option<BatchRef> {
        let later = self.streams[author.get()].batches.range(next..).take(REPORTED_BATCHES);
        later.map(|(_, batch)| batch.reference).find(|batch| {
            batch.position.distance_from(next) == Some(0)
                && (Some(author) == self.me
                    || self.committee.weight_of(self.holders(batch)) >= self.committee.quorum())
        })
    }

    /// Drops what is settled once all of `author`'s batches before `next` are committed.
    pub(super) fn advance(&mut self, author: ValidatorIndex, next: Position) {
        let stream = &mut self.streams[author.get()];
        assert!(next >= stream.next, "a commit is never taken back");
        stream.next = next;
        for (_, settled) in stream.batches.extract_if(..next, |_, _| true) {
            stream.bytes -= settled.reference.footprint();
        }
        stream.reports.extract_if(..next, |_, _| true).for_each(drop);
        let (digest, count, bytes) = Default::default();
        let at = |position| BatchRef { author, position, digest, count, bytes };
        self.stored.extract_if(at(Position::default())..at(next), |_| true).for_each(drop);
        self.extra.extract_if(at(Position::default())..at(next), |_, _| true).for_each(drop);
    }

    /// How many batches and how many groups of reports it holds.
    #[cfg(any(test, feature = "sim"))]
    pub(super) fn sizes(&self) -> (usize, usize) {
        let batches: usize = self.streams.iter().map(|stream| stream.batches.len()).sum();
        let reports = self.streams.iter().flat_map(|stream| stream.reports.values());
        (batches + self.extra.len(), reports.map(Vec::len).sum())
    }

    fn share(&self) -> usize {
        COMMITTEE_BYTES / self.committee.size()
    }
}

impl Stream {
    fn is_within(&self, window: u64, position: Position) -> bool {
        position.distance_from(self.next).is_some_and(|ahead| ahead < window)
    }
}
