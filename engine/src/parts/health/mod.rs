//! Health: what a replica tells its operator. It only watches, and no other part reads it back.

mod arrivals;
mod probe;
mod standings;
mod state;
mod symptoms;
#[cfg(test)]
mod tests;

pub(crate) use state::{Health, Observed};
