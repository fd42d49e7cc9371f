//! The tasks that make connections and run shards on them.

pub(crate) mod accept;
mod dial;
mod messages;
mod peer;
mod session;
pub(crate) mod supervisor;
