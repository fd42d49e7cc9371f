//! Runs the layer on tokio: a task for each shard's relay, and one that starts and stops shards.

mod calling;
mod contacts;
mod driver;
mod ending;
mod handle;
mod home;
mod keeper;
mod letter;
mod submitter;
mod trial;

pub use handle::{HostSetup, ShardHost, ShardHostError};
pub use home::Home;
