//! The events that a committed block gives.

use crate::api::Event;
use crate::chain::{Committed, DummyReason, Standings};
use crate::committee::Suspension;
use crate::io::Outbox;
use crate::types::Command;

/// Logs the misses and commands in a block. `before` are the standings after its parent.
pub(super) fn announce(
    committed: &Committed,
    before: &Standings,
    settings: &Suspension,
    outbox: &mut Outbox,
) {
    let (Committed { commit, block }, height) = (committed, committed.height());
    for dummy in commit.dummies.iter().filter(|dummy| dummy.reason == DummyReason::Missed) {
        let row = before.of(dummy.leader);
        outbox.event(Event::ProposalMissed {
            validator: dummy.leader,
            view: dummy.view,
            height,
            is_suspended: row.suspended,
            missed: dummy.missed,
            threshold: (settings.enabled && !row.suspended).then(|| row.threshold(settings)),
        });
    }
    for command in &block.commands {
        outbox.event(match *command {
            Command::Resume(validator) => Event::Resumed { validator, height },
            Command::Suspend(validator) => {
                let votes_owed = commit.state.after.of(validator).debt;
                Event::Suspended { validator, height, votes_owed }
            }
            Command::EndEpoch(_) => continue,
        });
    }
}
