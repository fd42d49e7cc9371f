//! P3: the view timeout grows by half for each view that has timed out lately, up to its maximum.

use std::cmp::Reverse;
use std::time::Duration;

use super::state::{ChainState, MAX_REMEMBERED_TIMEOUTS};
use crate::committee::{Committee, Timing};
use crate::primitives::{View, Weight};

impl ChainState {
    /// T for a replica whose highest QC is this block's, and whose entry is `entry`.
    ///
    /// The timeouts of as many leaders as may be faulty are left out, so that a slow network
    /// raises T and crashes do not.
    pub fn view_timeout(&self, committee: &Committee, timing: &Timing, entry: View) -> Duration {
        if self.timeouts.is_empty() && entry == self.block.view {
            return timing.view_timeout;
        }
        let since_block = (self.block.view.next().0..=entry.0)
            .take(MAX_REMEMBERED_TIMEOUTS)
            .map(|view| committee.leader(View(view)))
            .filter(|leader| !self.in_force.of(*leader).suspended);
        let mut blamed: Vec<_> = committee.indexes().map(|leader| (0u32, leader)).collect();
        for leader in self.timeouts.iter().map(|(_, leader)| *leader).chain(since_block) {
            blamed[leader.get()].0 += 1;
        }
        blamed.sort_by_key(|(count, leader)| (Reverse(*count), *leader));

        let mut excused = Weight(0);
        let mut timeout = timing.view_timeout;
        for (count, leader) in blamed {
            if committee.is_under_third(excused + committee.weight(leader)) {
                excused += committee.weight(leader);
            } else {
                (0..count).for_each(|_| timeout = (timeout * 3 / 2).min(timing.max_view_timeout));
            }
        }
        timeout
    }
}
