//! The safety rules S1 to S4, as pure functions. The notary and the outbox add S5.

mod commit;
#[cfg(test)]
mod tests;
mod voting;

pub(crate) use commit::commits_parent;
pub(crate) use voting::{VotingRecord, is_valid_entry, justify};
