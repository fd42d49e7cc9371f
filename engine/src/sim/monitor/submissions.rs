//! Follows each submission to an honest host into the chain, and each barrier to its answer.

use std::collections::{BTreeMap, BTreeSet};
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

/// How a submission gets into a batch.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(in crate::sim) enum Way {
    /// Its own host seals it.
    Direct,
    /// One other host does.
    Forwarded,
    /// Any number may, and it may have been ordered before it was made.
    ById,
}

/// Stands for all hosts together.
const ANYWHERE: usize = usize::MAX;

struct Submission {
    host: usize,
    way: Way,
    is_accepted: bool,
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
    /// Only for all hosts together: the copies that any of them may seal.
    forwarded: usize,
    has_id: bool,
}

#[derive(Default)]
pub(in crate::sim) struct SubmissionMonitor {
    all: Vec<Submission>,
    copies: BTreeMap<(usize, Digest), Copies>,
    batches: BTreeMap<Digest, (usize, Arc<Batch>)>,
    /// The host and the height of the last receipt that was looked up, and what that block holds.
    last_read: (Option<(usize, Height)>, Option<BTreeSet<Digest>>),
}

impl SubmissionMonitor {
    pub fn note_submitted(
        &mut self,
        (host, way): (usize, Way),
        transactions: Option<Transactions>,
        committed: Height,
    ) -> SubmissionId {
        for transaction in transactions.iter().flat_map(Transactions::iter) {
            let digest = digest(transaction);
            self.copies(host, digest).accepted += usize::from(way == Way::Direct);
            let all = self.copies(ANYWHERE, digest);
            all.accepted += 1;
            all.forwarded += usize::from(way == Way::Forwarded);
            all.has_id |= way == Way::ById;
        }
        self.all.push(Submission {
            host,
            way,
            is_accepted: false,
            transactions,
            committed,
            outcome: None,
        });
        SubmissionId(self.all.len() - 1)
    }

    pub fn note_accepted(&mut self, id: SubmissionId) {
        self.all[id.0].is_accepted = true;
    }

    pub fn is_accepted(&self, id: SubmissionId) -> bool {
        self.all[id.0].is_accepted
    }

    pub fn note_sealed(&mut self, host: usize, batch: &Arc<Batch>) {
        self.batches.insert(batch.reference.digest, (host, batch.clone()));
    }

    pub fn note_ordered(&mut self, batch: &BatchRef, height: Height) -> Verdict {
        let Some((host, batch)) = self.batches.get(&batch.digest).cloned() else { return Ok(()) };
        batch.transactions.iter().try_for_each(|transaction| {
            let digest = digest(transaction);
            [host, ANYWHERE]
                .into_iter()
                .for_each(|one| self.copies(one, digest).heights.push(height));
            check(self.is_within_bounds(host, digest), || {
                let Copies { accepted, heights, .. } = self.copies(ANYWHERE, digest);
                format!("{transaction:?} was accepted {accepted} times and ordered at {heights:?}")
            })
        })
    }

    /// `block` gives the batches that the answering host holds for a height.
    pub fn note_answer(
        &mut self,
        id: SubmissionId,
        outcome: Outcome,
        block: impl FnOnce(Height) -> Option<Vec<Arc<Batch>>>,
        id_of: impl Fn(Transaction<'_>) -> Option<Digest>,
    ) -> Verdict {
        let Submission { host, way, is_accepted, transactions, committed, outcome: earlier } =
            &mut self.all[id.0];
        let (host, way, transactions, committed) = (*host, *way, transactions.take(), *committed);
        let mut is_true = earlier.replace(outcome.clone()).is_none();
        is_true &= *is_accepted || outcome.1.is_err() || transactions.is_none();
        let items: Vec<_> = transactions.iter().flat_map(Transactions::iter).collect();
        for (transaction, place) in items.iter().zip(1..).filter(|_| way != Way::ById) {
            let (digest, is_last) = (digest(*transaction), place == items.len());
            let copies = self.copies(host, digest);
            let is_withdrawn = match &outcome.1 {
                Ok(receipt) if way == Way::Direct => {
                    copies.acknowledged += 1;
                    is_true &= !is_last || copies.heights.contains(&receipt.height);
                    false
                }
                Err(SubmitError::Displaced) => {
                    is_true = false;
                    false
                }
                Ok(_) | Err(SubmitError::Skipped | SubmitError::Stopped) => false,
                Err(SubmitError::NotOrdered) => is_last,
                Err(_) => true,
            };
            is_true &= copies.acknowledged <= copies.heights.len();
            if is_withdrawn {
                copies.accepted -= usize::from(way == Way::Direct);
                let all = self.copies(ANYWHERE, digest);
                all.accepted -= 1;
                all.forwarded -= usize::from(way == Way::Forwarded);
            }
            is_true &= self.is_within_bounds(host, digest);
        }
        // Its author may be faulty, and then nothing above has followed its batches.
        if let Ok(receipt) = &outcome.1
            && way != Way::Direct
        {
            let name = |one: Transaction<'_>| id_of(one).unwrap_or_else(|| digest(one));
            if self.last_read.0 != Some((host, receipt.height)) {
                let names = block(receipt.height).map(|batches| {
                    batches.iter().flat_map(|batch| batch.transactions.iter()).map(name).collect()
                });
                self.last_read = (Some((host, receipt.height)), names);
            }
            let wanted = &items[if way == Way::ById { 0 } else { items.len() - 1 }..];
            let has_one =
                |names: &BTreeSet<_>| wanted.iter().any(|one| names.contains(&name(*one)));
            is_true &= self.last_read.1.as_ref().is_none_or(has_one);
        }
        let detail = || format!("{id:?}, made at height {committed}, got {outcome:?}");
        check(is_true, detail)?;
        require(
            way == Way::ById || !matches!(&outcome.1, Ok(receipt) if receipt.height < committed),
            Property::FreshReads,
            detail,
        )
    }

    /// Whether neither `host` nor all hosts together have ordered more copies than they were given.
    fn is_within_bounds(&mut self, host: usize, digest: Digest) -> bool {
        let Copies { accepted, heights, .. } = self.copies(host, digest);
        let (own, ordered) = (*accepted, heights.len());
        let all = self.copies(ANYWHERE, digest);
        all.has_id || (ordered <= own + all.forwarded && all.heights.len() <= all.accepted)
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

    fn copies(&mut self, host: usize, digest: Digest) -> &mut Copies {
        self.copies.entry((host, digest)).or_default()
    }
}

fn digest(transaction: Transaction<'_>) -> Digest {
    Digest::of("rota simulated transaction", &(transaction.kind, transaction.bytes))
}

fn check(holds: bool, detail: impl FnOnce() -> String) -> Verdict {
    require(holds, Property::OrderedOnce, detail)
}
