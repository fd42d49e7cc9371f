//! The validators of one shard and epoch, and their settings.

mod check;
mod checked;
mod placeholders;
mod rotation;
mod schedule;
mod spec;
mod terms;

pub use check::{CommitteeError, MAX_VALIDATORS, Place};
pub use checked::Committee;
pub use spec::{CommitteeSpec, Limits, Suspension, Timing, Validator};
pub(crate) use terms::Terms;
