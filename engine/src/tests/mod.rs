//! Tests of whole committees, which reach into the crate to forge and to watch messages.

mod random;
mod scenarios;
