//! Following the highest certificates, and helping others to (P2, P5, P6).

use std::sync::Arc;
use std::time::Duration;

use super::Replica;
use crate::api::{NodeError, Offence};
use crate::io::Message;
use crate::primitives::{Members, PublicKey, ValidatorIndex, View};
use crate::safety::is_valid_entry;
use crate::types::{BlockRef, Certificates, Qc};

/// The time from one entry to the next.
pub(super) struct Round {
    pub entry: View,
    pub entered: Duration,
    /// The certified block from which the next three fields follow. While it is missing they hold
    /// cautious guesses.
    pub parent: Option<BlockRef>,
    /// The view that L6 gives.
    pub view: View,
    /// T (P3).
    pub timeout: Duration,
    /// Whether the leader may wait for something to order (P8).
    pub idle: bool,
    /// Whether the deadline has passed.
    pub expired: bool,
    /// Whether a NEWVIEW has been counted since P4 was last considered.
    pub others_gave_up: bool,
    last_broadcast: Duration,
    /// The view of the highest QC that has been passed on.
    passed_qc: Option<View>,
    /// Whether a peer has been seen in a later view since P6 was last considered.
    outrun: bool,
    /// Who has been asked for certificates under P6.
    asked: Members,
}

impl Round {
    pub fn new(entry: View, now: Duration, timeout: Duration) -> Self {
        Self {
            entry,
            entered: now,
            parent: None,
            view: entry.next(),
            timeout,
            idle: true,
            expired: false,
            others_gave_up: true,
            last_broadcast: now,
            passed_qc: None,
            outrun: true,
            asked: Members::default(),
        }
    }
}

impl Replica {
    pub(super) fn on_certificates(
        &mut self,
        from: PublicKey,
        theirs: &Certificates,
        ask: bool,
    ) -> Result<(), Offence> {
        if theirs.entry() > self.highest.entry() {
            self.learn_certificates(theirs)?;
        } else {
            self.learn_qc_if_useful(&theirs.qc)?;
        }
        if ask {
            self.help_if_behind(from, theirs);
        }
        Ok(())
    }

    /// Verifies both certificates, and moves on if they are higher.
    pub(super) fn learn_certificates(&mut self, theirs: &Certificates) -> Result<(), Offence> {
        let hold = is_valid_entry(theirs)
            && self.verifier.qc(&theirs.qc)
            && theirs.tc.as_ref().is_none_or(|tc| self.verifier.tc(tc));
        if !hold {
            return Err(Offence::Certificate);
        }
        self.take_qc(&theirs.qc);
        if let Some(tc) = &theirs.tc {
            self.highest.raise_tc(tc);
            self.look_for_own_promise(tc);
        }
        Ok(())
    }

    /// Spends no signature check on a QC that would tell nothing new.
    pub(super) fn learn_qc_if_useful(&mut self, qc: &Arc<Qc>) -> Result<(), Offence> {
        let useful = qc.view() > self.highest.qc.view()
            || self.tree.node(&qc.block).is_some_and(|node| node.qc.is_none());
        if useful { self.learn_qc(qc) } else { Ok(()) }
    }

    pub(super) fn learn_qc(&mut self, qc: &Arc<Qc>) -> Result<(), Offence> {
        if !self.verifier.qc(qc) {
            return Err(Offence::Certificate);
        }
        self.take_qc(qc);
        Ok(())
    }

    fn take_qc(&mut self, qc: &Arc<Qc>) {
        self.highest.raise_qc(qc);
        self.tree.certify(qc);
        self.look_for_own_vote(qc);
    }

    /// P5: a higher QC matters under the same entry too, since it can change the leader.
    fn help_if_behind(&mut self, peer: PublicKey, theirs: &Certificates) {
        if theirs.entry() < self.highest.entry() || theirs.qc.view() < self.highest.qc.view() {
            self.outbox.send_to(
                vec![peer],
                Message::Certificates { highest: self.highest.clone(), ask: false },
            );
        }
    }

    /// P6: notes that a message of any kind shows `peer` to be in `view`.
    pub(super) fn note_view(&mut self, peer: ValidatorIndex, view: View) {
        self.peers.note_view(peer, view);
        self.round.outrun |= view > self.round.view;
    }

    /// P2: brings the round up to date with the highest certificates, and passes them on.
    pub(super) fn follow_certificates(&mut self) -> Result<(), NodeError> {
        let (entry, certified) = (self.highest.entry(), self.highest.qc.block);
        let entered = entry > self.round.entry;
        if entered {
            self.round = Round::new(entry, self.clock.elapsed(), self.round.timeout);
        }

        if self.round.parent != Some(certified) {
            self.tree.certify(&self.highest.qc);
            let round = &mut self.round;
            if let Some(state) = self.tree.state(&certified) {
                self.results.compare(&state.result)?;
                round.parent = Some(certified);
                round.view = state.in_force.next_view(&self.committee, entry);
                round.timeout = state.view_timeout(&self.committee, &self.timing, entry);
                round.idle = state.is_idle(&self.committee);
            } else {
                (round.parent, round.view, round.idle) = (None, entry.next(), true);
            }
        }

        if self.round.passed_qc.replace(certified.view) != Some(certified.view)
            && let Some(me) = self.me.filter(|_| self.is_open())
        {
            if self.round.parent.is_none() || (entered && self.highest.tc.is_some()) {
                self.send_certificates(self.peers.members(), self.highest.tc.is_some());
            } else if self
                .proposals
                .get(self.round.view)
                .is_none_or(|seen| seen.block.parent() != certified)
            {
                let leader = Members::from(self.committee.leader(self.round.view));
                self.send_certificates(leader.without(me), false);
            }
            // Followers get nothing else unasked. They fetch what a certificate shows them to lack.
            let news = Message::Certificates { highest: self.highest.clone(), ask: false };
            self.outbox.send_to(self.peers.guests().to_vec(), news);
        }
        Ok(())
    }

    /// P5 and P6.
    pub(super) fn keep_in_step(&mut self) {
        if !self.is_open() {
            return;
        }
        if self.clock.is_due(self.round.last_broadcast + self.round.timeout) {
            self.round.last_broadcast = self.clock.elapsed();
            self.clock.wake_at(self.round.last_broadcast + self.round.timeout);
            self.rebroadcast(self.peers.members());
            let ask = Message::Certificates { highest: self.highest.clone(), ask: true };
            self.outbox.send_to(self.peers.guests().to_vec(), ask);
        }
        if std::mem::take(&mut self.round.outrun) {
            let ahead = self.peers.seen_after(self.round.view);
            if self.committee.exceeds_third(self.committee.weight_of(ahead)) {
                self.send_certificates(ahead.without(self.round.asked), true);
                self.round.asked.extend(ahead.iter());
            }
        }
    }

    /// P5: sends again all that others may need to get past this entry.
    pub(super) fn rebroadcast(&mut self, to: Members) {
        self.send_certificates(to, true);
        let entry = self.highest.entry();
        if let Some(own) = self.sent.proposal.as_ref().filter(|own| own.block.view > entry) {
            self.outbox.send(to, Message::Proposal(own.clone()));
        }
        if let Some(vote) = self.sent.vote {
            self.outbox.send(to, Message::Vote(vote));
        }
        self.send_newview(to);
    }

    fn send_certificates(&mut self, to: Members, ask: bool) {
        self.outbox.send(to, Message::Certificates { highest: self.highest.clone(), ask });
    }
}
