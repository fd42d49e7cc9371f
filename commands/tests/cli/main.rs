//! The `rota` binary, driven as a user drives it.

mod backup;
mod bench;
mod check;
mod committee;
mod demo;
mod descriptors;
mod log_events;
mod manual;
mod metrics;
mod monitoring;
mod privacy;
mod run;
mod setup;
mod shards;
mod signer;
mod simulate;
mod support;
