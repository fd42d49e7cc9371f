//! What is checked in every run. It watches the honest hosts from outside, by what they write and
//! send, and shares no code with the rules that it checks.

mod chain;
mod copies;
mod signatures;
mod submissions;
mod verdict;
mod work;

pub(super) use chain::ChainMonitor;
pub(super) use copies::CopyMonitor;
pub(super) use signatures::SignatureMonitor;
pub use submissions::{Outcome, SubmissionId};
pub(super) use submissions::{SubmissionMonitor, Way};
pub use verdict::{Culprit, Property, Violation};
pub(super) use verdict::{Verdict, require};
pub(super) use work::WorkMonitor;
