//! A bound on a queue, and a way to wait for room in it.

use std::sync::Arc;

use tokio::sync::{OwnedSemaphorePermit, Semaphore};

/// A bound on a queue.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Capacity {
    pub bytes: usize,
    pub frames: usize,
}

/// A [`Capacity`] that makes its users wait.
#[derive(Clone)]
pub(crate) struct Budget {
    capacity: Capacity,
    free: Arc<Semaphore>,
}

impl Budget {
    pub fn new(capacity: Capacity) -> Self {
        Self { capacity, free: Arc::new(Semaphore::new(capacity.bytes)) }
    }

    /// Takes room for one frame until the permit is dropped. A frame larger than the whole capacity
    /// takes all of it.
    pub async fn take(&self, bytes: usize) -> OwnedSemaphorePermit {
        let permit = self.free.clone().acquire_many_owned(self.cost(bytes)).await;
        permit.expect("the semaphore is never closed")
    }

    /// Like `take`, but gives up if it would have to wait.
    pub fn try_take(&self, bytes: usize) -> Option<OwnedSemaphorePermit> {
        self.free.clone().try_acquire_many_owned(self.cost(bytes)).ok()
    }

    fn cost(&self, bytes: usize) -> u32 {
        bytes.clamp(self.capacity.bytes / self.capacity.frames, self.capacity.bytes) as u32
    }
}
