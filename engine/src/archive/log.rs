//! What the archive tells the operator by itself, since no part of the replica hears of it.

#![cfg_attr(not(feature = "driver"), expect(unused_variables))]

use std::fmt::Display;

/// Damage that needed no peer's copy.
pub(super) fn log_rewritten(cause: &impl Display) {
    #[cfg(feature = "driver")]
    tracing::error!(
        event = "record_rewritten",
        "a record could not be read, and has been written again; check the disk: {cause}"
    );
}

/// An uncommitted block or batch that a start does without.
pub(super) fn log_skipped(cause: &impl Display) {
    #[cfg(feature = "driver")]
    tracing::error!(
        event = "record_skipped",
        "an uncommitted block or batch cannot be read, and is fetched if the chain needs it; check \
         the disk: {cause}"
    );
}

/// The first of a run of fetched chunks that the store does not take.
pub(super) fn log_waiting(cause: &impl Display) {
    #[cfg(feature = "driver")]
    tracing::warn!(
        event = "snapshot_waiting",
        "a fetched snapshot cannot be stored, and is tried again until it can: {cause}"
    );
}

/// A step of the store's own scrub that failed.
pub(super) fn log_unscrubbed(cause: &impl Display) {
    #[cfg(feature = "driver")]
    tracing::error!(
        event = "scrub_failed",
        "a part of the store could not be checked or mended; check the disk: {cause}"
    );
}
