//! How an application tells transactions apart, ranks them and prices them.

use bytes::Bytes;

use crate::committee::Committee;
use crate::primitives::{Digest, Height, Transaction};

/// The rules of an application's mempool. With them each transaction has an id and one outcome, and
/// waits by rank. Without them a node orders what it is given, first come, first served.
///
/// [`id`](Self::id) and [`cost`](Self::cost) must be quick, depend on the bytes alone, and accept any
/// bytes. The checks may read the application's state, and never run on the protocol's task.
///
/// ```
/// use rota_engine::{Policy, Priority, Transaction};
///
/// /// The first byte is the fee.
/// struct Fees;
///
/// impl Policy for Fees {
///     fn check(&self, transaction: Transaction<'_>) -> Result<Priority, String> {
///         let fee = transaction.bytes.first().ok_or("it has no fee")?;
///         Ok(Priority::new((*fee).into()))
///     }
/// }
///
/// assert_eq!(Fees.check([9].as_slice().into()), Ok(Priority::new(9)));
/// ```
pub trait Policy: Send + Sync + 'static {
    /// Lets a transaction in, or gives the submitter a reason. It runs after the
    /// [`gate`](crate::Application::gate), on each node that the transaction passes through.
    ///
    /// # Errors
    /// The reason.
    fn check(&self, transaction: Transaction<'_>) -> Result<Priority, String>;

    /// Checks a waiting transaction again, after each block. It has passed [`check`](Self::check), so
    /// this can skip the signature. The transaction keeps its sender and sequence number.
    ///
    /// # Errors
    /// Why it is to be dropped.
    fn recheck(&self, transaction: Transaction<'_>) -> Result<Priority, String> {
        self.check(transaction)
    }

    /// A hash of all that decides the outcome, the signature included. Otherwise a faulty validator
    /// can have a forgery fail under the id of a sound transaction.
    fn id(&self, transaction: Transaction<'_>) -> Digest {
        Digest::of("rota transaction", &(transaction.kind, transaction.bytes))
    }

    /// The most that applying it can take, in a unit of the application's, such as gas.
    fn cost(&self, _transaction: Transaction<'_>) -> u64 {
        0
    }

    /// What an honest leader's block may cost under `committee`. Voters do not check it.
    fn max_block_cost(&self, _committee: &Committee) -> u64 {
        u64::MAX
    }

    /// Whether a reply of [`apply`](crate::Application::apply) is the transaction's one outcome. Say no
    /// to those after which it can still succeed, such as "its sequence number is not due".
    fn is_final(&self, _reply: &[u8]) -> bool {
        true
    }
}

/// Where a transaction stands in the queue.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Priority {
    pub(crate) rank: u64,
    /// Its sender and its sequence number.
    pub(crate) slot: Option<(Digest, u64)>,
    /// The sender's first sequence number that is not used.
    pub(crate) next: u64,
    pub(crate) is_local: bool,
}

impl Priority {
    /// A higher `rank` is served sooner and evicted later. Among equals the oldest goes first.
    pub fn new(rank: u64) -> Self {
        Self { rank, slot: None, next: 0, is_local: false }
    }

    /// Makes it number `sequence` of `sender`, whose first unused number in the state is `next`. It
    /// waits for those between. It replaces a waiting one of the same number and a lower rank.
    #[must_use]
    pub fn in_sequence(self, sender: Digest, sequence: u64, next: u64) -> Self {
        Self { slot: Some((sender, sequence)), next, ..self }
    }

    /// Has the validator that is given it order it itself, and hand it to no other. That suits what only
    /// this node's gate lets in. Each validator that is given it orders a copy. A follower, which can
    /// order nothing, hands it on as usual.
    #[must_use]
    pub fn local(self) -> Self {
        Self { is_local: true, ..self }
    }

    /// The rank that it was made with.
    pub fn rank(&self) -> u64 {
        self.rank
    }
}

/// What a node knows of the transaction with some [id](Policy::id).
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum TransactionStatus {
    /// It has not seen it, has dropped it, or has forgotten its outcome.
    Unknown,
    /// It has accepted it, and has yet to apply it.
    Pending,
    /// It has applied it.
    Applied {
        /// The block that ordered it.
        height: Height,
        /// What the application replied, if anything.
        reply: Option<Bytes>,
    },
}
