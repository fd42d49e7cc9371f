//! The bundled application: a replicated key-value store.
//!
//! Transactions of kind 1 are [`Operation`]s, and those of kind 2 [`Approval`]s. Those of kind 0
//! are counted and never read. Anything else is counted as malformed and changes nothing more,
//! since a faulty validator can get any bytes ordered.

mod approval;
mod codec;
mod commitment;
mod counters;
mod disk;
mod error;
mod execute;
mod files;
mod operation;
mod reader;
mod record;
mod records;
mod reply;
mod rows;
mod shared;
mod snapshot;
mod state;
mod store;
#[cfg(test)]
mod tests;
mod upgrade;

pub use approval::{Approval, Approvals, Choice, Refusal, Verdict};
pub use counters::Counters;
pub(crate) use disk::directory::{Directory, end_rebuild, is_rebuilding};
pub(crate) use disk::table::SCRUB_STEP_BYTES;
pub use error::KvError;
pub(crate) use files::{changes_in_place, last_checkpoint, verify};
pub use operation::{
    Condition, InvalidOperation, MAX_KEY_BYTES, MAX_REQUEST_ID_BYTES, Operation,
    REQUEST_ID_LIFETIME, Write,
};
pub(crate) use operation::{EtagLists, MAX_ETAGS};
pub use reader::{KvReader, KvReaders};
pub use reply::{Outcome, Reply};
pub(crate) use snapshot::check as check_snapshot;
pub(crate) use state::is_blank;
pub use store::KvStore;
