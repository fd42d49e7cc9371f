//! How the store fails.

use std::io;
use std::path::{Path, PathBuf};

/// A fault of the store itself. No transaction can cause one.
#[derive(Debug, thiserror::Error)]
pub enum KvError {
    /// A file or directory could not be used.
    #[error("cannot use {}: {cause}", path.display())]
    File {
        /// Which one.
        path: PathBuf,
        /// Why not.
        cause: io::Error,
    },
    /// A later release wrote the store. It was left as it is.
    #[error("the key-value store has format {found}, and this release reads up to {supported}")]
    NewerFormat {
        /// The store's format.
        found: u32,
        /// The newest that this release reads.
        supported: u32,
    },
    /// The store holds something that no release writes.
    #[error("the key-value store is damaged: {0}")]
    Damaged(&'static str),
    /// A snapshot holds something that this release does not write.
    #[error("the snapshot cannot be imported: {0}")]
    BadSnapshot(&'static str),
    /// A snapshot's bytes could not be read or written.
    #[error("the snapshot's stream failed: {0}")]
    Stream(io::Error),
    /// A [`KvReader`](super::KvReader) has outlived its store.
    #[error("the key-value store is closed")]
    Closed,
    /// Another process has the store open, or the database of an older format cannot be read.
    #[error("the key-value store failed: {0}")]
    Database(redb::Error),
    /// An earlier error may have left a block half applied.
    #[error("the key-value store failed earlier and must be opened again")]
    Failed,
}

impl<E: Into<redb::Error>> From<E> for KvError {
    fn from(error: E) -> Self {
        Self::Database(error.into())
    }
}

/// Says which file an error of the system is about.
pub(super) fn at(path: &Path) -> impl FnOnce(io::Error) -> KvError {
    move |cause| KvError::File { path: path.to_owned(), cause }
}
