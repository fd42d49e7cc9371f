//! How quinn is set up: the socket, TLS and the runtime.

pub(crate) mod endpoint;
mod ids;
pub(crate) mod socket;
pub(crate) mod tasks;
pub(crate) mod tls;
