//! Tests of whole committees, which reach into the crate to forge and to watch messages.

mod model;
mod random;
mod samples;
mod scenarios;
