//! Follows each submission to an honest host into the chain, and each barrier to its answer.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::verdict::{Property, Verdict, require};
use crate::api::{Receipt, SubmitError};
use crate::primitives::{Digest, Height, Transaction, Transactions};
use crate::types::{Batch, BatchRef};

/// Names a submission or a barrier in one simulation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct SubmissionId(pub(in crate::sim) usize);

/// The answer to a submission, and when it came.
pub type Outcome = (Duration, Result<Receipt, SubmitError>);

struct Submission {
    host: usize,
    /// `None` for a barrier, and once it is answered.
    transactions: Option<Transactions>,
    /// How much was committed when it was made.
    committed: Height,
    outcome: Option<Outcome>,
}

/// What has become of one transaction given to one host. It may have been given several times.
#[derive(Default)]
struct Copies {
    accepted: usize,
    acknowledged: usize,
    heights: Vec<Height>,
}

#[derive(Default)]
pub(in crate::sim) struct SubmissionMonitor {
    all: Vec<Submission>,
    copies: BTreeMap<(usize, Digest), Copies>,
    batches: BTreeMap<Digest, (usize, Arc<Batch>)>,
}

impl SubmissionMonitor {
    pub fn note_submitted(
        &mut self,
        host: usize,
        transactions: Option<Transactions>,
        committed: Height,
    ) -> SubmissionId {
        for transaction in transactions.iter().flat_map(Transactions::iter) {
            self.copies(host, transaction).accepted += 1;
        }
        self.all.push(Submission { host, transactions, committed, outcome: None });
        SubmissionId(self.all.len() - 1)
    }

    pub fn note_sealed(&mut self, host: usize, batch: &Arc<Batch>) {
        self.batches.insert(batch.reference.digest, (host, batch.clone()));
    }

    pub fn note_ordered(&mut self, batch: &BatchRef, height: Height) -> Verdict {
        let Some((host, batch)) = self.batches.get(&batch.digest).cloned() else { return Ok(()) };
        batch.transactions.iter().try_for_each(|transaction| {
            let copies = self.copies(host, transaction);
            copies.heights.push(height);
            check(copies.heights.len() <= copies.accepted, || {
                format!(
                    "{transaction:?} was accepted {} times and ordered at {:?}",
                    copies.accepted, copies.heights
                )
            })
        })
    }

    pub fn note_answer(&mut self, id: SubmissionId, outcome: Outcome) -> Verdict {
        let Submission { host, transactions, committed, outcome: earlier } = &mut self.all[id.0];
        let (host, transactions, committed) = (*host, transactions.take(), *committed);
        let mut is_true = earlier.replace(outcome.clone()).is_none();
        let items: Vec<_> = transactions.iter().flat_map(Transactions::iter).collect();
        for (transaction, place) in items.iter().zip(1..) {
            let (copies, is_last) = (self.copies(host, *transaction), place == items.len());
            match &outcome.1 {
                Ok(receipt) => {
                    copies.acknowledged += 1;
                    is_true &= !is_last || copies.heights.contains(&receipt.height);
                }
                Err(SubmitError::Displaced) => is_true = false,
                Err(SubmitError::Skipped | SubmitError::Stopped) => {}
                Err(SubmitError::NotOrdered) if !is_last => {}
                Err(_) => copies.accepted -= 1,
            }
            is_true &= (copies.acknowledged..=copies.accepted).contains(&copies.heights.len());
        }
        let detail = || format!("{id:?}, made at height {committed}, got {outcome:?}");
        check(is_true, detail)?;
        require(
            !matches!(&outcome.1, Ok(receipt) if receipt.height < committed),
            Property::FreshReads,
            detail,
        )
    }

    /// Everything that waited on `host` learns that it stopped.
    pub fn note_crash(&mut self, host: usize, now: Duration) {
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

    fn copies(&mut self, host: usize, transaction: Transaction<'_>) -> &mut Copies {
        let digest =
            Digest::of("rota simulated transaction", &(transaction.kind, transaction.bytes));
        self.copies.entry((host, digest)).or_default()
    }
}

fn check(holds: bool, detail: impl FnOnce() -> String) -> Verdict {
    require(holds, Property::OrderedOnce, detail)
}
