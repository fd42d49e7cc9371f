//! Which part gets a submission, and how it goes from there to the mempool.

use std::sync::Arc;
use std::time::Duration;

use super::state::{Replica, chain};
use crate::api::{Offence, Policy, SubmitError, TransactionStatus};
use crate::committee::Committee;
use crate::io::{Checked, Executed, Forwarded, Handed, Intake, Output, Screened, Ticket};
use crate::parts::queue::Queue;
use crate::parts::relay::{Forwarder, Sessions};
use crate::primitives::{Digest, Height, PublicKey};

/// What stands before the mempool.
pub(super) enum Front {
    /// The application has no policy.
    Relay(Box<(Forwarder, Sessions)>),
    Queue(Box<Queue>),
}

impl Front {
    pub fn new(policy: Option<Arc<dyn Policy>>, committee: &Committee, applied: Height) -> Self {
        match policy {
            Some(policy) => Self::Queue(Box::new(Queue::new(policy, committee, applied))),
            None => Self::Relay(Box::default()),
        }
    }

    pub fn begin_epoch(&mut self, committee: &Committee) {
        if let Self::Queue(queue) = self {
            queue.begin_epoch(committee);
        }
    }

    pub fn on_link(&mut self, peer: &PublicKey) {
        if let Self::Relay(relay) = self {
            relay.0.on_link(peer);
        }
    }

    /// The validator to which writes from this node's time as a follower are still on their way.
    pub fn forwarding_to(&self) -> Option<PublicKey> {
        match self {
            Self::Relay(relay) => relay.0.sending_to(),
            Self::Queue(_) => None,
        }
    }

    pub fn on_executed(&mut self, executed: &mut Executed) {
        let (height, is_restored) = (executed.result.height, executed.restored.is_some());
        match self {
            _ if executed.is_superseded => {}
            Self::Relay(relay) => {
                relay.0.on_executed(height, std::mem::take(&mut executed.watched))
            }
            Self::Queue(queue) => {
                queue.on_executed(height, std::mem::take(&mut executed.ordered), is_restored);
            }
        }
    }
}

impl Replica {
    /// What the last step asks for besides its outputs. It has to be done before them.
    pub fn take_intake(&mut self) -> Vec<Intake> {
        self.io.outbox.take_intake()
    }

    /// `now` is on the monotonic clock.
    pub fn transaction(&self, id: &Digest, now: Duration) -> TransactionStatus {
        match &self.front {
            Front::Relay(_) => TransactionStatus::Unknown,
            Front::Queue(queue) => queue.status(id, now),
        }
    }

    pub(super) fn on_submit(&mut self, ticket: Ticket, submission: Screened) {
        let Self { io, membership, mempool, .. } = self;
        let chain = chain(&self.consensus, membership);
        match (submission, &mut self.front) {
            (Screened::Plain(all), _) if membership.is_validator() => {
                mempool.submit(ticket, all, chain.links, io);
            }
            (Screened::Plain(all), Front::Relay(relay)) => {
                if let Err(refusal) = relay.0.submit(ticket, all, chain, io) {
                    io.outbox.push(Output::Answer(ticket, Err(refusal)));
                }
            }
            (Screened::Each(all), Front::Queue(queue)) => queue.submit(ticket, all, chain, io),
            _ => unreachable!("the driver screens with the replica's policy"),
        }
    }

    /// A peer whose application differs in having a policy is ignored, and goes on to another.
    pub(super) fn on_forwarded(&mut self, from: PublicKey, message: Forwarded) {
        let (Front::Relay(relay), config) = (&mut self.front, self.membership.config()) else {
            return;
        };
        match message {
            Forwarded::Opened { .. }
            | Forwarded::Answers { .. }
            | Forwarded::Polled { .. }
            | Forwarded::Closed(_) => {
                relay.0.on_message(from, message, &mut self.io);
            }
            // A leaver could not see what became of its writes.
            _ if !self.membership.may_read(&from, config.epoch()) => {}
            _ => relay.1.on_message(from, message, config.link_period(), &mut self.io),
        }
    }

    pub(super) fn on_handed(&mut self, from: PublicKey, message: Handed) -> Result<(), Offence> {
        let chain = chain(&self.consensus, &self.membership);
        match &mut self.front {
            Front::Queue(queue) if self.membership.may_read(&from, chain.config.epoch()) => {
                queue.on_message(from, message, chain, &mut self.io)
            }
            _ => Ok(()),
        }
    }

    pub(super) fn on_checked(&mut self, checked: Checked) {
        let Self { io, mempool, .. } = self;
        let chain = chain(&self.consensus, &self.membership);
        // Peers are better off with another validator than with one that cannot order now.
        let can_order = chain.is_signing && !self.sync.is_far_behind();
        match (checked, &mut self.front) {
            (Checked::New(all), Front::Relay(relay)) => {
                let queue = |ticket, all, io: &_| match can_order {
                    true => mempool.place(ticket, all, chain.links, io),
                    false => Err(SubmitError::NotAValidator),
                };
                relay.1.on_checked(all, queue, io);
            }
            (Checked::New(all), Front::Queue(queue)) => queue.on_checked(all, can_order, chain, io),
            (Checked::Again(all), Front::Queue(queue)) => queue.on_rechecked(all, chain, io),
            (Checked::Again(_), Front::Relay(_)) => unreachable!("only a queue checks again"),
        }
    }

    /// Answers what applied blocks have settled, and gives the mempool what is due.
    pub(super) fn step_intake(&mut self) {
        let Self { io, mempool, execution, .. } = self;
        let chain = chain(&self.consensus, &self.membership);
        let is_sure = execution.disagreement().is_none();
        match &mut self.front {
            Front::Relay(relay) => {
                let (forwarder, sessions) = &mut **relay;
                mempool.take_placed().for_each(|(ticket, spans)| sessions.on_placed(ticket, spans));
                sessions.step(io);
                forwarder.step(if is_sure { execution.applied() } else { Height(0) }, chain, io);
            }
            Front::Queue(queue) => {
                mempool
                    .take_placed()
                    .for_each(|(ticket, spans)| queue.on_placed(ticket, spans.err()));
                queue.step(is_sure, chain, io);
                if chain.is_signing
                    && queue.has_ready()
                    && let Some((ticket, all)) = queue.take(mempool.room(chain, io), io)
                    && let Err(refusal) = mempool.place(ticket, all, chain.links, io)
                {
                    queue.on_placed(ticket, Some(refusal));
                }
                queue.flush(io);
            }
        }
    }
}
