//! The committees and the peers.

mod roster;

pub(crate) use roster::roster;
