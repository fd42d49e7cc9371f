//! S6: a validator whose voting record is gone or stale signs nothing until that is safe.

use std::time::Duration;

use super::block_store::BlockStore;
use crate::api::{Event, Offence};
use crate::crypto::Claim;
use crate::io::RequestId;
use crate::parts::common::{EpochConfig, Io, Notary, Poll};
use crate::primitives::{Members, ValidatorIndex, View};
use crate::types::{BatchRef, Signed};

const LOG_INTERVAL: Duration = Duration::from_secs(10);

pub(super) struct Recovery {
    config: EpochConfig,
    /// The operator's `sign_without_record`.
    is_overridden: bool,
    wait: Wait,
}

#[derive(Default)]
struct Wait {
    poll: Option<Poll>,
    /// When to say next who has not answered it.
    next_log: Option<Duration>,
    /// The validator can have signed nothing for a view above this.
    bound: Option<View>,
    /// Its highest vote that peers have shown.
    shown: View,
    /// Since when those with a link have made a quorum with it.
    has_quorum_since: Option<Duration>,
}

impl Recovery {
    pub fn new(config: EpochConfig, is_overridden: bool) -> Self {
        Self { config, is_overridden, wait: Wait::default() }
    }

    /// The view above which it needs a QC, once a quorum has answered its poll.
    pub fn bound(&self) -> Option<View> {
        self.wait.bound
    }

    pub fn note_answer(&mut self, from: ValidatorIndex, id: RequestId, voted: View) {
        self.wait.poll.iter_mut().for_each(|poll| poll.note_answer(from, id, voted));
    }

    /// Polls the others for how far it can have got, and signs again after a QC above that.
    pub fn step(
        &mut self,
        notary: &mut Notary,
        store: &BlockStore,
        connected: Members,
        timeout: Duration,
        io: &mut Io,
    ) {
        assert!(notary.record().lost, "only a lost record is recovered");
        let (wait, highest) = (&mut self.wait, store.highest());
        if wait.bound.is_none() {
            let is_first = wait.poll.is_none();
            if wait.poll.get_or_insert_with(|| Poll::new(io)).run(&self.config, timeout, io) {
                // One entry that the quorum may not have heard of, a vote from that entry, and an early
                // proposal on the block of that vote.
                let reach = 3 * (self.config.committee.longest_skip() + 1);
                wait.bound = Some(View(highest.entry().0.saturating_add(reach)));
                wait.poll = None;
            }
            if is_first || wait.bound.is_some() {
                io.outbox.event(Event::WaitingToSign { bound: wait.bound, is_needed: false });
            }
        }

        if let Some(poll) = wait.poll.as_ref().filter(|_| self.config.me.is_some())
            && io.clock.is_due(*wait.next_log.get_or_insert(io.now() + LOG_INTERVAL))
        {
            wait.next_log = Some(io.wake_in(LOG_INTERVAL));
            let silent = poll.unanswered(&self.config);
            // The others may be too few for a quorum, although all have answered.
            if !silent.is_empty() {
                io.outbox.event(Event::PollUnanswered(silent));
            }
        }

        // A QC past the end of an epoch says nothing of what was signed in the next.
        let is_usable =
            store.tree().state(&highest.qc.block).is_some_and(|state| state.end.is_none());
        let is_safe = wait.bound.is_some_and(|bound| highest.qc.view() > bound);
        if (self.is_override_due(connected, io) || is_safe) && is_usable {
            let Wait { shown, .. } = std::mem::take(&mut self.wait);
            notary.recover(highest.qc.view().max(shown), highest, &mut io.outbox);
            io.outbox.event(Event::SigningResumed);
        }
    }

    /// The override, too, waits for a quorum's links and gives the peers time to say what they know.
    fn is_override_due(&mut self, connected: Members, io: &mut Io) -> bool {
        if !self.is_overridden || !self.config.is_quorum_with_me(connected) {
            self.wait.has_quorum_since = None;
            return false;
        }
        let since = *self.wait.has_quorum_since.get_or_insert(io.now());
        io.clock.is_due(since + self.config.timing.view_timeout)
    }

    /// A peer shows this validator its last vote, so that an old backup is found out before it signs.
    pub fn on_own_vote(
        &mut self,
        vote: Signed,
        notary: &mut Notary,
        store: &mut BlockStore,
        io: &mut Io,
    ) -> Result<(), Offence> {
        let Some(me) = self.config.me.filter(|_| vote.block.view > notary.record().last_voted)
        else {
            return Ok(());
        };
        if !store.verifier().one(Claim::vote(me, &vote)) {
            return Err(Offence::Signature);
        }
        self.wait.shown = self.wait.shown.max(vote.block.view);
        self.distrust(notary, store, io);
        Ok(())
    }

    /// A vote or a NEWVIEW of its own in a certificate, which the record does not know, makes it lost.
    pub fn check_certificates(&self, notary: &mut Notary, store: &mut BlockStore, io: &mut Io) {
        let (own, record) = (store.take_own_signatures(), notary.record());
        if own.vote > record.last_voted || own.newview > record.last_newview {
            self.distrust(notary, store, io);
        }
    }

    /// So does a batch. `payload` is committed, so honest voters have checked its signatures.
    pub fn check_payload(
        &self,
        payload: &[BatchRef],
        notary: &mut Notary,
        store: &BlockStore,
        io: &mut Io,
    ) {
        let mut own = payload.iter().filter(|batch| Some(batch.author) == self.config.me);
        if own.any(|batch| batch.position >= notary.next_batch()) {
            self.distrust(notary, store, io);
        }
    }

    fn distrust(&self, notary: &mut Notary, store: &BlockStore, io: &mut Io) {
        if !notary.record().lost && !self.is_overridden {
            notary.distrust_record();
            if !store.is_adrift() {
                notary.write_distrust(store.highest(), &mut io.outbox);
            }
            io.outbox.event(if notary.has_twin() {
                Event::KeyInUse
            } else {
                Event::UnknownSignature
            });
        }
    }

    #[cfg(any(test, feature = "sim"))]
    pub fn set_override(&mut self) {
        self.is_overridden = true;
    }
}
