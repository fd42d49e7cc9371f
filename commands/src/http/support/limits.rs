//! What clients can make the server hold, and for how long.

use std::time::Duration;

#[derive(Clone, Copy)]
pub struct Limits {
    pub connections: usize,
    /// Further connections that are accepted only to be told so. The rest wait in the backlog.
    pub refusals: usize,
    /// A connection's read buffer, and so the longest request line and headers.
    pub buffer_bytes: usize,
    /// All bodies held at once, coming and going.
    pub total_body_bytes: usize,
    /// Backups under way at once. Each takes a thread, and keeps the files of its state on disk.
    pub backups: usize,
    /// For a request's headers, for its body, and for taking an answer. It also ends idle
    /// connections.
    pub transfer_time: Duration,
    /// The same, once other clients are short of connections or memory.
    pub stall_time: Duration,
    /// For the node to answer.
    pub answer_time: Duration,
    /// For a connection that is being closed.
    pub closing_time: Duration,
}

impl Default for Limits {
    fn default() -> Self {
        Self {
            connections: 768,
            refusals: 32,
            buffer_bytes: 128 << 10,
            total_body_bytes: 256 << 20,
            backups: 2,
            transfer_time: Duration::from_secs(30),
            stall_time: Duration::from_secs(2),
            answer_time: Duration::from_secs(10),
            closing_time: Duration::from_secs(2),
        }
    }
}
