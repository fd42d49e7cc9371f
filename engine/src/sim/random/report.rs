//! The figures of a run.

use std::time::Duration;

/// What a run that kept every promise came to.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct RunReport {
    /// The size of its committee.
    pub validators: usize,
    /// Blocks committed.
    pub blocks: usize,
    /// Suspend commands among them.
    pub suspensions: usize,
    /// Changes of committee among them.
    pub epochs: u64,
    /// How often an application was restored from a snapshot.
    pub restores: usize,
    /// How often a validator that had lost its disk signed again.
    pub recoveries: usize,
    /// From the end of the faults to the next commit.
    pub recovery: Duration,
}
