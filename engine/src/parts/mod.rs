//! The parts of a replica.

pub(crate) mod membership;
mod notary;

pub(crate) use notary::Notary;
