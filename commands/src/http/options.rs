//! What the server is told.

use std::fmt;

use super::monitor;
use crate::kv::KvReaders;

/// The settings of the API.
#[derive(Clone)]
pub struct HttpOptions {
    /// The longest request body.
    pub max_body_bytes: usize,
    /// What clients must send as `Authorization: Bearer`. Without one, only loopback is served.
    pub token: Option<String>,
    /// Each shard's store, for reads, approvals and backups. A validator without its store here has
    /// to order each get like a write, and a follower refuses gets.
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
