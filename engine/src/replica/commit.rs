//! Committing decided blocks, and feeding them to the application.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Replica;
use crate::archive::{Commit, Committed, Entry};
use crate::chain::{ChainState, Standings};
use crate::execution::{Executed, Job};
use crate::outbox::{Held, Output};
use crate::{Batch, Command, DummyReason, Event, Height, NodeError};

/// With this much waiting for the disk, commits pause. Then so does all that depends on them.
const MAX_DISK_BACKLOG: usize = 32 << 20;
/// What may wait for the application in memory. The rest waits on disk.
const MAX_JOB_BYTES: usize = 32 << 20;
const MAX_JOBS: usize = 64;

/// Where the committed chain and the application stand.
pub(super) struct Execution {
    /// The state after the last commit that is synced.
    pub durable: Arc<ChainState>,
    pub applied: Height,
    /// The size of each job that the application has yet to finish.
    jobs: VecDeque<usize>,
}

impl Execution {
    pub fn new(durable: Arc<ChainState>, applied: Height) -> Self {
        Self { durable, applied, jobs: VecDeque::new() }
    }

    /// The height of the next job, if there is room for one.
    fn next_job(&self) -> Option<Height> {
        let has_room =
            self.jobs.len() < MAX_JOBS && self.jobs.iter().sum::<usize>() < MAX_JOB_BYTES;
        has_room.then(|| Height(self.applied.0 + self.jobs.len() as u64).next())
    }
}

impl Replica {
    /// Commits each decided block whose batches are here.
    pub(super) fn commit(&mut self) -> Result<(), NodeError> {
        if let Some(height) = self.tree.fork() {
            return Err(NodeError::Fork(height));
        }
        let was_full = self.tree.is_full();
        while self.outbox.backlog() < MAX_DISK_BACKLOG
            && let Some(batches) = self.next_decided_batches()
            && let Some((node, abandoned)) = self.tree.advance_root()
        {
            self.pool.commit(&node.block.payload);
            for batch in abandoned.iter().flat_map(|node| &node.block.payload) {
                if !self.tree.names(batch) {
                    self.pool.forget_extra(batch);
                }
            }
            self.proposals.forget_up_to(node.block.view);
            self.results.raise_floor(node.block.result.height);
            for evidence in &node.block.evidence {
                self.keep_evidence(evidence);
            }

            let commit = Arc::new(Commit {
                epoch: self.committee.spec().epoch,
                qc: node.qc.expect("a decided block has a child, whose justify certifies it"),
                state: node.state,
                dummies: node.dummies,
            });
            self.notary.write_certificates(&self.highest, &mut self.outbox);
            self.outbox.write(Entry::Commit(commit.clone()));
            self.outbox.hold(Held::Commit(Committed { commit, block: node.block }, batches));
        }
        if was_full && !self.tree.is_full() {
            // Proposals may have waited for the room.
            self.clock.wake_at(self.clock.elapsed());
        }
        Ok(())
    }

    fn next_decided_batches(&self) -> Option<Vec<Arc<Batch>>> {
        let payload = &self.tree.decided().next()?.block.payload;
        payload.iter().map(|batch| self.pool.get(batch).cloned()).collect()
    }

    /// A commit is safe on disk.
    pub(super) fn on_committed(&mut self, committed: Committed, batches: Vec<Arc<Batch>>) {
        let state = committed.commit.state.clone();
        let before = std::mem::replace(&mut self.execution.durable, state);
        self.announce_standings(&committed, &before.after);
        self.health.note_commit(&committed, self.clock.elapsed());
        if self.execution.next_job() == Some(committed.height()) {
            self.execution.jobs.push_back(committed.block.payload_footprint());
            self.outbox.push(Output::Execute(Job::Held(committed, batches)));
        }
    }

    /// Lets an application that is behind work through the stored blocks.
    pub(super) fn execute_stored(&mut self) {
        let execution = &mut self.execution;
        while let Some(height) =
            execution.next_job().filter(|next| *next <= execution.durable.block.height)
        {
            execution.jobs.push_back(0);
            self.outbox.push(Output::Execute(Job::Stored(height)));
        }
    }

    pub(super) fn on_executed(&mut self, executed: &Executed) -> Result<(), NodeError> {
        self.execution.jobs.pop_front();
        self.execution.applied = executed.result.height;
        self.results.compare(&executed.certified)?;
        self.results.forget_own_below(executed.certified.height);
        self.spreading.news.results.extend(self.results.reach(executed.result));
        // A lagging application must not answer from a state that the committee has contradicted.
        self.results.compare(&self.tree.root().result)?;
        self.intake.settle(executed, &mut self.outbox);
        Ok(())
    }

    fn announce_standings(&mut self, committed: &Committed, before: &Standings) {
        let settings = &self.committee.spec().suspension;
        let Committed { commit, block } = committed;
        for dummy in commit.dummies.iter().filter(|dummy| dummy.reason == DummyReason::Missed) {
            let row = before.of(dummy.leader);
            self.outbox.event(Event::ProposalMissed {
                validator: dummy.leader,
                view: dummy.view,
                missed: dummy.missed,
                threshold: (settings.enabled && !row.suspended).then(|| row.threshold(settings)),
            });
        }
        let height = block.height();
        for command in &block.commands {
            self.outbox.event(match *command {
                Command::Resume(validator) => Event::Resumed { validator, height },
                Command::Suspend(validator) => {
                    let votes_owed = commit.state.after.of(validator).debt;
                    Event::Suspended { validator, height, votes_owed }
                }
            });
        }
    }
}
