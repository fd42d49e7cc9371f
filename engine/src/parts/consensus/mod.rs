//! Consensus: deciding the order of blocks. There is one for each epoch.
//!
//! [`Consensus`] holds small components that each own their state, and only passes values between
//! them. What it does is in `inputs` (messages), `signing` (proposals, votes and NEWVIEWs) and
//! `progress` (views and commits).

mod block_store;
mod broadcaster;
mod budget;
mod evidence;
mod inputs;
mod pacemaker;
mod progress;
mod proposal_checks;
mod recovery;
mod signing;
mod state;
mod tally;
#[cfg(test)]
mod tests;
mod vote_collector;

pub(crate) use signing::{Offered, Readiness};
pub(crate) use state::{Consensus, Start};
