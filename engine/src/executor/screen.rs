//! Puts submissions to the application's gate and policy, away from the voting path.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;

use crate::api::{Application, Gate, Policy, SubmitError};
use crate::io::{Candidate, Check, Checked, Screened, weight};
use crate::primitives::{Transaction, Transactions};

/// The most that one submission may weigh under a policy: a quarter of the queue.
const SUBMISSION_WEIGHT: usize = 8 << 20;

#[derive(Clone, Default)]
pub(crate) struct Screen {
    gate: Option<Gate>,
    pub policy: Option<Arc<dyn Policy>>,
}

impl Screen {
    pub fn of(application: &impl Application) -> Self {
        Self { gate: application.gate(), policy: application.policy() }
    }

    /// What `transactions` take in memory until the replica has queued them.
    pub fn weight(&self, transactions: &Transactions) -> usize {
        if self.policy.is_some() { weight(transactions) } else { transactions.packed().len() }
    }

    pub fn screen(&self, transactions: Transactions) -> Result<Screened, SubmitError> {
        let Some(policy) = &self.policy else {
            if let Some(gate) = &self.gate {
                for (place, one) in transactions.iter().enumerate() {
                    guard(|| gate(one)).map_err(|reason| SubmitError::Refused { place, reason })?;
                }
            }
            return Ok(Screened::Plain(transactions));
        };
        let (bytes, limit) = (weight(&transactions), SUBMISSION_WEIGHT);
        if bytes > limit && transactions.len() > 1 {
            return Err(SubmitError::SubmissionTooLarge { bytes, limit });
        }
        let each = transactions.iter().enumerate().map(|(place, one)| {
            guard(|| Ok(self.candidate(&**policy, one)))
                .map_err(|reason| SubmitError::Refused { place, reason })
        });
        each.collect::<Result<_, _>>().map(Screened::Each)
    }

    pub fn check(&self, check: Check) -> Checked {
        match check {
            Check::New(all) => Checked::New(all.into_iter().map(|one| self.screen(one)).collect()),
            Check::Again(all) => {
                let policy = self.policy.as_ref().expect("only a policy's queue checks again");
                let each = all.iter().flat_map(|(id, list)| list.iter().map(move |one| (*id, one)));
                Checked::Again(each.map(|(id, one)| (id, guard(|| policy.recheck(one)))).collect())
            }
        }
    }

    fn candidate(&self, policy: &dyn Policy, one: Transaction<'_>) -> Candidate {
        let gated = || self.gate.as_ref().map_or(Ok(()), |gate| gate(one));
        Candidate {
            id: policy.id(one),
            transaction: Transactions::new([one]).expect("it comes from a list"),
            cost: policy.cost(one),
            priority: guard(|| gated().and_then(|()| policy.check(one))),
        }
    }
}

/// A client whose bytes make a check panic must not stop the node.
fn guard<T>(check: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    catch_unwind(AssertUnwindSafe(check))
        .unwrap_or_else(|_| Err("the application's check panicked".into()))
}
