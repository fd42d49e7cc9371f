//! A deterministic simulator: the shipped state machines on a virtual clock, network and disk.
//!
//! A [`Simulation`] does what its caller says, and a [`RandomRun`] what its seed says. Both check
//! each [`Property`] as they go, and both take an application of the caller's.
//!
//! ```
//! use std::time::Duration;
//! use rota_engine::sim::{RandomRun, Setup, Simulation};
//!
//! let mut simulation = Simulation::new(Setup::equal(4))?;
//! simulation.crash(3);
//! simulation.run_for(Duration::from_secs(20))?;
//! assert!(simulation.status(0).unwrap().validators[3].standing.suspended);
//!
//! RandomRun::new(7).run()?;
//! # Ok::<(), Box<dyn std::error::Error>>(())
//! ```

mod adversary;
mod conduct;
mod disk;
mod forge;
#[doc(hidden)]
pub mod fuzz;
mod hasher;
mod host;
mod monitor;
mod random;
mod reconfigurable;
mod scheduler;
mod setup;
mod signing;
mod simulation;
mod trace;
mod traffic;
mod uplink;

pub use adversary::Tactic;
#[cfg(test)]
pub(crate) use disk::Disk;
#[cfg(test)]
pub(crate) use forge::Forge;
pub use hasher::Hasher;
pub use monitor::{Culprit, Outcome, Property, SubmissionId, Violation};
pub use random::{Failure, RandomRun, RunReport};
pub use setup::{Link, Machine, Setup};
pub use signing::{Signatures, secret_key};
pub use simulation::{Backup, Simulation};
pub use traffic::Traffic;
