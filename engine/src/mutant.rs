//! Switches that break one rule each, to show that the checks can fail. This module and every use
//! of it exist only in this crate's own unit tests, so no feature can bring them into a build.

use std::cell::Cell;

use crate::types::Signed;
use crate::{Committee, Members};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Mutant {
    /// A TC may name a higher QC than the justify.
    S1,
    /// The textbook `view > last_voted`.
    S2,
    /// A NEWVIEW does not stop later votes.
    S3,
    /// A QC for any child commits the parent.
    S4,
    /// Signatures leave before their sync.
    S5,
    /// Only those whose votes are in the justify get attendance.
    L3,
    /// Any weight may be suspended.
    L5,
    /// A turn in dispute is a miss like any other.
    L8,
    /// Votes go only to the next leader.
    P1,
    /// Nothing is sent again.
    P5,
}

thread_local!(static ACTIVE: Cell<Option<Mutant>> = const { Cell::new(None) });

impl Mutant {
    pub fn is_active(self) -> bool {
        ACTIVE.get() == Some(self)
    }

    /// Those of `everyone` who get a vote: all, or under this mutant only the next leader.
    pub fn voters_audience(
        self,
        committee: &Committee,
        vote: &Signed,
        everyone: Members,
    ) -> Members {
        let next = committee.leader(vote.block.view.next());
        everyone.iter().filter(|member| !self.is_active() || *member == next).collect()
    }

    /// Runs `test` on this thread with the rule broken.
    pub fn run<T>(self, test: impl FnOnce() -> T) -> T {
        ACTIVE.set(Some(self));
        let outcome = test();
        ACTIVE.set(None);
        outcome
    }
}
