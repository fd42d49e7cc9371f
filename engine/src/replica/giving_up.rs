//! The view timer, NEWVIEWs and TCs (P3, P4).

use std::sync::Arc;
use std::time::Duration;

use super::Replica;
use crate::api::{Event, NodeError, Offence, TimeoutReason};
use crate::crypto::Claim;
use crate::io::{Message, NewViewMessage};
use crate::primitives::{Members, ValidatorIndex, View};
use crate::tally::{Seen, Stage};
use crate::types::NewView;

impl Replica {
    pub(super) fn watch_deadline(&mut self) -> Result<(), NodeError> {
        let record = *self.notary.record();
        let mut abandon = None;
        if std::mem::take(&mut self.round.others_gave_up) {
            abandon = self.newviews.abandoned_above(self.round.entry.max(record.last_newview));
        }
        if !self.round.expired && self.clock.is_due(self.deadline()) {
            self.round.expired = true;
            abandon =
                abandon.max(Some(self.round.view.max(record.last_voted).max(record.last_newview)));
        }
        abandon.map_or(Ok(()), |view| self.give_up(view))
    }

    /// P3: a proposal moves the deadline to a moment that follows from the entry alone, so that
    /// the leader and the replicas stay aligned however late it comes.
    fn deadline(&self) -> Duration {
        let round = &self.round;
        let proposed =
            self.proposal_of_round().is_some_and(|seen| seen.block.entry() == round.entry);
        let timeouts = if proposed { 2 } else { 1 };
        let idle = if round.idle { self.timing.idle_interval } else { Duration::ZERO };
        round.entered + idle + round.timeout * timeouts
    }

    /// The proposal that this entry waits on. A faulty validator can sign one for any of its own
    /// views, so of the others only those count that L6 has not ruled out.
    pub(super) fn proposal_of_round(&self) -> Option<&Seen> {
        let expected = self.proposals.get(self.round.view).filter(|seen| {
            seen.block.entry() == self.round.entry || matches!(seen.stage, Stage::Invalid(_))
        });
        expected.or_else(|| {
            self.proposals.all().find(|seen| {
                seen.block.entry() == self.round.entry && !matches!(seen.stage, Stage::Invalid(_))
            })
        })
    }

    fn give_up(&mut self, view: View) -> Result<(), NodeError> {
        if view > self.notary.record().last_newview {
            self.health.timeouts += 1;
            let (leader, reason) = (self.committee.leader(view), self.timeout_reason());
            self.outbox.event(Event::ViewTimedOut { view, leader, reason });
        }
        self.notary.give_up(view, &self.highest, &mut self.outbox)
    }

    fn timeout_reason(&mut self) -> TimeoutReason {
        let Some(seen) = self.proposal_of_round() else {
            let has_parent = self.round.parent.is_some();
            return if has_parent {
                TimeoutReason::NoProposal
            } else {
                TimeoutReason::MissingParent
            };
        };
        let block = seen.block.clone();
        let obstacle = match seen.stage {
            Stage::Orphan => Some(TimeoutReason::MissingParent),
            Stage::Invalid(rule) => Some(TimeoutReason::InvalidProposal(rule)),
            Stage::Valid => self.obstacle(&block),
            Stage::Settled => None,
        };
        let everyone: Members = self.committee.indexes().collect();
        let silent = everyone.without(self.votes.voters(&block.reference()));
        obstacle.unwrap_or(TimeoutReason::TooFewVotes(silent))
    }

    /// Sends the last NEWVIEW, unless its view is closed.
    pub(super) fn send_newview(&mut self, to: Members) {
        let entry = self.highest.entry();
        if let Some(newview) = self.sent.newview.as_ref().filter(|own| own.signed.view > entry) {
            self.health.newviews_sent += u64::from(to == self.peers.members());
            let newview = NewViewMessage { last_vote: self.sent.vote, ..newview.clone() };
            self.outbox.send(to, Message::NewView(newview));
        }
    }

    pub(super) fn on_newview(
        &mut self,
        from: ValidatorIndex,
        newview: NewViewMessage,
    ) -> Result<(), Offence> {
        let NewViewMessage { signed, highest, last_vote } = newview;
        if signed.qc_view != highest.qc.view() {
            return Err(Offence::Certificate);
        }
        self.note_view(from, signed.view);
        if let Some(vote) = last_vote {
            self.on_vote(from, vote)?;
        }
        self.on_certificates(self.key_of(from), &highest, true)?;
        if signed.view > self.highest.entry() && self.newviews.is_news(from, &signed) {
            if !self.verifier.one(Claim::newview(from, &signed)) {
                return Err(Offence::Signature);
            }
            // Without the QC that it names, no leader could use a TC that holds this promise.
            self.learn_qc(&highest.qc)?;
            self.count_promise(from, signed);
        }
        Ok(())
    }

    pub(super) fn count_promise(&mut self, signer: ValidatorIndex, signed: NewView) {
        self.newviews.insert(signer, signed);
        self.round.others_gave_up = true;
        if let Some(tc) = self.newviews.tc_above(self.highest.entry()) {
            self.highest.raise_tc(&Arc::new(tc));
        }
    }
}
