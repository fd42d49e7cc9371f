//! A whole run from one seed: a storm of faults, and then a calm in which the committee must recover.

mod calm;
mod changes;
mod plan;
mod report;
mod run;
mod seed;
mod storm;

pub use report::RunReport;
pub use seed::{Failure, RandomRun};
