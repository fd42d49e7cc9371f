//! Rota's consensus engine: pipelined two-chain HotStuff that suspends leaders who miss their
//! turns, and resumes them when their votes return.
//!
//! A node is a [`Committee`], a [`Signer`], a [`Store`], a [`Network`] and an [`Application`]. The
//! `driver` feature runs them on tokio, and the `sim` feature on a virtual clock. Most programs
//! want the `rota` crate instead, which adds a store and a network.
//!
//! The folders are layers, and each imports only those before it: `primitives`, `committee`, `types`,
//! `crypto`, `safety`, `chain`, `api`, `io`, `parts`, `replica`, `archive`, `executor`, and then the
//! drivers. Comments cite the rules of `docs/protocol.md` by name, as in S2 or L5.

// Without the driver nothing but tests runs the state machines, and only the types are of use.
#![cfg_attr(not(feature = "driver"), allow(dead_code, unused_imports))]

mod api;
mod archive;
mod chain;
mod committee;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod crypto;
#[cfg(feature = "driver")]
mod driver;
mod executor;
pub mod inspect;
mod io;
mod parts;
mod primitives;
mod replica;
mod safety;
#[cfg(any(test, feature = "sim"))]
pub mod sim;
#[cfg(test)]
mod tests;
mod types;

pub use api::*;
pub use archive::{first_record, store_owner};
pub use chain::{
    BlockSummary, Dummy, DummyReason, Fact, Incident, InvalidBlock, Proof, ProofError, Proven,
    ProvenTransaction, Standing, TransactionProof,
};
pub use committee::{
    Committee, CommitteeError, CommitteeSpec, Limits, MAX_VALIDATORS, Place, Suspension, Timing,
    Validator,
};
#[cfg(feature = "driver")]
pub use driver::*;
pub use primitives::{
    BoxError, Digest, Epoch, Height, MalformedKey, MalformedTransactions, Members, PublicKey,
    SecretKey, Shard, Signature, Signer, Timestamp, Transaction, Transactions, ValidatorIndex,
    View, Weight,
};
pub use types::{Batch, BlockRef, Command, Evidence, EvidenceKind, ExecutionResult, Header};
