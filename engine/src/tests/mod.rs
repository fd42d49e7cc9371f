//! Tests of whole committees, which reach into the crate to forge and to watch messages.

pub(crate) mod fixture;
mod model;
mod random;
mod samples;
mod scenarios;
