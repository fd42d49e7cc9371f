//! What the layer needs of an application.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use super::context::ShardContext;
use crate::{BoxError, Bytes, Digest, Export, Gate, Height, Policy, Shard, Transaction};

/// The layer's part of a shard's state, as keys and values that mean nothing to the application.
pub type Records = BTreeMap<Vec<u8>, Vec<u8>>;

/// What a block did to the [`Records`]. `None` removes one.
pub type Changes = BTreeMap<Vec<u8>, Option<Vec<u8>>>;

/// What an application kept of its last [`commit`](ShardApplication::commit).
#[derive(Clone, Debug, Default)]
pub struct Stored {
    /// The block's height.
    pub height: Height,
    /// The root that it gave.
    pub root: Digest,
    /// All records as they were after that block.
    pub records: Records,
}

/// What a shard's application is told, in its place among the transactions.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Mail<'a> {
    /// Another shard sent this. It comes once, and after all that that shard sent here before.
    Message {
        /// The sender, which is proved.
        from: Shard,
        /// What it sent. A hostile shard may send anything.
        bytes: &'a [u8],
    },
    /// A message was not delivered and never will be, since its receiver has closed.
    Returned {
        /// This shard, or one that has closed into it and is the only witness.
        from: Shard,
        /// The shard that has closed. [`ShardContext::resolve`] gives its heir, once that is known.
        to: Shard,
        /// The message.
        bytes: &'a [u8],
    },
    /// An outbox that had refused a message has been trimmed.
    Room {
        /// Its receiver.
        to: Shard,
    },
    /// What another shard's [`state_for`](ShardApplication::state_for) gave. It is the first mail
    /// of a founded shard, and an heir gets it after all that the closed shard had sent it.
    State {
        /// The parent, or the shard that has closed.
        from: Shard,
        /// The state.
        bytes: &'a [u8],
    },
    /// What `state_for` has just given now belongs to the child or the heir: drop it here. For a
    /// shard that closes, this is the last mail.
    HandedOver {
        /// The child or the heir.
        to: Shard,
    },
    /// A founding or a closing will not happen, and nothing was given up. The heir declined, or the
    /// state was over [`MAX_STATE_BYTES`](crate::shards::MAX_STATE_BYTES).
    CalledOff {
        /// The child or the heir.
        to: Shard,
    },
}

/// The replicated state machine of one shard in a network of them.
///
/// For each block the layer calls [`begin`](Self::begin), then [`apply`](Self::apply) or
/// [`receive`](Self::receive) for each thing in it, and then [`commit`](Self::commit). Until a founded
/// shard has its first state, and once a shard has closed, it calls only `commit`.
///
/// The rules of [`Application`](crate::Application) hold: every method must be deterministic and
/// take any bytes. An error is a failure of this machine, and stops the node.
pub trait ShardApplication: Send + 'static {
    /// How much may wait for each other shard before [`ShardContext::send`] refuses more.
    const OUTBOX_BYTES: usize = 4 << 20;

    /// Comes before anything else in a block. An idle chain makes few blocks.
    fn begin(&mut self, _context: &mut ShardContext<'_>) -> Result<(), BoxError> {
        Ok(())
    }

    /// Applies a client's transaction, and may give it a reply.
    fn apply(
        &mut self,
        transaction: Transaction<'_>,
        context: &mut ShardContext<'_>,
    ) -> Result<Option<Bytes>, BoxError>;

    /// Takes what has come from another shard, or from the layer.
    fn receive(&mut self, mail: Mail<'_>, context: &mut ShardContext<'_>) -> Result<(), BoxError>;

    /// The first state of the child `to`, or all that the heir `to` should have. It is asked once
    /// that shard is ready, and [`Mail::HandedOver`] or [`Mail::CalledOff`] follows at once.
    fn state_for(&self, _to: Shard) -> Result<Vec<u8>, BoxError> {
        Ok(Vec::new())
    }

    /// Whether `shard` may close into this one. By default none may. One that may and then stalls
    /// keeps this one from closing, and from taking in another.
    fn inherits_from(&self, _shard: Shard) -> bool {
        false
    }

    /// Ends the block at `height`, and gives a hash of the application's own state.
    ///
    /// An application that keeps its state on disk stores `changes` in the same atomic write, and
    /// need not sync. One that keeps nothing ignores them.
    fn commit(&mut self, height: Height, changes: Changes) -> Result<Digest, BoxError>;

    /// What it has on disk. The layer asks once, at the start, and the chain is replayed from there.
    fn stored(&self) -> Result<Stored, BoxError> {
        Ok(Stored::default())
    }

    /// As [`Application::flush`](crate::Application::flush).
    fn flush(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    /// As [`Application::gate`](crate::Application::gate).
    fn gate(&self) -> Option<Gate> {
        None
    }

    /// As [`Application::policy`](crate::Application::policy). It never sees the layer's own
    /// transactions, which cost nothing and have the rank `u64::MAX`. Any other of that rank is refused.
    fn policy(&self) -> Option<Arc<dyn Policy>> {
        None
    }

    /// An application that can take snapshots answers `Some(self)`.
    fn snapshots(&mut self) -> Option<&mut dyn ShardSnapshots> {
        None
    }
}

/// As [`Snapshots`](crate::Snapshots). The layer puts its own records into each snapshot.
pub trait ShardSnapshots {
    /// Freezes the application's own state, without the records.
    ///
    /// # Errors
    /// They stop the node.
    fn export(&mut self) -> Result<Export, BoxError>;

    /// Replaces the state by the one at `height` that `bytes` hold, and any stored records by
    /// `records`, in one atomic write. It gives the root, computed from what was read.
    ///
    /// # Errors
    /// They stop the node.
    fn import(
        &mut self,
        height: Height,
        bytes: &mut dyn io::Read,
        records: Records,
    ) -> Result<Digest, BoxError>;
}
