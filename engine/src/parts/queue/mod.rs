//! The transactions of an application with a policy, from their arrival to their outcomes.
//!
//! Each has a *home*: the validator that its sender or its id picks. Every node hands it over to that
//! one, so it is ordered once however many were given it, and a sender's transactions meet in one
//! queue. The home serves the mempool by rank. Each node learns the outcome from its own application,
//! and tries the next validator, and then itself, if the home refuses or takes too long.

mod admission;
mod entries;
mod inbox;
mod outcomes;
mod room;
mod routes;
mod state;
#[cfg(test)]
mod tests;
mod upkeep;
mod waiters;

pub(crate) use state::Queue;
