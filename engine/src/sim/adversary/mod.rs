//! What the faulty validators may do, and what they know.

mod eavesdrop;
mod state;
mod tactic;

pub(super) use eavesdrop::Overheard;
pub(super) use state::Adversary;
pub use tactic::Tactic;
