//! The handle for the application's own messages.

use std::fmt;
use std::sync::Arc;

use bytes::Bytes;
use rota_engine::{Committee, Incoming, PublicKey, Roster, Shard};

use crate::peers::supervisor;
use crate::queues::limits::{MAX_MESSAGE_BYTES, MESSAGES};
use crate::state::context::Context;
use crate::state::mailbox::Mailbox;
use crate::util::lock;

/// What another node's application sent.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Message {
    /// The key that the link proved. It may be a follower's, or a faulty validator's.
    pub from: PublicKey,
    /// The message, whole.
    pub bytes: Bytes,
}

/// Why a message was not queued.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum MessageError {
    /// It is over [`MAX_MESSAGE_BYTES`].
    #[error("the message has {0} bytes, and the limit is {MAX_MESSAGE_BYTES}")]
    TooLarge(usize),
    /// No shard of this node and none of its contacts lists the key.
    #[error("the key {0} is in no shard of this node and in none of its contacts")]
    UnknownPeer(PublicKey),
    /// The shard is neither served nor among the contacts.
    #[error("shard {0} is neither served by this node nor among its contacts")]
    UnknownShard(Shard),
    /// There is no link to the peer at present.
    #[error("there is no link to that peer")]
    NotConnected,
    /// The peer is not taking messages as fast as they are sent.
    #[error("the queue for that peer is full")]
    Full,
    /// The transport has been closed.
    #[error("the transport is closed")]
    Closed,
}

/// Sends and receives the application's own messages, over the connections that consensus uses
/// and below votes and batches in priority. Clones share one inbox.
///
/// It reaches the peers of every joined shard, this node itself, and the validators of committees
/// given to [`add_contacts`](Self::add_contacts). A queued message is lost if its link breaks, so
/// send again until its effect shows.
#[derive(Clone)]
pub struct Messenger(pub(super) Arc<Context>);

impl Messenger {
    /// Links with the validators of a shard that this node does not serve, in place of that
    /// shard's earlier contacts. They must know this node too, by a shard or by a contact.
    pub fn add_contacts(&self, committee: &Committee) {
        let (shard, roster) = (committee.spec().shard, Roster::of(committee, &self.0.key));
        supervisor::change(&self.0, |registry| registry.contacts.insert(shard, roster));
    }

    /// Undoes [`add_contacts`](Self::add_contacts).
    pub fn remove_contacts(&self, shard: Shard) {
        supervisor::change(&self.0, |registry| registry.contacts.remove(&shard));
    }

    /// Queues `bytes` for the node with the key `to`, and returns at once.
    ///
    /// # Errors
    /// See [`MessageError`]. Nothing was sent then.
    pub fn send(&self, to: &PublicKey, bytes: impl Into<Bytes>) -> Result<(), MessageError> {
        let bytes = self.admit(bytes.into())?;
        if *to == self.0.key {
            let Mailbox { inbox, own } = &self.0.mailbox;
            let room = own.try_take(bytes.len()).ok_or(MessageError::Full)?;
            inbox.push(Incoming::Frame(*to, bytes), room, None);
            return Ok(());
        }
        let handle = self.0.registry.borrow().peers.get(to).cloned();
        let handle = handle.ok_or(MessageError::UnknownPeer(*to))?;
        let outbox = lock(&handle.outgoing_messages).clone().ok_or(MessageError::NotConnected)?;
        outbox.push(bytes, MESSAGES.queued).then_some(()).ok_or(MessageError::Full)
    }

    /// Sends `bytes` to each validator of `shard`, this node included if it is one, and says for
    /// how many it was queued.
    ///
    /// # Errors
    /// If the message is too large, the shard unknown or the transport closed.
    pub fn broadcast(&self, shard: Shard, bytes: impl Into<Bytes>) -> Result<usize, MessageError> {
        let bytes = self.admit(bytes.into())?;
        let of_shard = |roster: &&Roster| roster.committee.spec().shard == shard;
        let found =
            self.0.registry.borrow().rosters().find(of_shard).map(|it| it.committee.clone());
        let committee = found.ok_or(MessageError::UnknownShard(shard))?;
        let validators = committee.spec().validators.iter();
        Ok(validators.filter(|one| self.send(&one.key, bytes.clone()).is_ok()).count())
    }

    /// The next message from anyone, or `None` once the transport has closed. Cancel-safe.
    ///
    /// Messages that are not read hold their senders back, and never delay consensus.
    pub async fn receive(&self) -> Option<Message> {
        loop {
            // What is malformed is skipped: no honest sender gets it past `send`.
            if let Incoming::Frame(from, bytes) = self.0.mailbox.inbox.next().await? {
                return Some(Message { from, bytes });
            }
        }
    }

    fn admit(&self, bytes: Bytes) -> Result<Bytes, MessageError> {
        if bytes.len() > MAX_MESSAGE_BYTES {
            Err(MessageError::TooLarge(bytes.len()))
        } else if self.0.registry.borrow().closed {
            Err(MessageError::Closed)
        } else {
            Ok(bytes)
        }
    }
}

impl fmt::Debug for Messenger {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Messenger").field("key", &self.0.key).finish_non_exhaustive()
    }
}
