//! Why a submission or a node fails.

use std::error::Error;
use std::sync::Arc;

use crate::chain::ForeignCommittee;
use crate::primitives::{BoxError, Digest, Height};

/// Why a submission has no receipt.
///
/// A follower passes on a validator's refusal, and cannot check it. Under a [`Policy`](crate::Policy) an
/// error speaks of this node's copy of a transaction: another node may have been given one too.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
pub enum SubmitError {
    /// Nothing was ordered.
    #[error("a submission needs at least one transaction")]
    Empty,
    /// Nothing was ordered.
    #[error("a transaction has {bytes} bytes, and max_transaction_bytes is {limit}")]
    TransactionTooLarge {
        /// Its size.
        bytes: usize,
        /// The committee's limit.
        limit: usize,
    },
    /// Nothing was ordered.
    #[error("the submission has {bytes} bytes, and the whole queue holds {limit}")]
    SubmissionTooLarge {
        /// Its size, with 4 bytes for each transaction.
        bytes: usize,
        /// The size of the queue.
        limit: usize,
    },
    /// Nothing was ordered. It may succeed later.
    #[error("the queue of transactions is full")]
    QueueFull,
    /// Nothing was ordered. Under a policy this also tells that one transaction was dropped after it
    /// had been accepted: the others go on, and `reason` says if a validator may still order it.
    #[error("transaction {place} was refused: {reason}")]
    Refused {
        /// Its place in the submission.
        place: usize,
        /// What the application said, or why the queue dropped it.
        reason: String,
    },
    /// Nothing was ordered.
    #[error("this node only follows the chain, and no validator took the submission from it")]
    NotAValidator,
    /// Some or all of it was not ordered, and never will be (E5).
    #[error(
        "the epoch ended first, and this node has left the committee, the limits have fallen or its signer refused a batch"
    )]
    NotOrdered,
    /// It may have been ordered, or may still be.
    #[error(
        "the outcome is not known: the node caught up from a snapshot, or the validator to which it \
         forwarded the submission did not account for it"
    )]
    Skipped,
    /// Some or all of it was not ordered, and never will be.
    #[error(
        "this validator's signer refused the submission's batch, or another process with its key took \
         its place"
    )]
    Displaced,
    /// It may still be ordered.
    #[error("the node stopped before the outcome was known")]
    Stopped,
}

/// Why a node did not start, stopped by itself, or cannot answer.
#[derive(Clone, Debug, thiserror::Error)]
#[non_exhaustive]
pub enum NodeError {
    /// [`Options::retain`](crate::Options::retain) is set, but nothing could ever be pruned.
    #[error("retain needs an application that can take snapshots")]
    RetainWithoutSnapshots,
    /// One of [`Options::peers`](crate::Options::peers) has a key that anyone could sign for.
    #[error("the key of the peer {0:?} is weak or is not an Ed25519 public key")]
    WeakKey(String),
    /// The list of peers would be longer than [`MAX_PEERS`](crate::MAX_PEERS).
    #[error("a node admits at most {limit} peers besides its committees, not {0}", limit = crate::api::MAX_PEERS)]
    TooManyPeers(usize),
    /// The block that was asked for is no longer held. The node runs on.
    #[error("the block is pruned: this node holds those from height {oldest} on")]
    Pruned {
        /// The first block that it holds.
        oldest: Height,
    },
    /// Too many wait at barriers already. The node runs on.
    #[error("too many reads are waiting for the committee")]
    Busy,
    /// The store was written under another key, or the chain has another committee than the one given.
    #[error("the chain belongs to {stored}, not to {given}")]
    ForeignData {
        /// What the store says.
        stored: String,
        /// What the node was started with.
        given: String,
    },
    /// A read, a write or a sync failed (S5), or gave something that was never written.
    #[error("storage failed: {0}")]
    Store(Arc<dyn Error + Send + Sync>),
    /// The signer refused.
    #[error("signing failed: {0}")]
    Signer(Arc<dyn Error + Send + Sync>),
    /// The application failed or panicked.
    #[error("the application failed: {0}")]
    Application(Arc<dyn Error + Send + Sync>),
    /// The application's state is not of this store's chain, or the store is an old copy.
    #[error("the application is at height {applied}, but the stored chain ends at {committed}")]
    ApplicationAhead {
        /// What the application reports.
        applied: Height,
        /// The last committed block in the store.
        committed: Height,
    },
    /// This node's execution differs from the committee's (X3).
    #[error(
        "execution diverged at height {height}: this node's root is {own} and the committee \
         certified {certified}; the application is not deterministic or its data is damaged"
    )]
    Diverged {
        /// The height of the two results.
        height: Height,
        /// This node's root.
        own: Digest,
        /// The committee's root.
        certified: Digest,
    },
    /// Certificates prove two different chains (S7).
    #[error(
        "the chain forks at height {0} or below: a peer has another certified history, so validators \
         were reset or restored from old data, or a third of the weight or more is faulty"
    )]
    Fork(Height),
    /// The network closed under the node.
    #[error("the network closed")]
    NetworkClosed,
    /// A part of the node panicked, or could not be started.
    #[error("the node failed: {0}")]
    Internal(String),
    /// The node was asked something after it had stopped.
    #[error("the node has stopped")]
    Stopped,
}

impl NodeError {
    /// Does `work`, and makes an error of any panic in it.
    pub(crate) fn catching<T>(
        on_panic: fn(String) -> Self,
        work: impl FnOnce() -> Result<T, Self>,
    ) -> Result<T, Self> {
        std::panic::catch_unwind(std::panic::AssertUnwindSafe(work)).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<&str>().copied();
            let text = text.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
            Err(on_panic(format!("it panicked: {}", text.unwrap_or("no message"))))
        })
    }

    pub(crate) fn store(error: impl Into<BoxError>) -> Self {
        Self::Store(error.into().into())
    }

    pub(crate) fn application(error: impl Into<BoxError>) -> Self {
        Self::Application(error.into().into())
    }
}

impl From<ForeignCommittee> for NodeError {
    fn from(ForeignCommittee { stored, given }: ForeignCommittee) -> Self {
        Self::ForeignData { stored, given }
    }
}
