//! Asking a quorum for its highest certificates as they are now.

use std::time::Duration;

use super::config::EpochConfig;
use super::io::Io;
use crate::io::{Message, RequestId};
use crate::primitives::{Members, ValidatorIndex, View};

/// Any quorum shares an honest member with the voters of any certificate. So once a quorum has
/// answered, the replica holds a QC as high as the justify of every block certified before it asked.
pub(crate) struct Poll {
    id: RequestId,
    answered: Members,
    /// The highest view in which any of them has voted.
    voted: View,
    last_sent: Option<Duration>,
}

impl Poll {
    pub fn new(io: &mut Io) -> Self {
        Self { id: io.fresh_id(), answered: Members::default(), voted: View(0), last_sent: None }
    }

    /// Counts this node, whose last vote was in the view `voted`, unless it has answered already.
    pub fn answer_as(&mut self, me: ValidatorIndex, voted: View) {
        if !self.answered.contains(me) {
            self.note_answer(me, self.id, voted);
        }
    }

    /// Once a quorum has answered: no block of a later view was certified when the poll began.
    pub fn voted(&self) -> View {
        self.voted
    }

    /// Asks those who have not answered, twice in a `timeout`, and tells whether a quorum has.
    pub fn run(&mut self, config: &EpochConfig, timeout: Duration, io: &mut Io) -> bool {
        if config.committee.is_quorum(self.answered) {
            return true;
        }
        if self.last_sent.is_none_or(|sent| io.clock.is_due(sent + timeout / 2)) {
            self.last_sent = Some(io.now());
            io.wake_in(timeout / 2);
            io.outbox.send(self.unanswered(config), Message::Poll(self.id));
        }
        false
    }

    pub fn unanswered(&self, config: &EpochConfig) -> Members {
        config.others.without(self.answered)
    }

    /// Counts an answer whose certificates have been taken.
    pub fn note_answer(&mut self, from: ValidatorIndex, id: RequestId, voted: View) {
        if id == self.id {
            self.answered.insert(from);
            self.voted = self.voted.max(voted);
        }
    }
}
