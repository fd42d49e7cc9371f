//! What a driver tells a replica.

use std::time::Duration;

use super::damage::Damage;
use super::intake::{Checked, Screened};
use super::job::Executed;
use super::message::{Message, RequestId};
use super::outbox::{SyncId, Ticket};
use super::task::TaskDone;
use crate::api::{Lane, Offence, Peer, SignError};
use crate::primitives::{Epoch, PublicKey, Signature};

/// A step that comes this long after the last [`Input::Received`] must follow fresh ones.
pub(crate) const COUNT_INTERVAL: Duration = Duration::from_millis(50);

/// How often a driver gives [`Input::Distance`].
pub(crate) const DISTANCE_INTERVAL: Duration = Duration::from_secs(1);

/// Something that happened to a replica.
#[derive(Debug)]
pub(crate) enum Input {
    Message(PublicKey, Epoch, Message),
    /// A peer sent something that never became a message.
    Offence(PublicKey, Offence),
    Connected(PublicKey),
    Disconnected(PublicKey),
    /// How many bytes of a bulk lane have come from a peer, as `Network::received` counts them.
    Received(PublicKey, Lane, u64),
    /// The shortest recent round trip to a peer.
    Distance(PublicKey, Duration),
    /// Whether the peer answered at this address.
    Probed(PublicKey, String, bool),
    Submit(Ticket, Screened),
    Checked(Checked),
    /// Someone waits until all that is committed anywhere by now has been applied here.
    Barrier(Ticket),
    Synced(SyncId),
    Signed(RequestId, Result<Signature, SignError>),
    Executed(Box<Executed>),
    TaskDone(TaskDone),
    /// A read of the store has failed.
    Damaged(Damage),
    /// The operator's peers, in place of those so far.
    Peers(Vec<Peer>),
    /// The key that this node's host holds in order to go on under it (E8).
    NextKey(Option<PublicKey>),
    /// The node is to stop. It signs nothing more, and says goodbye once what it has signed is sent.
    Stop,
}
