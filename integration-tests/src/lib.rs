//! Runs committees of real `rota` processes, and drives them as a user would: by their files, their
//! HTTP API, their logs and signals. Every function here panics when it cannot do its job.

mod client;
mod cluster;
mod contenders;
mod history;
mod load;
mod node;
mod peer;
mod ports;
mod wait;
mod wire;

pub use client::{Answer, Client};
pub use cluster::{Cluster, Setup};
pub use contenders::{Contenders, random};
pub use load::{Load, Writes};
pub use node::Node;
pub use peer::Peer;
pub use wait::{PATIENCE, wait_for, wait_until};
pub use wire::{Dialler, Link};
