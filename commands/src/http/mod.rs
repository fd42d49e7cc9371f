//! The HTTP API. `docs/http-api.md` is its reference.

mod body;
mod chain;
mod committee;
mod error;
mod guard;
pub mod json;
mod kv;
mod limits;
mod log_level;
mod metrics;
pub mod monitor;
mod proof;
mod request;
mod routes;
mod server;
mod shard;
#[cfg(test)]
mod tests;
mod write_deadline;

use std::fmt;

pub use server::serve;

use crate::kv::KvReaders;

/// The settings of the API.
#[derive(Clone)]
pub struct HttpOptions {
    /// The longest request body.
    pub max_body_bytes: usize,
    /// What clients must send as `Authorization: Bearer`. Without one, only loopback is served.
    pub token: Option<String>,
    /// Each shard's store, for a follower's reads and for approvals.
    pub readers: KvReaders,
    /// What the API can show of the process, besides its nodes.
    pub process: monitor::Process,
}

impl Default for HttpOptions {
    fn default() -> Self {
        Self {
            max_body_bytes: 4 << 20,
            token: None,
            readers: KvReaders::default(),
            process: monitor::Process::default(),
        }
    }
}

impl fmt::Debug for HttpOptions {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("HttpOptions")
            .field("max_body_bytes", &self.max_body_bytes)
            .field("token", &self.token.as_ref().map(|_| "<hidden>"))
            .finish_non_exhaustive()
    }
}
