//! S6: noticing that the voting record is gone or stale, and waiting until it is safe to sign.

use std::time::Duration;

use super::Replica;
use super::poll::Poll;
use crate::api::{Event, Offence};
use crate::crypto::Claim;
use crate::io::Message;
use crate::primitives::{ValidatorIndex, View};
use crate::types::{BatchRef, Qc, Signed, Tc};

#[derive(Default)]
pub(super) struct Guard {
    pub poll: Option<Poll>,
    /// The validator can have signed nothing for a view above this.
    bound: Option<View>,
    /// Its highest vote that peers have shown.
    shown: View,
    /// Since when those with a link have made a quorum with it.
    completes_quorum: Option<Duration>,
}

impl Replica {
    pub(super) fn guard_record(&mut self) {
        let record = self.notary.record();
        if !record.lost || !self.is_open() || record.epoch != self.committee.epoch() {
            return;
        }
        if self.guard.bound.is_none() {
            let is_first = self.guard.poll.is_none();
            let mut poll = self.guard.poll.take().unwrap_or_else(|| self.new_poll());
            if self.run_poll(&mut poll) {
                // One entry that the quorum may not have heard of, and a vote from that entry.
                let reach = 2 * (self.committee.longest_skip() + 1);
                self.guard.bound = Some(View(self.highest.entry().0.saturating_add(reach)));
            } else {
                self.guard.poll = Some(poll);
            }
            if is_first || self.guard.bound.is_some() {
                self.outbox
                    .event(Event::WaitingToSign { bound: self.guard.bound, is_needed: false });
            }
        }

        // A QC past the end of an epoch says nothing of what was signed in the next.
        let is_usable =
            self.tree.state(&self.highest.qc.block).is_some_and(|state| state.end.is_none());
        let is_safe = self.guard.bound.is_some_and(|bound| self.highest.qc.view() > bound);
        if (self.is_overridden() || is_safe) && is_usable {
            let view = self.highest.qc.view().max(self.guard.shown);
            self.notary.recover(view, &self.highest, &mut self.outbox);
            self.guard = Guard::default();
            self.outbox.event(Event::SigningResumed);
        }
    }

    /// The override, too, waits for a quorum's links and gives the peers time to say what they know.
    fn is_overridden(&mut self) -> bool {
        let mut reachable = self.peers.connected();
        reachable.extend(self.me);
        if !self.options.sign_without_record
            || self.committee.weight_of(reachable) < self.committee.quorum()
        {
            self.guard.completes_quorum = None;
            return false;
        }
        let since = *self.guard.completes_quorum.get_or_insert(self.clock.elapsed());
        self.clock.is_due(since + self.timing.view_timeout)
    }

    /// What to tell the operator, if the validator is waiting.
    pub(super) fn waiting_to_sign(&self, is_stalled: bool) -> Option<Event> {
        let is_waiting = self.me.is_some() && self.notary.record().lost && self.is_open();
        is_waiting
            .then_some(Event::WaitingToSign { bound: self.guard.bound, is_needed: is_stalled })
    }

    /// Lets a validator that was started from an old backup find out before it signs.
    pub(super) fn show_own_vote(&mut self, voter: ValidatorIndex, vote: Signed) {
        if !self.drop_if_false(voter, vote) {
            self.outbox.send(voter, Message::YourVote(vote));
        }
    }

    pub(super) fn on_own_vote_shown(&mut self, vote: Signed) -> Result<(), Offence> {
        let Some(me) = self.me.filter(|_| vote.block.view > self.notary.record().last_voted) else {
            return Ok(());
        };
        if !self.verifier.one(Claim::vote(me, &vote)) {
            return Err(Offence::Signature);
        }
        self.guard.shown = self.guard.shown.max(vote.block.view);
        self.distrust_record();
        Ok(())
    }

    pub(super) fn look_for_own_vote(&mut self, qc: &Qc) {
        if self.me.is_some_and(|me| qc.signers.contains(me))
            && qc.view() > self.notary.record().last_voted
        {
            self.distrust_record();
        }
    }

    pub(super) fn look_for_own_promise(&mut self, tc: &Tc) {
        let own = tc.signers.iter().zip(&tc.newviews).find(|(signer, _)| Some(*signer) == self.me);
        if own.is_some_and(|(_, signed)| signed.view > self.notary.record().last_newview) {
            self.distrust_record();
        }
    }

    /// `payload` is committed, so honest voters have checked its signatures.
    pub(super) fn look_for_own_batch(&mut self, payload: &[BatchRef]) {
        let mut own = payload.iter().filter(|batch| Some(batch.author) == self.me);
        if own.any(|batch| batch.position >= self.notary.next_batch()) {
            self.distrust_record();
        }
    }

    fn distrust_record(&mut self) {
        if !self.notary.record().lost && !self.options.sign_without_record {
            self.notary.distrust_record(&self.highest, &mut self.outbox);
            self.outbox.event(Event::UnknownSignature);
        }
    }
}
