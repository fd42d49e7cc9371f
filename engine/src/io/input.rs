//! What a driver tells a replica.

use super::job::Executed;
use super::message::Message;
use super::outbox::{SyncId, Ticket};
use super::task::TaskDone;
use crate::api::Offence;
use crate::primitives::{Epoch, PublicKey, Transactions};

/// Something that happened to a replica.
#[derive(Debug)]
pub(crate) enum Input {
    Message(PublicKey, Epoch, Message),
    /// A peer sent something that never became a message.
    Offence(PublicKey, Offence),
    Connected(PublicKey),
    Disconnected(PublicKey),
    Submit(Ticket, Transactions),
    /// Someone waits until all that is committed anywhere by now has been applied here.
    Barrier(Ticket),
    Synced(SyncId),
    Executed(Box<Executed>),
    TaskDone(TaskDone),
}
