//! The clock, the outbox and the allowance of memory, which all parts share.

use std::time::Duration;

use super::allowance::Allowance;
use crate::api::{NodeError, Offence};
use crate::committee::Committee;
use crate::io::{Clock, Now, Outbox, RequestId};
use crate::primitives::{PublicKey, ValidatorIndex, View};

pub(crate) struct Io {
    pub clock: Clock,
    pub outbox: Outbox,
    pub allowance: Allowance,
    notes: Vec<Note>,
    nonce: RequestId,
}

/// Something that a part came across, for the replica to pass on to another.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Note {
    /// A message that was taken earlier has turned out to be false.
    Offence(PublicKey, Offence),
    /// A validly signed proposal came.
    Proposal {
        leader: ValidatorIndex,
        entry: View,
    },
    TimedOut,
    NewViewBroadcast,
}

/// Why a message came to nothing.
#[derive(Debug)]
pub(crate) enum Fault {
    /// Its sender is to blame.
    Peer(Offence),
    /// It was true, and shows that this node must stop.
    Fatal(NodeError),
}

impl Io {
    /// `nonce` differs by far from every earlier start's.
    pub fn new(now: Now, committee: Committee, nonce: RequestId) -> Self {
        let (clock, outbox) = (Clock::new(now), Outbox::new(committee));
        Self { clock, outbox, allowance: Allowance::MOST, notes: Vec::new(), nonce }
    }

    /// The time on the monotonic clock.
    pub fn now(&self) -> Duration {
        self.clock.elapsed()
    }

    /// Gives the moment `delay` from now, at which there will be a step.
    pub fn wake_in(&mut self, delay: Duration) -> Duration {
        let at = self.now().saturating_add(delay);
        self.clock.wake_at(at);
        at
    }

    /// An id that no answer from before now can have.
    pub fn fresh_id(&mut self) -> RequestId {
        self.nonce = self.nonce.wrapping_add(1);
        self.nonce
    }

    pub fn note(&mut self, note: Note) {
        self.notes.push(note);
    }

    pub fn take_notes(&mut self) -> Vec<Note> {
        std::mem::take(&mut self.notes)
    }
}

impl From<Offence> for Fault {
    fn from(offence: Offence) -> Self {
        Self::Peer(offence)
    }
}

impl From<NodeError> for Fault {
    fn from(error: NodeError) -> Self {
        Self::Fatal(error)
    }
}
