//! One node's part in the protocol, as a state machine with no clock, socket or disk.
//!
//! [`Replica`] holds the parts and routes between them: it alone applies one part's result to
//! another. `handle`, in `inputs`, only takes note of an input. `step`, in `router`, then does all
//! that has become possible, so that a burst of inputs shares one sync and one round of requests.

mod inputs;
mod intake;
mod router;
#[cfg(any(test, feature = "sim"))]
mod simulated;
mod start;
mod state;
mod turns;

pub(crate) use crate::parts::common::Key;
pub(crate) use start::{Identity, Saved};
pub(crate) use state::Replica;
