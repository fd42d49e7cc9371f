//! The figures of a run.

use std::time::Duration;

use super::run::Run;
use crate::api::{Application, Event};
use crate::types::Command;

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
impl<A: Application> Run<'_, A> {
    pub(super) fn report(&self, recovery: Duration) -> RunReport {
        let chain = self.simulation.chain();
        let commands = chain.iter().flat_map(|block| &block.commands);
        let count = |is: fn(&Event) -> bool| {
            let events = (0..self.simulation.hosts()).flat_map(|host| self.simulation.events(host));
            events.filter(|(_, event)| is(event)).count()
        };
        RunReport {
            validators: self.simulation.first.size(),
            epochs: self.last_epoch().0,
            restores: count(|event| matches!(event, Event::SnapshotRestored { .. })),
            recoveries: count(|event| matches!(event, Event::SigningResumed)),
            blocks: chain.len(),
            suspensions: commands.filter(|command| matches!(command, Command::Suspend(_))).count(),
            recovery,
        }
    }
}
