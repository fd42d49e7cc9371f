//! Rota's consensus engine: pipelined two-chain HotStuff that suspends leaders who miss their
//! turns, and resumes them when their votes return.
//!
//! A node is a [`Committee`], a [`Signer`], a [`Store`], a [`Network`] and an [`Application`]. The
//! `driver` feature runs them on tokio, and the `sim` feature on a virtual clock. Most programs
//! want the `rota` crate instead, which adds a store and a network.
//!
//! Comments cite the rules of `docs/protocol.md` by name, as in S2 or L5.

// Without the driver nothing but tests runs the state machines, and only the types are of use.
#![cfg_attr(not(feature = "driver"), allow(dead_code, unused_imports))]

mod application;
mod archive;
mod batching;
mod chain;
mod committee;
#[cfg(any(test, feature = "conformance"))]
pub mod conformance;
mod context;
mod crypto;
#[cfg(feature = "driver")]
mod driver;
mod encoding;
mod error;
mod event;
mod execution;
pub mod inspect;
mod lineage;
mod message;
#[cfg(test)]
mod mutant;
mod network;
mod options;
mod outbox;
mod proof;
mod replica;
mod safety;
#[cfg(any(test, feature = "sim"))]
pub mod sim;
mod snapshot;
mod status;
mod store;
mod tally;
#[cfg(test)]
mod tests;
mod time;
mod types;

pub use application::{
    Application, Applied, BlockSummary, CommittedBlock, Export, Gate, Receipt, Snapshots,
};
pub use archive::{Incident, first_record};
pub use chain::{Dummy, DummyReason, InvalidBlock, Standing};
pub use committee::{
    Committee, CommitteeError, CommitteeSpec, Limits, MAX_VALIDATORS, Place, Suspension, Timing,
    Validator,
};
pub use context::{Context, NamingError};
pub use crypto::{MalformedKey, PublicKey, SecretKey, Signature, Signer};
#[cfg(feature = "driver")]
pub use driver::{Node, Parts, QueueSpace};
pub use error::{NodeError, SubmitError};
pub use event::{Event, Offence, TimeoutReason};
pub use network::{Incoming, Lane, Network, Peer, Roster, WIRE_VERSION};
pub use options::Options;
pub use proof::{Fact, Proof, ProofError, Proven};
pub use status::{Status, Topic, ValidatorStatus};
pub use store::{MAX_CHUNK_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES, Record, Store};
pub use types::{
    Batch, BlockRef, Command, Digest, Epoch, Evidence, EvidenceKind, ExecutionResult, Header,
    Height, MalformedTransactions, Members, Shard, Timestamp, Transaction, Transactions,
    ValidatorIndex, View, Weight,
};

/// An error from a store, a signer or an application.
pub type BoxError = Box<dyn std::error::Error + Send + Sync>;
