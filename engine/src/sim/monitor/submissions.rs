//! Follows each submission to an honest host into the chain.

use std::collections::{BTreeMap, VecDeque};
use std::time::Duration;

use super::{Property, Verdict, require};
use crate::types::BatchRef;
use crate::{Batch, Digest, Height, Receipt, SubmitError, Transactions};

/// Names a submission in one simulation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SubmissionId(pub(in crate::sim) usize);

/// The answer to a submission, and when it came.
pub type Outcome = (Duration, Result<Receipt, SubmitError>);

struct Submission {
    host: usize,
    transactions: Transactions,
    /// How many of them are in batches, and how many in the chain.
    sealed: usize,
    ordered: usize,
    height: Height,
    outcome: Option<Outcome>,
}

/// It matches transactions by their content and their order, so they need not be distinct.
#[derive(Default)]
pub(in crate::sim) struct SubmissionMonitor {
    all: Vec<Submission>,
    /// For each host, the submissions since its start that are not wholly in batches.
    unsealed: BTreeMap<usize, VecDeque<usize>>,
    /// For each batch, whose transactions it holds and how many of each; `None` once ordered.
    batches: BTreeMap<Digest, Option<Vec<(usize, usize)>>>,
}

impl SubmissionMonitor {
    pub fn note_submitted(&mut self, host: usize, transactions: Transactions) -> SubmissionId {
        let id = self.all.len();
        let (sealed, ordered, height, outcome) = Default::default();
        self.all.push(Submission { host, transactions, sealed, ordered, height, outcome });
        self.unsealed.entry(host).or_default().push_back(id);
        SubmissionId(id)
    }

    /// `host` signed a new batch, which must hold the next of what it accepted.
    pub fn note_sealed(&mut self, host: usize, batch: &Batch) -> Verdict {
        let queue = self.unsealed.entry(host).or_default();
        let (mut rest, mut left) = (batch.transactions.iter(), batch.transactions.len());
        let mut parts = Vec::new();
        while left > 0 {
            let id =
                *queue.front().ok_or_else(|| fault(format!("{batch:?} was never submitted")))?;
            let submission = &mut self.all[id];
            let count = left.min(submission.transactions.len() - submission.sealed);
            let expected = submission.transactions.iter().skip(submission.sealed).take(count);
            let is_next = expected.zip(rest.by_ref()).all(|(expected, got)| expected == got);
            check(is_next, || format!("{batch:?} is not {id}"))?;
            submission.sealed += count;
            left -= count;
            parts.push((id, count));
            if submission.sealed == submission.transactions.len() {
                queue.pop_front();
            }
        }
        self.batches.insert(batch.reference.digest, Some(parts));
        Ok(())
    }

    pub fn note_ordered(&mut self, batch: &BatchRef, height: Height) -> Verdict {
        let Some(parts) = self.batches.get_mut(&batch.digest) else { return Ok(()) };
        for (id, count) in
            parts.take().ok_or_else(|| fault(format!("{batch:?} is ordered twice")))?
        {
            self.all[id].ordered += count;
            self.all[id].height = height;
        }
        Ok(())
    }

    /// Only an honest host's answer is checked.
    pub fn note_answer(&mut self, id: SubmissionId, outcome: Outcome, is_honest: bool) -> Verdict {
        let submission = &mut self.all[id.0];
        let is_true = match &outcome.1 {
            Ok(receipt) => {
                submission.ordered == submission.transactions.len()
                    && submission.height == receipt.height
            }
            Err(SubmitError::Displaced) => false,
            Err(_) => {
                self.unsealed.entry(submission.host).or_default().retain(|other| *other != id.0);
                submission.sealed == 0
            }
        };
        let verdict = check(submission.outcome.is_none() && (is_true || !is_honest), || {
            format!("{id:?} got {outcome:?} with {} transactions ordered", submission.ordered)
        });
        submission.outcome = Some(outcome);
        verdict
    }

    /// Everything that waited on `host` learns that it stopped.
    pub fn note_crash(&mut self, host: usize, now: Duration) {
        self.unsealed.remove(&host);
        for submission in self.all.iter_mut().filter(|submission| submission.host == host) {
            submission.outcome.get_or_insert((now, Err(SubmitError::Stopped)));
        }
    }

    pub fn outcome(&self, id: SubmissionId) -> Option<&Outcome> {
        self.all[id.0].outcome.as_ref()
    }

    /// The hosts that owe an answer.
    pub fn waiting_hosts(&self) -> impl Iterator<Item = usize> {
        self.all.iter().filter(|one| one.outcome.is_none()).map(|one| one.host)
    }
}

fn fault(detail: String) -> (Property, String) {
    (Property::OrderedOnce, detail)
}

fn check(holds: bool, detail: impl FnOnce() -> String) -> Verdict {
    require(holds, Property::OrderedOnce, detail)
}
