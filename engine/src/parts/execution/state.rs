//! Where the committed chain and the application stand.

use std::collections::VecDeque;
use std::sync::Arc;

use super::barriers::Barriers;
use super::pace::Pace;
use super::period::Period;
use super::results::Results;
use crate::api::{Event, NodeError};
use crate::chain::{Cadence, ChainState, Committed, Manifest, NextCommittee, Tree};
use crate::io::{Executed, Job, Output, RequestId, Ticket};
use crate::parts::common::{ChainInfo, Disagreement, EpochConfig, Io, Need, Supply};
use crate::primitives::{Digest, Height, Timestamp, ValidatorIndex, View};
use crate::types::{Batch, ExecutionResult};

/// So many blocks may wait for the application in memory, within its allowance. The rest wait on disk.
const MAX_JOBS: usize = 64;
/// A snapshot that is due this many blocks behind the committee is not taken.
const SNAPSHOT_LAG: u64 = 4096;

pub(crate) struct Execution {
    /// The state after the last commit that is synced.
    durable: Arc<ChainState>,
    applied: Height,
    /// The height that the application reaches with the jobs that it has, and the size of each.
    dispatched: Height,
    jobs: VecDeque<usize>,
    /// Whether one of those reads a snapshot.
    is_restoring: bool,
    /// Applied blocks whose submitters have yet to be answered. They wait only under X5.
    unanswered: VecDeque<Executed>,
    /// Leaders go on until a committed block certifies the result of this height or a later one (P8).
    awaited: Height,
    pace: Pace,
    /// Whether one could not read its input, so that those after it come back undone.
    is_blocked: bool,
    cadence: Option<Cadence>,
    period: Period,
    epoch: ThisEpoch,
}

struct ThisEpoch {
    results: Results,
    next_committee: Option<Arc<NextCommittee>>,
    barriers: Barriers,
}

impl Execution {
    pub fn new(
        config: &EpochConfig,
        root: Arc<ChainState>,
        applied: ExecutionResult,
        next_committee: Option<Arc<NextCommittee>>,
    ) -> Self {
        assert!(applied.height <= root.block.height, "the application is never ahead of the store");
        let mut results = Results::new(config.committee.clone(), config.me, root.result.height);
        if applied.is_known() {
            results.reach(applied);
        }
        Self {
            awaited: root.block.height.next(),
            durable: root,
            applied: applied.height,
            dispatched: applied.height,
            jobs: VecDeque::new(),
            is_restoring: false,
            unanswered: VecDeque::new(),
            pace: Pace::default(),
            is_blocked: false,
            cadence: None,
            period: Period::default(),
            epoch: ThisEpoch { results, next_committee, barriers: Barriers::default() },
        }
    }

    pub fn begin_epoch(&mut self, config: &EpochConfig, root: Arc<ChainState>) {
        self.epoch = ThisEpoch {
            results: self.epoch.results.for_epoch(
                config.committee.clone(),
                config.me,
                root.result.height,
            ),
            next_committee: None,
            barriers: std::mem::take(&mut self.epoch.barriers).for_next_epoch(),
        };
        self.awaited = root.block.height.next();
        self.durable = root;
    }

    pub fn durable(&self) -> &Arc<ChainState> {
        &self.durable
    }

    pub fn applied(&self) -> Height {
        self.applied
    }

    /// Says after which of the next blocks the application is to freeze its state.
    pub fn set_cadence(&mut self, cadence: Cadence) {
        self.cadence = Some(cadence);
    }

    pub fn is_restoring(&self) -> bool {
        self.is_restoring
    }

    /// The result for a child of `parent`, which does not pass over that of a `snapshot`.
    pub fn choose(&self, parent: &ChainState, snapshot: Option<Height>) -> ExecutionResult {
        self.epoch.results.choose(parent, snapshot)
    }

    /// P8: whether a child of `parent` with `result` would help to get a result that matters certified and
    /// committed. Those are of a block with content, of a `snapshot`, of a naming, and the first after a start.
    pub fn needs_block(
        &self,
        (parent, result): (&ChainState, &ExecutionResult),
        snapshot: Option<Height>,
        tree: &Tree,
    ) -> bool {
        let named = self.epoch.next_committee.as_ref().map(|next| next.height);
        let committed = tree.state(&parent.anchor).unwrap_or(tree.root()).result.height;
        [Some(self.awaited), snapshot, named].into_iter().flatten().any(|awaited| {
            committed < awaited && (result.height >= awaited || parent.anchor.height < awaited)
        })
    }

    /// Whether a barrier waits for a commit.
    pub fn has_waiting_barrier(&self) -> bool {
        self.epoch.barriers.need_block()
    }

    /// The committee that the application has named, as of the last time that it was level.
    pub fn next_committee(&self) -> Option<&Arc<NextCommittee>> {
        self.epoch.next_committee.as_ref()
    }

    pub fn accepts(&self, parent: &ChainState, result: &ExecutionResult) -> bool {
        self.epoch.results.accepts(parent, result)
    }

    /// Fails if this node reached another result than the `certified` one.
    pub fn compare(&mut self, certified: &ExecutionResult) -> Result<(), NodeError> {
        self.epoch.results.compare(certified)
    }

    pub fn on_report(&mut self, from: ValidatorIndex, results: &[(Height, Digest)]) {
        results
            .iter()
            .for_each(|(height, digest)| self.epoch.results.note_report(from, *height, *digest));
    }

    pub fn forget_reports_of(&mut self, peer: ValidatorIndex) {
        self.epoch.results.forget_reports_of(peer);
    }

    pub fn full_report(&self) -> Vec<(Height, Digest)> {
        self.epoch.results.own_reports().collect()
    }

    /// Its results from `height` on.
    pub fn report_from(&self, height: Height) -> Vec<(Height, Digest)> {
        let later = self.epoch.results.own_reports().filter(|(own, _)| *own >= height);
        later.collect()
    }

    /// The chain has a new root, so no block can carry a result below that one's.
    pub fn on_root(&mut self, root: &ChainState) {
        self.epoch.results.raise_floor(root.result.height);
    }

    /// A block is committed, and not yet synced. If it has content, its result is the one that matters
    /// now, and no block is made for an earlier one.
    pub fn on_commit(&mut self, committed: &Committed, wall: Timestamp) {
        let (block, state) = (&committed.block, &committed.commit.state);
        let has_content =
            !(block.payload.is_empty() && block.commands.is_empty() && block.evidence.is_empty());
        if has_content {
            self.awaited = committed.height();
        }
        self.period.on_commit((state.timestamp, has_content), self.cadence, wall);
        self.on_root(state);
    }

    /// The content of its period is then left to the next one's snapshot.
    pub fn on_snapshot_passed_over(&mut self) {
        self.period.on_snapshot_passed_over();
    }

    /// P8: whether a snapshot of new content waits for a child of `parent`.
    pub fn needs_next_period(&self, parent: &ChainState, wall: Timestamp) -> bool {
        self.period.needs_block(self.cadence, parent.timestamp, wall)
    }

    /// Makes a commit the application's next job, unless that is behind. The driver holds the job until
    /// the commit is synced, and then needs no step to go on.
    ///
    /// A commit of the first step waits for [`on_durable`](Self::on_durable), when snapshots have a cadence.
    pub fn offer(
        &mut self,
        committed: &Committed,
        batches: &[Arc<Batch>],
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        if self.cadence.is_some() {
            self.apply_if_next(committed, batches, chain, io);
        }
    }

    fn apply_if_next(
        &mut self,
        committed: &Committed,
        batches: &[Arc<Batch>],
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        if self.next_job(io) == Some(committed.height()) {
            self.apply(committed.height(), Some((committed.clone(), batches.to_vec())), chain, io);
        }
    }

    /// A commit is safe on disk. If there was no room for its job, there may be now, unless it `is_paused`.
    pub fn on_durable(
        &mut self,
        committed: Committed,
        batches: Vec<Arc<Batch>>,
        is_paused: bool,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        assert_eq!(committed.block.parent(), self.durable.block, "commits are synced in order");
        self.durable = committed.commit.state.clone();
        if !is_paused {
            self.apply_if_next(&committed, &batches, chain, io);
        }
    }

    /// Takes over what a fetched snapshot knows of the next committee.
    pub fn on_install(&mut self, manifest: &Manifest) {
        self.on_root(&manifest.contents.commit.state);
        let (own, theirs) = (self.epoch.next_committee.take(), &manifest.contents.next_committee);
        self.epoch.next_committee = theirs.as_ref().map(|next| next.borrowed(own));
    }

    /// That snapshot is safe on disk.
    pub fn on_installed(&mut self, manifest: &Manifest) {
        self.durable = manifest.contents.commit.state.clone();
    }

    /// Lets an application that is behind work through the stored blocks. In place of those that are
    /// gone it gets the snapshot. Gives what it needs if the `supply` has none that reaches there.
    pub fn catch_up(
        &mut self,
        supply: Supply<'_>,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) -> Option<Need> {
        let Supply { oldest, snapshot, .. } = supply;
        if self.is_blocked && self.jobs.is_empty() {
            (self.dispatched, self.is_blocked) = (self.applied, false);
        }
        while let Some(height) = self.next_job(io).filter(|next| *next <= self.durable.block.height)
        {
            match snapshot.filter(|snapshot| snapshot.height().next() >= oldest) {
                _ if height >= oldest => self.apply(height, None, chain, io),
                Some(snapshot) => {
                    self.dispatch(snapshot.height(), 0, Job::Restore(snapshot.clone()), io)
                }
                None => return Some(supply.shortfall()),
            }
        }
        None
    }

    /// A job is done. Gives what to report of its result.
    pub fn on_executed(
        &mut self,
        executed: &Executed,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) -> Result<Option<(Height, Digest)>, NodeError> {
        self.jobs.pop_front().expect("only a job that was given is done");
        self.is_blocked |= executed.blocked_by.is_some();
        if executed.is_superseded {
            // An import that could not begin must not keep a fetched snapshot from taking its place.
            self.is_restoring &= !self.jobs.is_empty();
            return Ok(None);
        }
        let (results, height) = (&mut self.epoch.results, executed.result.height);
        assert!(height > self.applied, "the application only goes forward");
        self.applied = height;
        results.compare(&executed.certified)?;
        results.forget_own_below(executed.certified.height);
        let report = results.reach(executed.result);
        // A lagging application must not answer from a state that the committee has contradicted.
        results.compare(&chain.tree.root().result)?;
        // What a replay names may have been replaced since.
        if executed.epoch == chain.config.epoch() && height >= self.durable.result.height {
            self.epoch.next_committee = executed.next_committee.clone();
        }
        if executed.restored.is_some() {
            self.is_restoring = false;
            io.outbox.event(Event::SnapshotRestored { height });
        }
        Ok(report)
    }

    /// X6: whether the next block has to wait for a quorum's execution.
    pub fn is_outrun(&mut self, is_early: bool, chain: ChainInfo<'_>, io: &mut Io) -> bool {
        let heights = (chain.tree.root().result.height, chain.tree.last_decided().height);
        let executed = || self.epoch.results.executed_by_quorum();
        self.pace.is_outrun(heights, executed, is_early, chain.config.timing.view_timeout, io)
    }

    /// X6: a leader waits in a held round only while its own application has blocks to apply.
    /// Otherwise the others may just lack batches, which fewer blocks would bring no sooner. Nor does
    /// it wait if it is behind the committed result: the others then have a quorum without it.
    pub fn is_busy(&self) -> bool {
        (self.durable.result.height..self.durable.block.height).contains(&self.applied)
    }

    pub fn disagreement(&self) -> Option<Disagreement> {
        self.epoch.results.disagreement()
    }

    /// Keeps what it takes to answer the submitters of a block that has been applied. X4 ends the
    /// payload while no result is certified, so there are few such blocks.
    pub fn queue_answers(&mut self, executed: Executed) {
        if !executed.own_batches.is_empty() {
            self.unanswered.push_back(executed);
        }
    }

    /// X5: the next block whose submitters may be answered. None may while results are in doubt.
    pub fn next_to_answer(&mut self) -> Option<Executed> {
        let is_sure = self.disagreement().is_none();
        self.unanswered.pop_front_if(|_| is_sure)
    }

    /// Someone waits until all that is committed anywhere by now has been applied here.
    pub fn add_barrier(&mut self, ticket: Ticket, io: &mut Io) {
        self.epoch.barriers.add(ticket, io);
    }

    pub fn on_poll_answer(&mut self, from: ValidatorIndex, id: RequestId, voted: View) {
        self.epoch.barriers.note_answer(from, id, voted);
    }

    pub fn pass_barriers(&mut self, chain: ChainInfo<'_>, io: &mut Io) {
        if self.disagreement().is_none() {
            self.epoch.barriers.step(self.applied, chain, io);
        }
    }

    /// How many results it holds.
    #[cfg(any(test, feature = "sim"))]
    pub fn size(&self) -> usize {
        self.epoch.results.size()
    }

    /// The size of the blocks that wait for the application.
    pub fn held_bytes(&self) -> usize {
        self.jobs.iter().sum()
    }

    /// The height of the next job, if there is room for one.
    fn next_job(&self, io: &Io) -> Option<Height> {
        let has_room = self.jobs.len() < MAX_JOBS && self.held_bytes() < io.allowance.stage();
        (has_room && !self.is_blocked).then(|| self.dispatched.next())
    }

    fn apply(
        &mut self,
        height: Height,
        held: Option<(Committed, Vec<Arc<Batch>>)>,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        let bytes = held.as_ref().map_or(0, |(committed, _)| committed.block.payload_footprint());
        let committee = chain.lineage.committee_at(height).clone();
        // Far behind, the others have moved on to later snapshots.
        let cadence =
            self.cadence.filter(|_| chain.highest.qc.block.height.above(height) < SNAPSHOT_LAG);
        self.dispatch(height, bytes, Job::Apply { committee, height, held, cadence }, io);
    }

    fn dispatch(&mut self, height: Height, bytes: usize, job: Job, io: &mut Io) {
        self.dispatched = height;
        self.is_restoring |= matches!(job, Job::Restore(_));
        self.jobs.push_back(bytes);
        io.outbox.push(Output::Execute(job));
    }
}
