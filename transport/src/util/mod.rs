//! Small tools for all layers.

pub(crate) mod throttle;

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::UNIX_EPOCH;

use rota_engine::Timestamp;

/// Ignores poison, since destructors take these locks and must not panic.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(PoisonError::into_inner)
}

pub(crate) fn time_of_day() -> Timestamp {
    Timestamp(UNIX_EPOCH.elapsed().unwrap_or_default().as_millis() as u64)
}

/// The time as tokio and quinn have it, which a test can pause.
pub(crate) fn now() -> std::time::Instant {
    tokio::time::Instant::now().into_std()
}
