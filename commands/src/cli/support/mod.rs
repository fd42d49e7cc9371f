//! What several subcommands need.

pub mod client;
pub mod cluster;
pub mod failure;
pub mod home;
pub mod logging;
pub mod node_args;
pub mod origin;
pub mod output;
pub mod rehearsal;
pub mod signals;
pub mod testnet;
pub mod tolerance;
pub mod units;
pub mod validators;
