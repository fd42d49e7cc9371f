//! What blocks mean: pure functions of the chain, the same on every replica.

mod cadence;
mod commands;
mod committed;
mod dispute;
mod endorsement;
mod epoch;
mod lineage;
mod manifest;
mod proof;
mod standings;
mod state;
#[cfg(test)]
mod tests;
mod timeout;
mod transaction_proof;
mod tree;
mod validity;

pub(crate) use cadence::Cadence;
pub use committed::{BlockSummary, Incident};
pub(crate) use committed::{Commit, Committed, NextCommittee};
pub(crate) use endorsement::Endorsement;
pub(crate) use lineage::{Checkpoint, ForeignCommittee, Lineage};
pub(crate) use manifest::{
    Contents, KEPT_SNAPSHOTS, MAX_CHUNKS, MAX_OFFERS, Manifest, SnapshotId, chunk_digest,
};
pub(crate) use proof::{CommitProof, ResultProof, Subject};
pub use proof::{Fact, Proof, ProofError, Proven};
pub(crate) use standings::Standings;
pub use standings::{Dummy, DummyReason, Standing};
pub(crate) use state::ChainState;
pub use transaction_proof::{ProvenTransaction, TransactionProof};
pub(crate) use tree::{Node, Tree};
pub(crate) use validity::BlockRoom;
pub use validity::InvalidBlock;
