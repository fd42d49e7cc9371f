//! A network of shards, in the simulator and on real hosts.

#![cfg(feature = "sim")]

mod clerk;
mod figures;
mod hosts;
mod lifecycle;
mod mail;
mod policy;
mod random;
mod rate;
