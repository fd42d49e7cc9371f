//! Sealing and streaming one's own batches, taking the others', and reporting progress (X1, X2).

use std::sync::Arc;
use std::time::Duration;

use super::Replica;
use crate::archive::Entry;
use crate::batching::{REPORTED_BATCHES, Ticket};
use crate::message::{MAX_LISTED_BATCHES, Message, Report};
use crate::outbox::Output;
use crate::types::{BatchRef, Position};
use crate::{Batch, Members, NodeError, Offence, SubmitError, Transactions, ValidatorIndex};

/// Batches are sealed by demand: a part-filled one only while fewer than this many wait for a
/// block to name them. So a lone transaction leaves at once, and batches grow with the load.
const UNNAMED_BATCHES: usize = 2;
/// Over long links batches wait long to be named, and transactions would wait behind them. So a
/// committee may seal up to this many more in a view timeout.
const PACED_BATCHES: u32 = 400;
/// After how many ticks without a commit of its oldest batch an author doubts the reports of it.
const DOUBT_TICKS: u32 = 4;

#[derive(Default)]
pub(super) struct Spreading {
    /// What the next report will say.
    pub news: Report,
    /// The size of one's own batches that wait for their sync.
    unsynced_bytes: usize,
    last_sealed: Duration,

    /// One's own batches below this were sent before the last tick.
    stale_below: Position,
    /// One's own oldest batch at the last tick, and for how many ticks it had been that.
    oldest: (Option<Position>, u32),
    /// Who has reported in this epoch, since the start.
    heard: Members,
}

impl Replica {
    pub(super) fn on_submit(&mut self, ticket: Ticket, transactions: Transactions) {
        let is_validator = self.takes_submissions(&self.committee);
        let admitted = if is_validator {
            self.intake.admit(ticket, transactions)
        } else {
            Err(SubmitError::NotAValidator)
        };
        if let Err(refusal) = admitted {
            self.outbox.push(Output::Answer(ticket, Err(refusal)));
        }
    }

    pub(super) fn seal_batches(&mut self, me: ValidatorIndex) -> Result<(), NodeError> {
        // A batch is of no use without a quorum. And a validator that was started from an old backup
        // is shown its own vote by then, before it can use a sequence number again.
        let has_heard = |heard| {
            self.committee.weight_of(heard) + self.committee.weight(me) >= self.committee.quorum()
        };
        if !self.intake.has_unsealed() || !has_heard(self.spreading.heard) {
            return Ok(());
        }
        while self.intake.has_unsealed()
            && self.pool.may_author(me, self.notary.next_batch(), self.spreading.unsynced_bytes)
            && (self.intake.has_full_batch() || self.leaders_want_more(me))
        {
            let first_unordered = self.tree.root().next_batches[me.get()];
            let transactions = self.intake.next_batch();
            let batch =
                self.notary.seal(me, transactions.clone(), first_unordered, &mut self.outbox)?;
            self.spreading.unsynced_bytes += batch.footprint();
            self.spreading.last_sealed = self.clock.elapsed();
            self.intake.note_sealed(batch, transactions);
        }
        Ok(())
    }

    fn leaders_want_more(&mut self, me: ValidatorIndex) -> bool {
        let unnamed = self.intake.sealed_from(self.tree.top().next_batches[me.get()]);
        let pace = self.timing.view_timeout * self.committee.size().max(8) as u32 / PACED_BATCHES;
        self.spreading.unsynced_bytes == 0
            && (unnamed < UNNAMED_BATCHES || self.clock.is_due(self.spreading.last_sealed + pace))
    }

    /// One's own batch is safe on disk.
    pub(super) fn on_own_batch(&mut self, batch: Arc<Batch>) {
        self.spreading.unsynced_bytes -= batch.reference.footprint();
        self.outbox.send(self.peers.members(), Message::Batch(batch.clone()));
        self.pool.mark_stored(&batch.reference);
        self.pool.insert(batch);
    }

    /// Stores the batches of a block that gets a vote or is committed. Others' are stored no sooner,
    /// or an author could fill the disk with batches that no block can name.
    pub(super) fn store_batches(&mut self, payload: &[BatchRef]) {
        for batch in payload {
            if self.pool.mark_stored(batch) {
                let batch = self.pool.get(batch).expect("a vote or a commit waits for its batches");
                self.outbox.write(Entry::Batch(batch.clone()));
            }
        }
    }

    pub(super) fn on_batch(
        &mut self,
        from: ValidatorIndex,
        batch: Arc<Batch>,
    ) -> Result<(), Offence> {
        if batch.author() != from {
            return Err(Offence::Signature);
        }
        let reference = &batch.reference;
        // One that has no place now is sent again, or fetched when a block names it.
        if self.pool.has_room_for(reference) || self.catch_up.wants(reference) {
            self.keep_batches(vec![batch])?;
        }
        Ok(())
    }

    /// Checks and keeps those of the members' `batches` that are not here yet.
    pub(super) fn keep_batches(&mut self, mut batches: Vec<Arc<Batch>>) -> Result<(), Offence> {
        batches.retain(|batch| !self.pool.holds(&batch.reference));
        let limit = self.committee.spec().limits.max_transaction_bytes as usize;
        let fits = |batch: &Arc<Batch>| {
            batch.reference.is_within_limits(&self.committee)
                && (batch.transactions.bytes() <= limit
                    || batch.transactions.longest() <= Some(limit))
        };
        if !batches.iter().all(fits) {
            return Err(Offence::Malformed);
        }
        if !self.verifier.batches(batches.iter().map(Arc::as_ref)) {
            return Err(Offence::Signature);
        }
        for batch in batches {
            let BatchRef { author, position, digest, .. } = batch.reference;
            if self.pool.holds(&batch.reference) {
                continue;
            }

            if self.pool.insert(batch) && !self.health.catching_up {
                self.spreading.news.batches.push((author, position, digest));
            }
        }
        Ok(())
    }

    pub(super) fn on_report(
        &mut self,
        from: ValidatorIndex,
        report: Report,
    ) -> Result<(), Offence> {
        let Report { entry, clock, batches, results } = report;
        if batches.len().max(results.len()) > MAX_LISTED_BATCHES
            || !batches.iter().all(|(author, ..)| self.committee.has(*author))
        {
            return Err(Offence::Malformed);
        }
        self.note_view(from, entry.next());
        self.spreading.heard.insert(from);
        self.clocks.note(from, clock, self.clock.now);
        for (author, position, digest) in batches {
            self.pool.note_report(from, author, position, digest);
        }
        for (height, digest) in results {
            self.results.note_report(from, height, digest);
        }
        Ok(())
    }

    pub(super) fn report_news(&mut self) {
        let news = std::mem::take(&mut self.spreading.news);
        if !news.batches.is_empty() || !news.results.is_empty() {
            self.send_report(self.peers.members(), news);
        }
    }

    /// Makes up for lost reports and batches.
    pub(super) fn spread_again(&mut self) {
        self.spreading.news = Report::default();
        self.send_report(self.peers.members(), self.full_report());
        let stale_below = std::mem::replace(&mut self.spreading.stale_below, self.pool.own_end());
        self.resend_batches(self.peers.connected(), stale_below);

        // A report can outlive the crash in which its sender lost the batch. Those who still hold
        // theirs say so again before the next tick.
        let oldest = self.pool.own().next().map(|batch| batch.reference.position);
        let (before, ticks) = self.spreading.oldest;
        let ticks = if oldest == before { (ticks + 1) % DOUBT_TICKS } else { 1 };
        self.spreading.oldest = (oldest, ticks);
        if ticks == 0 {
            self.pool.forget_reports_of_own();
        }
    }

    pub(super) fn spread_again_to(&mut self, peer: ValidatorIndex) {
        self.send_report(peer.into(), self.full_report());
        self.resend_batches(peer.into(), self.pool.own_end());
    }

    /// Sends one's own batches below `end` to those of `peers` that have not reported them.
    fn resend_batches(&mut self, peers: Members, end: Position) {
        for batch in self.pool.own().take_while(|batch| batch.reference.position < end) {
            let lacking = peers.without(self.pool.holders(&batch.reference));
            self.outbox.send(lacking, Message::Batch(batch.clone()));
        }
    }

    fn full_report(&self) -> Report {
        let held = self
            .committee
            .indexes()
            .flat_map(|author| self.pool.stream(author).take(REPORTED_BATCHES));
        let held = held.map(|batch| batch.reference);
        let batches = held.map(|batch| (batch.author, batch.position, batch.digest)).collect();
        Report { batches, results: self.results.own_reports().collect(), ..Report::default() }
    }

    fn send_report(&mut self, to: Members, mut report: Report) {
        if self.me.is_none() || !self.is_open() {
            return;
        }
        (report.entry, report.clock) = (self.highest.entry(), self.clock.now.wall);
        while report.batches.len() > MAX_LISTED_BATCHES {
            let batches = report.batches.drain(..MAX_LISTED_BATCHES).collect();
            self.outbox
                .send(to, Message::Report(Report { batches, results: Vec::new(), ..report }));
        }
        self.outbox.send(to, Message::Report(report));
    }
}
