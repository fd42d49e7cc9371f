//! What an embedder implements, sets and is told.

mod application;
mod context;
mod error;
mod event;
mod network;
mod options;
mod policy;
mod signer;
mod status;
mod store;

pub use application::{Application, Applied, CommittedBlock, Export, Gate, Receipt, Snapshots};
pub use context::{Context, NamingError};
pub use error::{NodeError, SubmitError};
pub use event::{Event, Offence, TimeoutReason};
pub use network::{Incoming, Lane, Network, Peer, Roster, WIRE_VERSION};
pub(crate) use options::check_peers;
pub use options::{MAX_PEERS, Options};
pub use policy::{Policy, Priority, TransactionStatus};
pub use signer::*;
pub use status::{PendingChange, Status, Topic, ValidatorStatus};
pub use store::{MAX_CHUNK_BYTES, MAX_KEY_BYTES, MAX_VALUE_BYTES, Record, Store};
