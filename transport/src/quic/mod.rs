//! How quinn is set up: the socket, TLS and the runtime.

pub(crate) mod bare_keys;
pub(crate) mod certificate;
pub(crate) mod endpoint;
pub(crate) mod gate;
mod ids;
pub(crate) mod socket;
pub(crate) mod tasks;
pub(crate) mod tls;
