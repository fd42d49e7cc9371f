//! Progress reports: when to tell which peer of the batches and results that this node has.
//!
//! X2: a leader names another's batch, or a newer result, only once a quorum has reported it.

#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::time::Duration;

use super::common::{ChainInfo, Io};
use crate::api::Offence;
use crate::committee::Committee;
use crate::io::{MAX_LISTED_BATCHES, Message, Report, RunId};
use crate::primitives::{Digest, Height, Members, ValidatorIndex};
use crate::types::BatchId;

/// News waits for a vote to go with for no more than this part of a view timeout.
const PATIENCE_DIVISOR: u32 = 8;

/// There is one for each epoch.
pub(crate) struct Reports {
    run: RunId,
    /// What the next report will say.
    news: Report,
    /// Since when that has waited.
    since: Option<Duration>,
    /// How many of its batches a leader has been told of already.
    told: usize,
    /// The run from which each peer's reports came.
    runs: BTreeMap<ValidatorIndex, RunId>,
}

impl Reports {
    pub fn new(run: RunId) -> Self {
        Self { run, news: Report::default(), since: None, told: 0, runs: BTreeMap::new() }
    }

    pub fn for_next_epoch(&self) -> Self {
        Self::new(self.run)
    }

    /// Checks a peer's report, and tells whether the peer has restarted since its last. It may then
    /// have lost what it reported before.
    pub fn receive(
        &mut self,
        from: ValidatorIndex,
        report: &Report,
        committee: &Committee,
    ) -> Result<bool, Offence> {
        if report.batches.len().max(report.results.len()) > MAX_LISTED_BATCHES
            || !report.batches.iter().all(|(author, ..)| committee.has(*author))
        {
            return Err(Offence::Malformed);
        }
        // Should a report of the old run come last, the next tick's full report puts that right.
        Ok(self.runs.insert(from, report.run).is_some_and(|earlier| earlier != report.run))
    }

    /// Who has reported in this epoch, since the start.
    pub fn heard(&self) -> Members {
        self.runs.keys().copied().collect()
    }

    pub fn add_batches(&mut self, batches: Vec<BatchId>) {
        self.news.batches.extend(batches);
    }

    /// Adds batches that no leader waits to hear of, so that they go with the next vote.
    pub fn add_quietly(&mut self, batches: Vec<BatchId>) {
        let is_all_told = self.told == self.news.batches.len();
        self.add_batches(batches);
        if is_all_told {
            self.told = self.news.batches.len();
        }
    }

    pub fn add_result(&mut self, result: Option<(Height, Digest)>) {
        self.news.results.extend(result);
    }

    pub fn has_news(&self) -> bool {
        !self.news.batches.is_empty() || !self.news.results.is_empty()
    }

    /// While blocks follow each other, only the `next_proposer` is in a hurry for news. The others
    /// get it with the next vote, where it costs no packet of its own.
    pub fn send_urgent(
        &mut self,
        is_idling: bool,
        next_proposer: ValidatorIndex,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        assert!(self.told <= self.news.batches.len(), "news is only added to, or sent whole");
        let since = *self.since.get_or_insert(io.now());
        let patience = chain.config.timing.view_timeout / PATIENCE_DIVISOR;
        if is_idling || io.clock.is_due(since + patience) {
            return self.send_news(chain, io);
        }
        let told = std::mem::replace(&mut self.told, self.news.batches.len());
        let batches = self.news.batches[told..].to_vec();
        if !batches.is_empty() && Some(next_proposer) != chain.config.me {
            self.send(next_proposer.into(), Report { batches, ..Report::default() }, chain, io);
        }
    }

    /// Tells everyone all the news.
    pub fn send_news(&mut self, chain: ChainInfo<'_>, io: &mut Io) {
        (self.since, self.told) = (None, 0);
        if self.has_news() {
            let news = std::mem::take(&mut self.news);
            self.send(chain.config.others, news, chain, io);
        }
    }

    /// Sends the batches and results in `report`, in as many messages as they take.
    pub fn send(&self, to: Members, mut report: Report, chain: ChainInfo<'_>, io: &mut Io) {
        if chain.config.me.is_none() || !chain.is_open {
            return;
        }
        (report.run, report.entry, report.clock) =
            (self.run, chain.highest.entry(), io.clock.now.wall);
        while report.batches.len() > MAX_LISTED_BATCHES {
            let batches = report.batches.drain(..MAX_LISTED_BATCHES).collect();
            io.outbox.send(to, Message::Report(Report { batches, results: Vec::new(), ..report }));
        }
        io.outbox.send(to, Message::Report(report));
    }
}
