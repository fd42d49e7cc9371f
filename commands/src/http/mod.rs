//! The HTTP API. `docs/http-api.md` is its reference.

// `server` owns the connections and hands requests to `routes`, whose handlers share `support`.
// All of them use the public types of `json`, `monitor` and `options`.
pub mod json;
pub mod monitor;
mod options;
mod routes;
mod server;
mod storage_events;
mod support;
#[cfg(test)]
mod tests;

pub use options::HttpOptions;
pub use server::serve;
pub(crate) use server::{Setting, serve_within};
pub use storage_events::count_storage_events;
pub(crate) use support::disk_space::FullDisks;
pub(crate) use support::guard::Guard;
pub(crate) use support::limits::Limits;
