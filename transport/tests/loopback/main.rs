//! Real transports on loopback.

#[allow(dead_code)]
#[path = "../../src/quic/certificate.rs"]
mod certificate;
mod conformance;
mod goodbyes;
mod isolation;
mod links;
mod messages;
mod raw;
mod refusals;
mod restarts;
mod rosters;
mod shards;
mod signer;
mod support;
#[allow(dead_code)]
#[path = "../../src/quic/tls.rs"]
mod tls;
mod upgrades;
mod wire;
