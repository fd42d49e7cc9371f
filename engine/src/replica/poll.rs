//! Asking a quorum for its highest certificates as they are now.

use std::time::Duration;

use super::Replica;
use crate::api::Offence;
use crate::io::{Message, RequestId};
use crate::primitives::{Members, PublicKey, ValidatorIndex};
use crate::types::Certificates;

/// Any quorum shares an honest member with the voters of any certificate. So once a quorum has
/// answered, the replica holds a QC as high as the justify of every block certified before it asked.
pub(super) struct Poll {
    id: RequestId,
    answered: Members,
    last_sent: Option<Duration>,
}

impl Replica {
    pub(super) fn new_poll(&mut self) -> Poll {
        self.nonce = self.nonce.wrapping_add(1);
        Poll { id: self.nonce, answered: self.signer().into_iter().collect(), last_sent: None }
    }

    /// Asks those who have not answered, now and then, and tells whether a quorum has.
    pub(super) fn run_poll(&mut self, poll: &mut Poll) -> bool {
        if self.committee.weight_of(poll.answered) >= self.committee.quorum() {
            return true;
        }
        let period = self.round.timeout / 2;
        if poll.last_sent.is_none_or(|sent| self.clock.is_due(sent + period)) {
            poll.last_sent = Some(self.clock.elapsed());
            self.clock.wake_at(self.clock.elapsed() + period);
            self.outbox.send(self.peers.members().without(poll.answered), Message::Poll(poll.id));
        }
        false
    }

    /// A validator that has lost its record has lost its certificates too, and cannot vouch.
    pub(super) fn answer_poll(&mut self, peer: PublicKey, id: RequestId) {
        if self.signer().is_some() {
            self.outbox.send_to(vec![peer], Message::PollAnswer(id, self.highest.clone()));
        }
    }

    pub(super) fn on_poll_answer(
        &mut self,
        from: ValidatorIndex,
        id: RequestId,
        theirs: &Certificates,
    ) -> Result<(), Offence> {
        self.on_certificates(self.key_of(from), theirs, false)?;
        let polls = [self.guard.poll.as_mut(), self.barriers.poll.as_mut()];
        for poll in polls.into_iter().flatten().filter(|poll| poll.id == id) {
            poll.answered.insert(from);
        }
        Ok(())
    }
}
