//! Rota's store on disk: a synced journal, with a sled index over it that can always be rebuilt.
//!
//! ```
//! use rota_engine::{Record, Store};
//! use rota_storage::DiskStore;
//!
//! # fn main() -> Result<(), rota_engine::BoxError> {
//! let dir = tempfile::tempdir()?;
//! let store = DiskStore::create(dir.path())?;
//! store.append(&[Record { key: b"vote".to_vec(), value: "view 7".into() }])?;
//! store.sync()?;
//! drop(store);
//!
//! let store = DiskStore::open(dir.path())?;
//! assert_eq!(store.get(b"vote")?, Some("view 7".into()));
//! # Ok(())
//! # }
//! ```
//!
//! `docs/storage.md` gives the format and the rules of recovery.

mod chunks;
mod error;
#[doc(hidden)]
pub mod fuzz;
mod index;
mod journal;
mod private;
mod store;
#[cfg(test)]
mod tests;

pub use error::StorageError;
pub use private::create_private_dir;
pub use store::DiskStore;
