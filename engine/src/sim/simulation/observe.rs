//! Shows the monitors what the hosts write and report.

use super::state::Simulation;
use crate::api::{Application, Event};
use crate::io::Stored;
use crate::primitives::Epoch;
use crate::sim::monitor::{Property, Verdict, require};

impl<A: Application> Simulation<A> {
    pub(super) fn observe_write(&mut self, host: usize, epoch: Epoch, item: &Stored) -> Verdict {
        self.forge.select(epoch);
        let me = self.forge.committee.index_of(&self.hosts[host].key);
        match item {
            Stored::Block(block) => self.forge.learn(block),
            _ if !self.is_honest(host) => {}
            Stored::Voting(record) => {
                if let Some((me, block)) = me.zip(record.voted_for) {
                    self.chain.note_vote(&self.forge, self.forge.members(self.faulty), me, block);
                }
            }
            Stored::Batch(batch) if Some(batch.author()) == me => {
                self.submissions.note_sealed(host, batch)
            }
            Stored::Commit(commit) => {
                self.note(|| {
                    format!("host {host} commits {:?} in epoch {epoch}", commit.state.block)
                });
                if let Some(first) = self.chain.note_commit(&self.forge, commit)? {
                    for batch in &first.block.payload {
                        self.submissions.note_ordered(batch, first.height())?;
                    }
                }
            }
            _ => {}
        }
        Ok(())
    }

    pub(super) fn observe_event(&mut self, index: usize, event: &Event) -> Verdict {
        let host = &mut self.hosts[index];
        let accused = match event {
            Event::BadMessage { peer, .. } => host.committee.validator(*peer).key,
            Event::BadGuestMessage { key, .. } => *key,
            Event::Equivocation(evidence) => host.committee.validator(evidence.offender).key,
            Event::UnknownSignature | Event::KeyInUse if !host.is_from_backup => host.key,
            Event::EpochStarted { committee, .. } => {
                host.committee = committee.clone();
                return Ok(());
            }
            _ => return Ok(()),
        };
        require(
            self.faulty.contains(self.forge.number_of(&accused)),
            Property::NoFalseAlarm,
            || format!("{event:?}"),
        )
    }
}
