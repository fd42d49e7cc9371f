//! Why a config file was refused.

use std::io;
use std::path::PathBuf;

/// A file that cannot be read, used or written. No message holds a secret key or a token.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum ConfigError {
    /// The file cannot be read.
    #[error("cannot read {}: {error}", path.display())]
    Read {
        /// The file.
        path: PathBuf,
        /// What the system said.
        error: io::Error,
    },
    /// The file cannot be created. That includes a file that exists already.
    #[error("cannot create {}: {error}", path.display())]
    Create {
        /// The file.
        path: PathBuf,
        /// What the system said.
        error: io::Error,
    },
    /// What the file says is wrong.
    #[error("{}:{line}: {cause}", path.display())]
    Invalid {
        /// The file.
        path: PathBuf,
        /// The line, from 1.
        line: usize,
        /// The fault, with the name of the setting or the validator.
        cause: String,
    },
    /// A file that holds a secret is open to other users.
    #[error(
        "{} holds a secret but is open to other users (mode {mode:04o}): run chmod 600 {path:?}",
        path.display()
    )]
    Exposed {
        /// The file.
        path: PathBuf,
        /// Its permission bits.
        mode: u32,
    },
}
