//! A Rota node.

#[cfg(feature = "cli")]
pub mod http;
#[cfg(feature = "cli")]
pub mod kv;
