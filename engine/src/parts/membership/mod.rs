//! Membership: the committees that this node knows of, and the peers that it links with.

mod change;
mod handover;
mod origin;
mod peers;
mod roster;
mod state;
#[cfg(test)]
mod tests;
mod versions;

pub(crate) use state::Membership;
