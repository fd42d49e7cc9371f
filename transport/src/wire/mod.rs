//! The protocol on one connection: hellos, streams of frames, and close codes.

pub(crate) mod failure;
pub(crate) mod frames;
pub(crate) mod hello;
pub(crate) mod link;
pub(crate) mod terms;
