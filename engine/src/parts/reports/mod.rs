//! Progress reports: when to tell which peer of the batches and results that this node has.
//!
//! X2: a leader proposes a large batch, or a newer result, only once a quorum has reported it.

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
const LARGE_COMMITTEE_DIVISOR: u32 = 2;
/// A result waits for this part, while no vote is in sight. Another transaction may well come first.
const RESULT_DIVISOR: u32 = 32;

/// There is one for each epoch.
pub(crate) struct Reports {
    run: RunId,
    /// What the next report will say.
    news: Report,
    /// Since when that has waited.
    since: Option<Duration>,
    /// Whether it has a batch that no leader names unreported.
    is_urgent: bool,
    /// The run from which each peer's reports came.
    runs: BTreeMap<ValidatorIndex, RunId>,
}

impl Reports {
    pub fn new(run: RunId) -> Self {
        Self { run, news: Report::default(), since: None, is_urgent: false, runs: BTreeMap::new() }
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

    /// They are `urgent` if a leader may be waiting to hear of them.
    pub fn add_batches(&mut self, batches: Vec<BatchId>, is_urgent: bool) {
        self.is_urgent |= is_urgent && !batches.is_empty();
        self.news.batches.extend(batches);
    }

    pub fn add_result(&mut self, result: Option<(Height, Digest)>) {
        self.news.results.extend(result);
    }

    pub fn has_news(&self) -> bool {
        !self.news.batches.is_empty() || !self.news.results.is_empty()
    }

    /// News goes with the next vote, where it costs no packet of its own. It goes sooner if the chain
    /// `is_idling`, since the leader may be waiting for it.
    pub fn send_due(&mut self, is_idling: bool, chain: ChainInfo<'_>, io: &mut Io) {
        let since = *self.since.get_or_insert(io.now());
        let has_result = is_idling && !self.news.results.is_empty();
        let patience = chain.config.timing.view_timeout
            / match (has_result, chain.config.is_large()) {
                (true, _) => RESULT_DIVISOR,
                (false, true) => LARGE_COMMITTEE_DIVISOR,
                (false, false) => PATIENCE_DIVISOR,
            };
        if (is_idling && self.is_urgent) || io.clock.is_due(since + patience) {
            self.send_news(chain, io);
        }
    }

    /// P14: the `leader` that gathers a vote is told `all` that its block may need. The news then matters
    /// only to the authors of its batches.
    pub fn send_with_vote(
        &mut self,
        leader: ValidatorIndex,
        all: Report,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        let news = self.take_news();
        self.send(authors(&news), news, chain, io);
        self.send(leader.into(), all, chain, io);
    }

    fn take_news(&mut self) -> Report {
        (self.since, self.is_urgent) = (None, false);
        std::mem::take(&mut self.news)
    }

    /// Tells everyone all the news. Where a large committee gathers, only the leader and the authors are told.
    pub fn send_news(&mut self, chain: ChainInfo<'_>, io: &mut Io) {
        let has_news = self.has_news();
        let news = self.take_news();
        let near = chain.near.filter(|near| near.is_gathering && chain.config.is_large());
        let to = match near.and_then(|near| near.next_turn) {
            Some((_, leader)) => authors(&news).iter().chain([leader]).collect(),
            None => chain.config.others,
        };
        if has_news {
            self.send(to, news, chain, io);
        }
    }

    /// Sends the batches and results in `report`, in as many messages as they take.
    pub fn send(&self, to: Members, mut report: Report, chain: ChainInfo<'_>, io: &mut Io) {
        let Some(to) = chain.config.me.filter(|_| chain.is_open).map(|me| to.without(me)) else {
            return;
        };
        (report.run, report.entry, report.clock) =
            (self.run, chain.highest.entry(), io.clock.now.wall);
        while report.batches.len() > MAX_LISTED_BATCHES {
            let batches = report.batches.drain(..MAX_LISTED_BATCHES).collect();
            io.outbox.send(to, Message::Report(Report { batches, results: Vec::new(), ..report }));
        }
        io.outbox.send(to, Message::Report(report));
    }
}

fn authors(news: &Report) -> Members {
    news.batches.iter().map(|(author, ..)| *author).collect()
}
