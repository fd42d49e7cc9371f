//! Real transports on loopback.

mod conformance;
mod isolation;
mod links;
mod messages;
mod raw;
mod refusals;
mod restarts;
mod rosters;
mod shards;
mod support;
#[allow(dead_code)]
#[path = "../../src/quic/tls.rs"]
mod tls;
mod wire;
