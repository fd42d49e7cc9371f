//! What a validator may sign (S1 to S3), and that it cannot forget having done so (S5).
//! The commit rule, S4, is in [`ChainState::child`](crate::chain::ChainState::child).

mod notary;
mod rules;

pub(crate) use notary::Notary;
pub(crate) use rules::{VotingRecord, is_valid_entry};
