//! Telling peers which batches and results this node has, and taking their word (X2).

use std::collections::BTreeMap;
use std::time::Duration;

use super::Replica;
use crate::api::Offence;
use crate::batching::REPORTED_BATCHES;
use crate::io::{MAX_LISTED_BATCHES, Message, Report, RunId};
use crate::primitives::{Members, ValidatorIndex};

/// News waits for a vote to go with for no more than this part of a view timeout.
const PATIENCE_DIVISOR: u32 = 8;

#[derive(Default)]
pub(super) struct Reporting {
    /// What the next report will say.
    pub news: Report,
    /// Since when that has waited.
    since: Option<Duration>,
    /// How many of its batches a leader has been told of already.
    told: usize,
    /// The run from which each peer's reports came.
    runs: BTreeMap<ValidatorIndex, RunId>,
}

impl Reporting {
    /// Who has reported in this epoch, since the start.
    pub fn heard(&self) -> Members {
        self.runs.keys().copied().collect()
    }

    fn has_news(&self) -> bool {
        !self.news.batches.is_empty() || !self.news.results.is_empty()
    }
}

impl Replica {
    pub(super) fn on_report(
        &mut self,
        from: ValidatorIndex,
        report: Report,
    ) -> Result<(), Offence> {
        let Report { run, entry, clock, batches, results } = report;
        if batches.len().max(results.len()) > MAX_LISTED_BATCHES
            || !batches.iter().all(|(author, ..)| self.committee.has(*author))
        {
            return Err(Offence::Malformed);
        }
        // Should a report of the old run come last, the next tick's full report puts that right.
        if self.reporting.runs.insert(from, run).is_some_and(|earlier| earlier != run) {
            self.forget_reports_of(from);
        }
        self.note_view(from, entry.next());
        self.clocks.note(from, clock, self.clock.now);
        for (author, position, digest) in batches {
            self.pool.note_report(from, author, position, digest);
        }
        for (height, digest) in results {
            self.results.note_report(from, height, digest);
        }
        Ok(())
    }

    /// A peer that has restarted may have lost batches and results that it reported.
    pub(super) fn forget_reports_of(&mut self, peer: ValidatorIndex) {
        self.pool.forget_reports_of(peer);
        self.results.forget_reports_of(peer);
    }

    /// While blocks follow each other, only the next leader is in a hurry for news. The others get it
    /// with the next vote, where it costs no packet of its own.
    pub(super) fn report_urgent_news(&mut self) {
        if self.reporting.has_news() {
            let since = *self.reporting.since.get_or_insert(self.clock.elapsed());
            let is_awaited = self.round.idle && self.proposal_of_round().is_none();
            if is_awaited || self.clock.is_due(since + self.timing.view_timeout / PATIENCE_DIVISOR)
            {
                self.report_news();
            } else {
                self.tell_next_leader();
            }
        }
    }

    fn tell_next_leader(&mut self) {
        let Reporting { news, told, .. } = &mut self.reporting;
        let batches = news.batches[std::mem::replace(told, news.batches.len())..].to_vec();
        if batches.is_empty() {
            return;
        }
        let parent = self.round.parent.and_then(|parent| self.tree.state(&parent));
        let view = parent
            .filter(|_| self.proposal_of_round().is_some())
            .map_or(self.round.view, |parent| {
                parent.in_force.next_view(&self.committee, self.round.view)
            });
        let leader = self.committee.leader(view);
        if Some(leader) != self.me {
            self.send_report(leader.into(), Report { batches, ..Report::default() });
        }
    }

    pub(super) fn report_news(&mut self) {
        (self.reporting.since, self.reporting.told) = (None, 0);
        if self.reporting.has_news() {
            let news = std::mem::take(&mut self.reporting.news);
            self.send_report(self.peers.members(), news);
        }
    }

    /// Makes up for lost reports.
    pub(super) fn report_all(&mut self, to: Members) {
        let held = self
            .committee
            .indexes()
            .flat_map(|author| self.pool.stream(author).take(REPORTED_BATCHES));
        let held = held.map(|batch| batch.reference);
        let batches = held.map(|batch| (batch.author, batch.position, batch.digest)).collect();
        let results = self.results.own_reports().collect();
        self.send_report(to, Report { batches, results, ..Report::default() });
    }

    fn send_report(&mut self, to: Members, mut report: Report) {
        if self.me.is_none() || !self.is_open() {
            return;
        }
        report.run = self.run;
        (report.entry, report.clock) = (self.highest.entry(), self.clock.now.wall);
        while report.batches.len() > MAX_LISTED_BATCHES {
            let batches = report.batches.drain(..MAX_LISTED_BATCHES).collect();
            self.outbox
                .send(to, Message::Report(Report { batches, results: Vec::new(), ..report }));
        }
        self.outbox.send(to, Message::Report(report));
    }
}
