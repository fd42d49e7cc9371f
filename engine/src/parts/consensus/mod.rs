//! Consensus: deciding the order of blocks. There is one for each epoch.
//!
//! [`Consensus`] holds small components that each own their state, and only passes values between
//! them. What it does is in `inputs` (messages), `proposing`, `voting`, `timeouts`, `idling` and
//! `progress` (views and commits).

mod block_store;
mod broadcaster;
mod budget;
mod evidence;
mod gathering;
mod idling;
mod inputs;
mod leader_clocks;
mod pacemaker;
mod presence;
mod progress;
mod proposal_checks;
mod proposing;
mod recovery;
mod state;
mod tally;
mod tempo;
#[cfg(test)]
mod tests;
mod timeouts;
mod vote_collector;
mod voting;

pub(crate) use proposing::Offered;
pub(crate) use state::{Consensus, Start};
pub(crate) use voting::Readiness;
