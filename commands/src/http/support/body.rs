//! Bodies, within limits on each one's length and time and on the memory of all together.

use std::sync::Arc;
use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use super::error::ApiError;
use super::limits::Limits;

pub struct Bodies {
    room: Arc<Semaphore>,
    max_bytes: usize,
    time: Duration,
}

/// A body's share of the memory, given back on drop.
pub type Share = OwnedSemaphorePermit;

impl Bodies {
    pub fn new(max_bytes: usize, limits: &Limits) -> Self {
        // A semaphore hands out no more than this at once.
        let max_bytes = max_bytes.min(u32::MAX as usize).min(Semaphore::MAX_PERMITS);
        let room = Arc::new(Semaphore::new(limits.total_body_bytes.max(max_bytes)));
        Self { room, max_bytes, time: limits.transfer_time }
    }

    /// Reads a request's body. With a `Content-Length`, that is one allocation and one copy.
    pub async fn read(&self, body: Body) -> Result<(Bytes, Share), ApiError> {
        let read = tokio::time::timeout(self.time, self.collect(body));
        read.await.map_err(|_| ApiError::SlowBody(self.time))?
    }

    async fn collect(&self, mut body: Body) -> Result<(Bytes, Share), ApiError> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if declared > self.max_bytes {
            return Err(ApiError::BodyTooLarge(self.max_bytes));
        }
        let mut share = self.reserve(declared).ok_or(ApiError::TooManyBodies)?;
        let mut bytes = Vec::with_capacity(declared);
        while let Some(frame) = body.frame().await {
            let frame = frame
                .map_err(|error| ApiError::BadRequest(format!("cannot read the body: {error}")))?;
            let Some(data) = frame.data_ref() else { continue };
            let length = bytes.len() + data.len();
            if length > self.max_bytes {
                return Err(ApiError::BodyTooLarge(self.max_bytes));
            }
            if length > share.num_permits() {
                let capacity = length.next_power_of_two().min(self.max_bytes);
                let more = self.reserve(capacity - share.num_permits());
                share.merge(more.ok_or(ApiError::TooManyBodies)?);
                bytes.reserve_exact(capacity - bytes.len());
            }
            bytes.extend_from_slice(data);
        }
        Ok((bytes.into_boxed_slice().into(), share))
    }

    /// Counts `value` against the memory until it has been sent.
    pub fn send(&self, value: Bytes) -> Result<Bytes, ApiError> {
        let share = self.reserve(value.len()).ok_or(ApiError::TooManyValues)?;
        Ok(Bytes::from_owner(Outgoing { value, _share: share }))
    }

    fn reserve(&self, bytes: usize) -> Option<Share> {
        self.room.clone().try_acquire_many_owned(bytes.try_into().ok()?).ok()
    }
}

struct Outgoing {
    value: Bytes,
    _share: Share,
}

impl AsRef<[u8]> for Outgoing {
    fn as_ref(&self) -> &[u8] {
        &self.value
    }
}
