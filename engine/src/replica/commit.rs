//! Committing decided blocks, and feeding them to the application.

use std::collections::VecDeque;
use std::sync::Arc;

use super::Replica;
use crate::api::{Event, NodeError};
use crate::chain::{ChainState, Commit, Committed, DummyReason, Node, Standings};
use crate::io::{Executed, Held, Job, Output, Stored};
use crate::primitives::Height;
use crate::types::{Batch, Command};

/// With this much waiting for the disk, commits pause. Then so does all that depends on them.
const MAX_DISK_BACKLOG: usize = 32 << 20;
/// What may wait for the application in memory. The rest waits on disk.
const MAX_JOB_BYTES: usize = 32 << 20;
const MAX_JOBS: usize = 64;
/// A snapshot that is due this many blocks behind the committee is not taken.
const SNAPSHOT_LAG: u64 = 4096;

/// Where the committed chain and the application stand.
pub(super) struct Execution {
    /// The state after the last commit that is synced.
    pub durable: Arc<ChainState>,
    pub applied: Height,
    /// The height that the application reaches with the jobs that it has, and the size of each.
    dispatched: Height,
    jobs: VecDeque<usize>,
    /// Whether one of those reads a snapshot.
    pub is_restoring: bool,
}

impl Execution {
    pub fn new(durable: Arc<ChainState>, applied: Height) -> Self {
        Self { durable, applied, dispatched: applied, jobs: VecDeque::new(), is_restoring: false }
    }

    /// The height of the next job, if there is room for one.
    fn next_job(&self) -> Option<Height> {
        let has_room =
            self.jobs.len() < MAX_JOBS && self.jobs.iter().sum::<usize>() < MAX_JOB_BYTES;
        has_room.then(|| self.dispatched.next())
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
            && !self.is_installing()
            && let Some(batches) = self.next_decided_batches()
            && let Some((node, abandoned)) = self.tree.advance_root()
        {
            self.store_batches(&node.block.payload);
            self.look_for_own_batch(&node.block.payload);
            for batch in &node.block.payload {
                self.pool.advance(batch.author, batch.position.next());
            }
            self.let_go_below_root(&abandoned);
            for evidence in &node.block.evidence {
                self.keep_evidence(evidence);
            }

            let commit = Arc::new(Commit {
                epoch: self.committee.epoch(),
                qc: node.qc.expect("a decided block has a child, whose justify certifies it"),
                state: node.state,
                dummies: node.dummies,
            });
            self.notary.write_certificates(&self.highest, &mut self.outbox);
            let committed = Committed { commit, block: node.block };
            if let Some(incident) = committed.incident() {
                self.outbox.write(Stored::Incident(Box::new(incident)));
            }
            self.outbox.write(Stored::Commit(committed.commit.clone()));
            self.outbox.hold(Held::Commit(committed, batches));
        }
        if was_full && !self.tree.is_full() {
            // Proposals may have waited for the room.
            self.clock.wake_at(self.clock.elapsed());
        }
        Ok(())
    }

    /// Drops what a new root has made useless.
    pub(super) fn let_go_below_root(&mut self, abandoned: &[Node]) {
        for batch in abandoned.iter().flat_map(|node| &node.block.payload) {
            if !self.tree.names(batch) {
                self.pool.forget_extra(batch);
            }
        }
        self.proposals.forget_up_to(self.tree.root().block.view);
        self.results.raise_floor(self.tree.root().result.height);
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
        let durable = &self.execution.durable;
        if durable.result.height >= durable.start && std::mem::take(&mut self.health.is_leaving) {
            self.outbox.event(Event::Retired);
        }
        if self.execution.next_job() == Some(committed.height()) && !self.is_installing() {
            self.apply(committed.height(), Some((committed, batches)));
        }
    }

    /// Lets an application that is behind work through the stored blocks, or skip the pruned ones.
    pub(super) fn execute_stored(&mut self) {
        while let Some(height) = self.execution.next_job()
            && height <= self.execution.durable.block.height
            && !self.is_installing()
        {
            match self.snapshots.newest().filter(|_| height < self.snapshots.oldest).cloned() {
                Some(snapshot) => self.dispatch(snapshot.height(), 0, Job::Restore(snapshot)),
                None => self.apply(height, None),
            }
        }
    }

    fn apply(&mut self, height: Height, held: Option<(Committed, Vec<Arc<Batch>>)>) {
        let bytes = held.as_ref().map_or(0, |(committed, _)| committed.block.payload_footprint());
        let committee = self.lineage.committee_at(height).clone();
        // Far behind, the others have moved on to later snapshots.
        let may_snapshot = self.highest.qc.block.height.above(height) < SNAPSHOT_LAG;
        self.dispatch(height, bytes, Job::Apply { committee, height, held, may_snapshot });
    }

    fn dispatch(&mut self, height: Height, bytes: usize, job: Job) {
        self.execution.dispatched = height;
        self.execution.is_restoring |= matches!(job, Job::Restore(_));
        self.execution.jobs.push_back(bytes);
        self.outbox.push(Output::Execute(job));
    }

    pub(super) fn on_executed(&mut self, mut executed: Executed) -> Result<(), NodeError> {
        let height = executed.result.height;
        self.execution.jobs.pop_front();
        if executed.is_superseded {
            return Ok(());
        }
        self.execution.applied = height;
        self.results.compare(&executed.certified)?;
        self.results.forget_own_below(executed.certified.height);
        self.reporting.news.results.extend(self.results.reach(executed.result));
        // A lagging application must not answer from a state that the committee has contradicted.
        self.results.compare(&self.tree.root().result)?;
        self.intake.settle(&executed, &mut self.outbox);
        if executed.epoch == self.committee.epoch() && executed.next_committee.is_some() {
            self.next_committee = executed.next_committee;
        }
        if executed.is_restored {
            self.execution.is_restoring = false;
            self.outbox.event(Event::SnapshotRestored { height });
        }
        let is_overtaken = self.is_installing() || height < self.snapshots.oldest;
        if let Some(frozen) = executed.snapshot.take().filter(|_| !is_overtaken) {
            self.on_draft(frozen);
        }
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
                height: block.height(),
                is_suspended: row.suspended,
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
                Command::EndEpoch(_) => continue,
            });
        }
    }
}
