//! The protocol on one connection: hellos, streams of frames, and close codes.

pub(crate) mod failure;
pub(crate) mod flow;
pub(crate) mod hello;
pub(crate) mod label;
pub(crate) mod lease;
pub(crate) mod link;
pub(crate) mod open;
pub(crate) mod reader;
pub(crate) mod terms;
pub(crate) mod version;
pub(crate) mod writer;
