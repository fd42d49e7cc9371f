//! What the engine needs of an application, and what it gives it.

use std::collections::BTreeMap;
use std::io;
use std::ops::Range;
use std::sync::Arc;

use bytes::Bytes;

use super::context::Context;
use super::network::Peer;
use super::policy::Policy;
use crate::chain::BlockSummary;
use crate::primitives::{BoxError, Digest, Height, Transaction};
use crate::types::Batch;

/// The replicated state machine. It runs on a thread of its own, so it never delays a vote.
///
/// That thread has entered the node's tokio runtime, as has the one that runs an [`Export`]. So
/// `Handle::current().block_on(..)` awaits a database of the application's own.
///
/// ```
/// use rota_engine::*;
///
/// /// Adds up transactions of one byte, and tells each submitter the sum.
/// #[derive(Default)]
/// struct Sum(Height, u64);
///
/// impl Application for Sum {
///     fn last_applied(&self) -> (Height, Digest) {
///         (self.0, Digest::of("sum", &self.1))
///     }
///
///     fn apply(&mut self, block: &CommittedBlock, _: &mut Context<'_>) -> Result<Applied, BoxError> {
///         let mut applied = Applied::default();
///         for (place, transaction) in block.transactions().enumerate() {
///             // Anything else is ignored. An error here would let one faulty validator stop all.
///             if let [term] = *transaction.bytes {
///                 self.1 = self.1.wrapping_add(term.into());
///                 applied.replies.insert(place, self.1.to_string().into());
///             }
///         }
///         self.0 = block.summary.height;
///         Ok(Applied { root: self.last_applied().1, ..applied })
///     }
/// }
///
/// # let (key, address) = (SecretKey::from_seed([7; 32]).public_key(), "127.0.0.1:7000".into());
/// # let only = Validator { name: "solo".into(), key, address, weight: Weight(1) };
/// # let committee = Committee::new(CommitteeSpec::new("example", vec![only]))?;
/// let summary = BlockSummary { height: Height(1), ..Default::default() };
/// let (mut sum, block) = (Sum::default(), CommittedBlock { summary, batches: vec![], local: 0..0 });
/// let applied = sum.apply(&block, &mut Context::detached(&committee))?;
/// assert_eq!(sum.last_applied(), (Height(1), applied.root));
/// # Ok::<(), BoxError>(())
/// ```
pub trait Application: Send + 'static {
    /// The height of the last block in its state, and the root that [`apply`](Self::apply) gave
    /// for it. The engine asks once, at the start, and goes on from the next height. So the
    /// application need not sync anything, and one that keeps nothing answers height 0.
    fn last_applied(&self) -> (Height, Digest);

    /// Applies the next committed block. Blocks come in order, with no gaps.
    ///
    /// A faulty validator can get any bytes ordered, so this must accept every transaction, if
    /// only to ignore it, and must reach the same root on every validator.
    ///
    /// # Errors
    /// Only for a failure of this machine. The node stops, and gives the block again next time.
    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError>;

    /// Called when the node stops cleanly, to spare the next start a replay.
    ///
    /// # Errors
    /// They are passed on to whoever stopped the node.
    fn flush(&mut self) -> Result<(), BoxError> {
        Ok(())
    }

    /// A check of each transaction that is submitted or forwarded to this node. The engine asks for it once.
    /// It only spares the chain work: a faulty validator can get anything ordered all the same.
    fn gate(&self) -> Option<Gate> {
        None
    }

    /// Ids, ranks and costs for its transactions. The engine asks once. All nodes of a chain should
    /// agree in having a policy: those that differ do not forward transactions to each other.
    fn policy(&self) -> Option<Arc<dyn Policy>> {
        None
    }

    /// The nodes that its state admits besides the committee and [`Options::peers`](crate::Options::peers),
    /// such as candidates that have put up a stake. They may read the chain and forward writes.
    ///
    /// The engine looks at the start and after each block, but not while it replays stored blocks. One
    /// that is no longer listed is cut off. Those with weak keys or beyond
    /// [`MAX_PEERS`](crate::MAX_PEERS) are left out, which is logged.
    fn peers(&self) -> &[Peer] {
        &[]
    }

    /// An application that can take snapshots answers `Some(self)`. Then nodes can join without
    /// replaying the chain, and can prune it.
    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        None
    }
}

/// Lets a transaction in, or gives the submitter a reason. It runs on the submitter's task, or on a
/// blocking thread for what a peer has forwarded. A panic counts as a refusal.
pub type Gate = Arc<dyn Fn(Transaction<'_>) -> Result<(), String> + Send + Sync>;

/// Writes out a frozen state. It runs on another thread, while later blocks are applied.
pub type Export = Box<dyn FnOnce(&mut dyn io::Write) -> Result<(), BoxError> + Send>;

/// An application's state as a stream of at most 32 GiB. The engine stores, certifies and
/// transfers the stream.
///
/// ```
/// use rota_engine::{BoxError, Export, Height, Snapshots};
///
/// struct Sum(Height, u64);
///
/// impl Snapshots for Sum {
///     fn export(&mut self) -> Result<Export, BoxError> {
///         let frozen = self.1;
///         Ok(Box::new(move |out| Ok(out.write_all(&frozen.to_le_bytes())?)))
///     }
///
///     fn import(&mut self, height: Height, bytes: &mut dyn std::io::Read) -> Result<(), BoxError> {
///         let mut sum = [0; 8];
///         bytes.read_exact(&mut sum)?;
///         *self = Self(height, u64::from_le_bytes(sum));
///         Ok(())
///     }
/// }
///
/// let (mut bytes, mut copy) = (Vec::new(), Sum(Height(0), 0));
/// Sum(Height(9), 42).export()?(&mut bytes)?;
/// copy.import(Height(9), &mut &bytes[..])?;
/// assert_eq!((copy.0, copy.1), (Height(9), 42));
/// # Ok::<(), BoxError>(())
/// ```
pub trait Snapshots {
    /// Freezes the state after the last block. It should return quickly, and leave the work to
    /// the [`Export`], which must write the same bytes on every node.
    ///
    /// # Errors
    /// They stop the node, as do the export's.
    fn export(&mut self) -> Result<Export, BoxError>;

    /// Replaces the state by the one at `height` that `bytes` hold. Afterwards
    /// [`last_applied`](Application::last_applied) must give that height, and a root computed from
    /// what was read. After a crash meanwhile it must give the old height or 0.
    ///
    /// # Errors
    /// They stop the node. Its next start tries the peers' other snapshots first (R3).
    fn import(&mut self, height: Height, bytes: &mut dyn io::Read) -> Result<(), BoxError>;
}

/// What applying a block gave.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Applied {
    /// A hash of the whole state. Validators compare it, and one that differs stops (X3).
    pub root: Digest,
    /// Answers for submitters, by place in [`CommittedBlock::transactions`].
    pub replies: BTreeMap<usize, Bytes>,
}

/// A committed block with its transactions.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CommittedBlock {
    /// All but the transactions.
    pub summary: BlockSummary,
    /// The transactions, by the validator that took them.
    pub batches: Vec<Arc<Batch>>,
    /// The places of the transactions that need replies: those that this node took, those of a validator
    /// to which it has forwarded some, and all under a [`Policy`]. It differs between nodes, so it must
    /// not affect the state.
    pub local: Range<usize>,
}

impl CommittedBlock {
    /// The transactions, in the order in which to apply them.
    pub fn transactions(&self) -> impl Iterator<Item = Transaction<'_>> {
        self.batches.iter().flat_map(|batch| batch.transactions().iter())
    }
}

/// Tells a submitter that all its transactions are committed, and applied on this node.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Receipt {
    /// The height of the block that ordered the last of them.
    pub height: Height,
    /// The application's replies, by place in the submission.
    pub replies: BTreeMap<usize, Bytes>,
}
