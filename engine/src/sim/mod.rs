//! Runs whole committees on a virtual clock, network and disk.

mod signing;

pub(crate) use signing::stand_in_signature;
