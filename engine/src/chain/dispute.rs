//! L8: a turn on which honest replicas may have disagreed blames nobody.
//!
//! Faulty validators can complete a QC and hide it until a TC has formed too. If that QC puts a
//! command in force, the two can give the next turn to different leaders, whose proposals then
//! take each other's votes (S2). The chain does not show whether that happened, only where it could.

use std::collections::BTreeMap;

use borsh::{BorshDeserialize, BorshSerialize};

use super::standings::Standings;
use crate::committee::Committee;
use crate::primitives::{Members, ValidatorIndex, View};
use crate::types::{BlockContent, Command};

/// How many turns in a row one leader is excused. Without a limit, a faulty validator whose own
/// commands keep in step with the schedule could shield a dead one for good.
const MAX_EXCUSES: u8 = 4;

#[derive(Clone, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Dispute {
    /// Who is named by a command above the anchor's anchor, up to the anchor. A QC on another
    /// branch may still leave those commands out of force.
    pub lately_named: Members,
    /// The last view in dispute so far.
    until: View,
    /// How often each validator has been excused since it last proposed or was named by a command.
    excuses: BTreeMap<ValidatorIndex, u8>,
}

/// What the rule needs to know of a block's parent.
#[derive(Clone, Copy)]
pub(super) struct Parent<'a> {
    pub in_force: &'a Standings,
    pub named: Members,
    pub lately_named: Members,
}

impl Dispute {
    /// Whether the dummy at `view` blames nobody, if its leader `is_liable` otherwise. Call it for
    /// each dummy in turn, and then [`note_block`](Self::note_block).
    pub(super) fn excuses(
        &mut self,
        committee: &Committee,
        parent: Parent<'_>,
        view: View,
        is_liable: bool,
    ) -> bool {
        if !self.covers(committee, parent, view) || !is_liable {
            return false;
        }
        let count = self.excuses.entry(committee.leader(view)).or_default();
        *count = count.saturating_add(1);
        *count <= MAX_EXCUSES
    }

    pub(super) fn note_block(
        &mut self,
        committee: &Committee,
        parent: Parent<'_>,
        block: &BlockContent,
    ) {
        // The block's own view can put later ones in dispute.
        self.covers(committee, parent, block.view);
        let named = block.commands.iter().filter_map(Command::validator);
        named.chain([committee.leader(block.view)]).for_each(|one| _ = self.excuses.remove(&one));
    }

    /// Moves on to `view`, the next after `parent` or after the last call's, and tells whether it is
    /// in dispute. A turn of a validator that is skipped under only some of the tables is, and so
    /// is every view up to the one that another table gives in its place.
    fn covers(&mut self, committee: &Committee, parent: Parent<'_>, view: View) -> bool {
        for named in [parent.lately_named, parent.named] {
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
        view <= self.until
    }
}
