//! What batches and blocks cost, for an application with a policy.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::sync::Arc;

use crate::api::Policy;
use crate::committee::Committee;
use crate::parts::common::Load;
use crate::primitives::Transactions;
use crate::types::{Batch, BatchRef};

/// An author keeps this many shares of a block ready for leaders, or one whole block if that is more.
/// What it has not handed to a batch by then can still be overtaken by a higher rank.
const READY_SHARES: u64 = 4;

pub(super) struct Meter {
    pub policy: Arc<dyn Policy>,
    limit: u64,
    authors: u64,
    block_bytes: u64,
    /// Of the batches that this node has weighed, so that it does so only once.
    costs: RefCell<BTreeMap<BatchRef, u64>>,
}

impl Meter {
    pub fn new(policy: Arc<dyn Policy>, committee: &Committee) -> Self {
        Self {
            limit: policy.max_block_cost(committee),
            authors: committee.size() as u64,
            block_bytes: committee.spec().limits.max_block_bytes,
            policy,
            costs: RefCell::default(),
        }
    }

    pub fn cost(&self, transactions: &Transactions) -> u64 {
        transactions.iter().map(|one| self.policy.cost(one)).fold(0, u64::saturating_add)
    }

    /// Whether one of them costs more than a whole block may.
    pub fn bars(&self, transactions: &Transactions) -> bool {
        transactions.iter().any(|one| self.policy.cost(one) > self.limit)
    }

    /// A batch of several transactions costs at most this, so that a block has room for all authors.
    pub fn share(&self) -> u64 {
        (self.limit / self.authors).max(1)
    }

    /// How many of the first `transactions` fit in what is `left`, which is then less by their cost.
    /// The one that `begins` a batch always does.
    pub fn take(&self, transactions: &Transactions, left: &mut u64, begins: bool) -> usize {
        let fits = |(place, one): &(usize, _)| {
            let cost = self.policy.cost(*one);
            let fits = cost <= *left || (begins && *place == 0);
            *left = left.saturating_sub(cost * u64::from(fits));
            fits
        };
        transactions.iter().enumerate().take_while(fits).count()
    }

    /// What an author may have on its way to leaders.
    pub fn window(&self) -> Load {
        let window = |block: u64| (block / self.authors).saturating_mul(READY_SHARES).max(block);
        Load { bytes: window(self.block_bytes) as usize, cost: window(self.limit).max(1) }
    }

    /// Counts batches into one block for as long as they fit.
    ///
    /// One's own batch that is over the limit by itself was sealed before the application lowered
    /// that. It gets a block of its own, since all later ones wait behind it.
    pub fn budget(&self) -> impl FnMut(&Batch, bool) -> bool {
        let mut spent = 0u64;
        move |batch, is_own| {
            let mut costs = self.costs.borrow_mut();
            let cost =
                *costs.entry(batch.reference).or_insert_with(|| self.cost(&batch.transactions));
            let fits = spent.checked_add(cost).is_some_and(|sum| sum <= self.limit)
                || self.limit == u64::MAX
                || (is_own && spent == 0);
            spent = spent.saturating_add(cost * u64::from(fits));
            fits
        }
    }

    pub fn retain(&self, mut is_held: impl FnMut(&BatchRef) -> bool) {
        self.costs.borrow_mut().retain(|batch, _| is_held(batch));
    }
}
