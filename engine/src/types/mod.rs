//! What validators sign and exchange: batches, blocks, votes and certificates.

mod batch;
mod block;
mod certificate;
mod content;
mod evidence;
mod excerpt;
mod payload;

pub use batch::Batch;
pub(crate) use batch::{BatchId, BatchRef, MAX_BATCH_TRANSACTIONS, Position};
pub(crate) use block::{Block, BlockContent, BlockFormat, is_chain};
pub use block::{Command, ExecutionResult, Header};
pub use certificate::BlockRef;
pub(crate) use certificate::{Certificates, NewView, Qc, Signed, Tc};
pub(crate) use content::TransactionPath;
pub use evidence::{Evidence, EvidenceKind};
pub(crate) use payload::BatchPath;
