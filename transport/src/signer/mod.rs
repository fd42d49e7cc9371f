//! The link between a node and a signer in another process: QUIC, with a stream for each request.

mod client;
mod dial;
mod protocol;
mod server;

pub use client::RemoteSigner;
pub use server::SignerServer;
