//! The snapshot that is being fetched, and those of its chunks for which the store has no room yet.

use std::time::Duration;

use crate::chain::SnapshotId;
use crate::io::Task;
use crate::parts::common::Io;

/// How long refused chunks wait for their next try.
const RETRY_PAUSE: Duration = Duration::from_secs(2);

pub(super) struct Incoming {
    pub id: SnapshotId,
    /// The transfer counts these as waiting for the disk, so it asks for no more than its bound.
    refused: Vec<(u32, Vec<u8>)>,
    retry: Duration,
}

impl Incoming {
    pub fn new(id: SnapshotId) -> Self {
        Self { id, refused: Vec::new(), retry: Duration::ZERO }
    }

    pub fn on_refused(&mut self, index: u32, bytes: Vec<u8>, io: &mut Io) {
        self.refused.push((index, bytes));
        self.retry = io.wake_in(RETRY_PAUSE);
    }

    /// The tasks that store the refused chunks, once it is time to try again.
    pub fn retries(&mut self, io: &mut Io) -> Vec<Task> {
        if self.refused.is_empty() || !io.clock.is_due(self.retry) {
            return Vec::new();
        }
        self.refused
            .drain(..)
            .map(|(index, bytes)| Task::StoreChunk(self.id, index, bytes))
            .collect()
    }
}
