//! L8: the turns on which honest replicas may have disagreed, and which therefore blame nobody.
//!
//! Faulty validators can complete a QC and hide it until a TC has formed too. If that QC puts a
//! command in force, the two can give the next turn to different leaders, whose proposals then
//! take each other's votes (S2). The chain does not show whether that happened, only where it could.

use borsh::{BorshDeserialize, BorshSerialize};

use super::ChainState;
use crate::{Committee, Members, View};

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Dispute {
    /// Who is named by a command above the anchor's anchor, up to the anchor. A QC on another
    /// branch may still leave those commands out of force.
    pub lately_named: Members,
    /// The last view in dispute so far.
    until: View,
}

impl Dispute {
    /// Moves on to `view`, the next after `parent` or after the last call's, and tells whether it is
    /// in dispute. A turn of a validator that is skipped under only some of the tables is, and so
    /// is every view up to the one that another table gives in its place.
    pub fn covers(&mut self, committee: &Committee, parent: &ChainState, view: View) -> bool {
        for named in [parent.dispute.lately_named, parent.named] {
            // These are the suspended of two tables, under two thirds, so the search is short.
            let may_be_skipped = |view: View| {
                let leader = committee.leader(view);
                named.contains(leader) || parent.in_force.of(leader).suspended
            };
            if !named.is_empty() && named.contains(committee.leader(view)) {
                let mut last = view;
                while may_be_skipped(last) && last < last.next() {
                    last = last.next();
                }
                self.until = self.until.max(last);
            }
        }
        // The last leader in dispute may have been suspended since, and then the next stands in.
        if view <= self.until && parent.in_force.of(committee.leader(view)).suspended {
            self.until = self.until.max(view.next());
        }
        #[cfg(test)]
        if crate::mutant::Mutant::L8.is_active() {
            return false;
        }
        view <= self.until
    }
}
