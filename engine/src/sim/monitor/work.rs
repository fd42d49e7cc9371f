//! Counts the signature checks that one peer's messages cost one replica in one epoch, to no end.

use std::time::Duration;

use super::verdict::{Property, Verdict, require};
use crate::primitives::View;

/// For each member: two whole budgets, and the messages that overdraw them.
const CHECKS_PER_WINDOW: u64 = 44;

#[derive(Default)]
pub(in crate::sim) struct WorkMonitor {
    until: Duration,
    entry: View,
    checks: u64,
}

impl WorkMonitor {
    /// A replica at `entry`, among so many `members`, has wasted `checks`. The `window` is shorter than
    /// its view timeout.
    pub fn note(
        &mut self,
        checks: u64,
        (entry, members): (View, usize),
        now: Duration,
        window: Duration,
    ) -> Verdict {
        if now >= self.until {
            *self = Self { until: now + window, entry, checks: 0 };
        }
        self.checks += checks;
        let each = CHECKS_PER_WINDOW.saturating_add(entry.0 - self.entry.0);
        require(self.checks <= each.saturating_mul(members as u64), Property::BoundedWork, || {
            format!("one peer has wasted {} signature checks in {window:?}", self.checks)
        })
    }
}
