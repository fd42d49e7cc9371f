//! The values and tools that more than one part is given.

mod allowance;
mod carriers;
mod config;
mod info;
mod io;
mod notary;
mod poll;
mod reservations;
mod signatures;
mod supply;
#[cfg(test)]
mod tests;
mod weights;

pub(crate) use allowance::Allowance;
pub(crate) use carriers::{Load, carriers};
pub(crate) use config::EpochConfig;
pub(crate) use info::{ChainInfo, Disagreement, Links, Near, RoundInfo};
pub(crate) use io::{Fault, Io, Note};
pub(crate) use notary::{Answered, Key, Notary};
pub(crate) use poll::Poll;
pub(crate) use supply::{Need, Supply};
pub(crate) use weights::highest_reached;
