//! The values that the protocol speaks of.

mod batch;
mod block;
mod certificate;
mod digest;
mod evidence;
mod members;
mod numbers;
mod transactions;

pub use batch::Batch;
pub(crate) use batch::{BatchRef, MAX_BATCH_TRANSACTIONS, Position};
pub(crate) use block::{Block, BlockContent};
pub use block::{Command, ExecutionResult, Header};
pub use certificate::BlockRef;
pub(crate) use certificate::{Certificates, Promise, Qc, Signed, Tc};
pub use digest::Digest;
pub use evidence::{Evidence, EvidenceKind};
pub use members::Members;
pub use numbers::{Epoch, Height, Shard, Timestamp, ValidatorIndex, View, Weight};
pub use transactions::{MalformedTransactions, Transaction, Transactions};
