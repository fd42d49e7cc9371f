//! A whole committee under the caller's control.
//!
//! Each file calls only on those before it in this order: `state`, `links`, `outages`, `transmit`,
//! `byzantine`, `observe`, `driver`, `control`, `keys`.

mod byzantine;
mod control;
mod diagnosis;
mod driver;
mod keys;
mod links;
mod observe;
mod outages;
mod state;
mod transmit;

pub use outages::Backup;
pub use state::Simulation;
