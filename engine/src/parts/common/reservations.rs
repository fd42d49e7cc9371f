//! S5: what the stored voting record counts as signed ahead of time.
//!
//! After a crash the validator signs nothing that it has reserved, so the one signature that it gives
//! before the crash needs no sync of its own. Votes and NEWVIEWs are never reserved.

use crate::io::{Held, Outbox, Stored, SyncId};
use crate::primitives::View;
use crate::safety::VotingRecord;

/// Each comes with the sync that makes it hold.
#[derive(Default)]
pub(super) struct Reservations {
    /// The view of an ordinary proposal.
    turn: Option<(View, SyncId)>,
    /// All further batches of an incarnation.
    incarnation: Option<(u64, SyncId)>,
}

impl Reservations {
    pub fn reserve_turn(&mut self, view: View, sync: SyncId) {
        self.turn = Some((view, sync));
    }

    pub fn has_turn_above(&self, proposed: View) -> bool {
        self.turn.is_some_and(|(view, _)| view > proposed)
    }

    pub fn release_turn(&mut self) {
        self.turn = None;
    }

    pub fn reserve_incarnation(&mut self, incarnation: u64, sync: SyncId) {
        if self.incarnation.is_none_or(|(reserved, _)| reserved < incarnation) {
            self.incarnation = Some((incarnation, sync));
        }
    }

    /// The record to store.
    pub fn added_to(&self, record: VotingRecord) -> VotingRecord {
        let turn = self.turn.map(|(view, _)| view).unwrap_or_default();
        let next = self.incarnation.map_or(0, |(incarnation, _)| incarnation + 1);
        VotingRecord {
            last_proposed: record.last_proposed.max(turn),
            incarnation: record.incarnation.max(next),
            ..record
        }
    }

    /// Puts what was `signed` into the outbox, behind the next sync unless it is reserved.
    pub fn hold(&mut self, signed: Held, outbox: &mut Outbox) {
        match &signed {
            Held::Proposal(own) if !own.is_early => {
                let turn = self.turn.filter(|(view, _)| *view == own.block.view);
                outbox.hold_unless(turn.map(|(_, sync)| sync), signed);
            }
            Held::Batch(own) => {
                outbox.write(Stored::Batch(own.clone()));
                let its = own.reference.position.incarnation;
                let reserved = self.incarnation.as_mut().filter(|(reserved, _)| *reserved == its);
                if !outbox.hold_unless(reserved.as_ref().map(|(_, sync)| *sync), signed) {
                    // No later batch may overtake it.
                    reserved.into_iter().for_each(|(_, sync)| *sync = outbox.next_sync());
                }
            }
            _ => outbox.hold(signed),
        }
    }
}
