//! The tasks that make connections and run shards on them.

pub(crate) mod accept;
pub(crate) mod dial;
mod messages;
mod monitor;
mod peer;
pub(crate) mod renewal;
pub(crate) mod resolve;
mod rival;
mod session;
pub(crate) mod supervisor;
