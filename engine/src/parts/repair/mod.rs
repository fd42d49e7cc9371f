//! Repair: looking for damage in the store, and fetching good copies while the node goes on voting.

mod scrub;
mod state;
#[cfg(test)]
mod tests;

pub(crate) use state::Repair;
