//! Bodies, within limits on each one's length and time and on the memory of all together.

use std::time::Duration;

use axum::body::{Body, HttpBody};
use bytes::Bytes;
use http_body_util::BodyExt;
use tokio::sync::Semaphore;

use super::error::ApiError;
use super::limits::Limits;
use super::stalls::{self, Budget, Share, Shortage};

/// A body gets room for this many times what has come of it, up to its length.
const GROWTH: usize = 4;

pub struct Bodies {
    room: Budget,
    max_bytes: usize,
    time: Duration,
}

impl Bodies {
    pub fn new(max_bytes: usize, limits: &Limits, shortage: Shortage) -> Self {
        // A semaphore hands out no more than this at once.
        let max_bytes = max_bytes.min(u32::MAX as usize).min(Semaphore::MAX_PERMITS);
        let room = Budget::new(limits.total_body_bytes.max(max_bytes), shortage);
        Self { room, max_bytes, time: limits.transfer_time }
    }

    /// Reads a request's body. Its share follows the bytes that come, and not the length announced.
    pub async fn read(&self, body: Body) -> Result<(Bytes, Share), ApiError> {
        stalls::restart_clock();
        let read = tokio::time::timeout(self.time, self.collect(body));
        read.await.map_err(|_| ApiError::SlowBody(self.time))?
    }

    async fn collect(&self, mut body: Body) -> Result<(Bytes, Share), ApiError> {
        let declared = usize::try_from(body.size_hint().lower()).unwrap_or(usize::MAX);
        if declared > self.max_bytes {
            return Err(ApiError::BodyTooLarge(self.max_bytes));
        }
        let most = if body.size_hint().exact().is_some() { declared } else { self.max_bytes };
        let mut share = self.room.take(0).await.ok_or(ApiError::TooManyBodies)?;
        let mut bytes = Vec::new();
        while let Some(frame) = body.frame().await {
            let frame = frame
                .map_err(|error| ApiError::BadRequest(format!("cannot read the body: {error}")))?;
            let Some(data) = frame.data_ref() else { continue };
            let length = bytes.len() + data.len();
            if length > self.max_bytes {
                return Err(ApiError::BodyTooLarge(self.max_bytes));
            }
            if length > share.num_permits() {
                let capacity = length.saturating_mul(GROWTH).min(most).max(length);
                let more = self.room.take(capacity - share.num_permits()).await;
                share.merge(more.ok_or(ApiError::TooManyBodies)?);
                bytes.reserve_exact(capacity - bytes.len());
            }
            bytes.extend_from_slice(data);
        }
        Ok((bytes.into_boxed_slice().into(), share))
    }

    /// Counts `value` against the memory until it has been sent.
    pub async fn send(&self, value: Bytes) -> Result<Bytes, ApiError> {
        let share = self.room.take(value.len()).await.ok_or(ApiError::TooManyValues)?;
        Ok(Bytes::from_owner(Outgoing { value, _share: share }))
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
