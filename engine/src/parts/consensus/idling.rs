//! P8: a chain with nothing to do makes no blocks, and anyone who needs one wakes the leader.

use std::time::Duration;

use super::state::Consensus;
use crate::chain::ChainState;
use crate::io::Message;
use crate::parts::common::Io;
use crate::primitives::{Members, View};

/// A leader sees most needs by itself. It gets this part of a view timeout for that.
const PATIENCE_DIVISOR: u32 = 8;
/// A member's turn is near if it comes within this many rounds of the committee.
const NEAR_ROUNDS: usize = 4;

impl Consensus {
    /// The state after the certified block, if it is here and the leader may be waiting.
    pub fn resting_on(&self) -> Option<&ChainState> {
        self.parent().map(|parent| &**parent).filter(|_| self.pacemaker.is_asleep())
    }

    /// Whether this node waits for no block, and hears a quorum that could make one.
    pub fn is_at_rest(&self, now: Duration) -> bool {
        self.is_open
            && self.resting_on().is_some()
            && !self.pacemaker.has_need()
            && self.presence.hears_quorum(now)
    }

    /// Whether consensus itself needs a child of `parent`: to carry evidence, to vote on while this
    /// validator is suspended, or to get past what it may have signed (S6).
    pub fn needs_block(&self, parent: &ChainState) -> bool {
        let is_suspended = self.signer().is_some_and(|me| parent.after.of(me).suspended);
        is_suspended
            || self.waiting_to_sign().flatten().is_some()
            || (self.config.me.is_some() && self.evidence.is_waiting())
    }

    /// Ends the leader's wait once this node has had a need for a while, or a peer has said that it has.
    ///
    /// The deadline counts from the moment at which this node tells the leader, so that no honest leader
    /// is blamed for a need that it could not see.
    pub fn wake_leader(&mut self, has_need: bool, io: &mut Io) {
        let round = self.pacemaker.round();
        let is_asked = self.wake_asked.take() == Some(round.entry);
        // Without the parent, any member could pass for the leader.
        if round.has_parent && self.has_proposal() {
            self.pacemaker.wake(io.now());
        }
        if !self.is_open || !self.pacemaker.is_asleep() {
            return;
        }
        // In a large committee, a new link may have started the leader's wait again.
        let is_overdue = self.config.is_large() && io.clock.is_due(round.proposal_due);
        let has_need = (has_need || ((!round.has_parent || is_overdue) && self.signer().is_some()))
            && !self.presence.is_linking(io);
        let patience = self.config.timing.view_timeout / PATIENCE_DIVISOR;
        let since = self.pacemaker.note_need(has_need, io.now());
        if is_asked || since.is_some_and(|since| io.clock.is_due(since + patience)) {
            self.pacemaker.wake(io.now());
            let leader = self.config.committee.leader(round.view);
            let to = match self.config.me {
                Some(me) if is_asked && round.has_parent => Members::from(leader).without(me),
                _ => self.config.others,
            };
            io.outbox.send(to, Message::Wake(self.store.highest().clone()));
        }
    }

    /// Whether a few more blocks would get an absent validator suspended. Only a leader asks, since a
    /// peer that is silent to one node alone is never suspended.
    pub(super) fn is_suspension_near(&self, parent: &ChainState, io: &mut Io) -> bool {
        let (committee, timeout) = (&self.config.committee, self.pacemaker.round().timeout);
        let has_turn = |member| {
            let views = (parent.block.view.0..).take(NEAR_ROUNDS * committee.size());
            views.map(View).any(|view| committee.leader(view) == member)
        };
        committee.spec().suspension.enabled
            && self.config.others.iter().any(|member| {
                !parent.after.of(member).suspended
                    && self.presence.absence(member, timeout, io).is_some()
                    && committee.is_under_third(
                        parent.after.suspended_weight(committee) + committee.weight(member),
                    )
                    && has_turn(member)
            })
    }
}
