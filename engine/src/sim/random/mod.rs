//! A whole run from one seed: a storm of faults, and then a calm in which the committee must recover.
//! A run on thin links ends with an overload, and some others with a mistake.

mod calm;
mod changes;
mod liveness;
mod mistakes;
mod overload;
mod plan;
mod report;
mod run;
mod seed;
mod snapshots;
mod storm;
mod turns;

pub use report::RunReport;
pub use seed::{Failure, RandomRun};
