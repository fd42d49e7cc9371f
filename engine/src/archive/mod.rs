//! The engine's records in a [`Store`](crate::Store). The state machines never call this: whoever
//! drives them does, away from the voting path.

mod audit;
mod evidence;
mod format;
mod key;
mod log;
mod lookup;
mod next_committees;
mod query;
mod records;
mod repair;
mod rotation;
mod salvage;
mod saved;
mod spares;
mod tasks;
#[cfg(test)]
mod tests;

pub use audit::{Audit, AuditError};
pub use format::first_record;
#[cfg(any(test, feature = "sim"))]
pub(crate) use key::Key;
#[cfg(test)]
pub(crate) use key::spare_of;
pub(crate) use next_committees::NextCommittees;
pub(crate) use records::Archive;
pub use rotation::store_owner;
