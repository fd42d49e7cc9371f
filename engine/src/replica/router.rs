//! The parts, and the order in which a step runs them.

use std::sync::Arc;
use std::time::Duration;

use super::start::{Identity, Saved};
use crate::api::{Event, NodeError, PendingChange, Status, TimeoutReason};
use crate::chain::{ChainState, Checkpoint, Lineage, Tree};
use crate::committee::Committee;
use crate::io::{Held, Message, Now, Output, Prover, Report};
use crate::parts::common::{ChainInfo, Io, Notary, Note};
use crate::parts::consensus::{Consensus, Offered, Readiness, Start};
use crate::parts::execution::Execution;
use crate::parts::health::{Health, Observed};
use crate::parts::membership::Membership;
use crate::parts::mempool::Mempool;
use crate::parts::repair::Repair;
use crate::parts::reports::Reports;
use crate::parts::snapshots::SnapshotStore;
use crate::parts::sync::Syncer;
use crate::primitives::{Epoch, Members, ValidatorIndex, View};
use crate::types::{Block, Certificates, Evidence, ExecutionResult};

/// With this much waiting for the disk, commits pause. Then so does all that depends on them.
const MAX_DISK_BACKLOG: usize = 32 << 20;

pub(crate) struct Replica {
    pub(super) io: Io,
    pub(super) membership: Membership,
    pub(super) consensus: Consensus,
    pub(super) mempool: Mempool,
    pub(super) reports: Reports,
    pub(super) execution: Execution,
    pub(super) sync: Syncer,
    pub(super) snapshots: SnapshotStore,
    pub(super) repair: Repair,
    pub(super) health: Health,
}

impl Replica {
    /// Starts from what was `saved`, with an application that has reached `applied`.
    pub fn new(
        identity: Identity,
        saved: Saved,
        applied: ExecutionResult,
        now: Now,
    ) -> Result<Self, NodeError> {
        let Identity { signer, scheme, options, has_snapshots, nonce } = identity;
        if options.retain.is_some() && !has_snapshots {
            return Err(NodeError::RetainWithoutSnapshots);
        }
        let (key, root, committee) =
            (signer.public_key(), saved.tree.root().clone(), saved.committee);
        let mut io = Io::new(now, committee.clone(), nonce);
        let sync = Syncer::new(has_snapshots.then_some(options.snapshot_distance));
        let snapshots =
            SnapshotStore::new(options.retain, saved.snapshots, saved.oldest, now.elapsed);
        let membership = Membership::new(
            key,
            options,
            scheme,
            saved.lineage,
            (committee.clone(), &root),
            &mut io,
        );
        let mempool = Mempool::new(membership.config().clone(), saved.pool);
        let notary = Notary::new(committee, signer, saved.voting, mempool.own_end());
        let mut consensus =
            new_consensus(&membership, notary, (saved.highest, saved.tree), saved.evidence, &io);
        consensus.restore(&mut io)?;
        io.outbox.event(Event::Started { height: root.block.height });
        let execution = Execution::new(membership.config(), root, applied, saved.next_committee);
        let (reports, health) = (Reports::new(nonce), Health::new(now.elapsed));
        let repair = Repair::new(now.elapsed);
        Ok(Self {
            io,
            membership,
            consensus,
            mempool,
            reports,
            execution,
            sync,
            snapshots,
            repair,
            health,
        })
    }

    /// Does all that the inputs so far and the time allow. Call it after any number of inputs, and
    /// at [`next_wake`](Self::next_wake). An error is final.
    pub fn step(&mut self, now: Now) -> Result<Vec<Output>, NodeError> {
        self.io.clock.begin_step(now);
        self.fetch_snapshot();
        self.cross_epoch();
        self.advance()?;
        self.prepare_change();
        // Before the commit, or a node whose batches come late would never vote, nor resume (L3).
        self.vote()?;
        self.commit()?;
        self.answer_submitters();
        self.consensus.recover_record(self.membership.links(), &mut self.io);
        if self.consensus.signer().is_some() {
            self.pace();
            self.propose()?;
            self.vote()?;
            self.mempool.seal(
                || self.reports.heard(),
                self.consensus.lend_notary(),
                self.membership.links(),
                &mut self.io,
            )?;
            self.consensus.watch_deadline(
                readiness(&self.mempool, &self.execution, &self.membership),
                &mut self.io,
            )?;
        }
        self.consensus.keep_in_step(self.membership.links(), &mut self.io);
        self.mempool.stream(chain(&self.consensus, &self.membership), &mut self.io);
        self.catch_up();
        self.tend_store()?;
        self.pass_on_notes();
        self.tick();
        self.finish_step();
        Ok(self.io.outbox.drain())
    }

    /// When the next step is due if no input comes, on the monotonic clock.
    pub fn next_wake(&self) -> Duration {
        self.io.clock.next_wake()
    }

    /// Enters the next epoch once this one's last block is committed and safe on disk.
    fn cross_epoch(&mut self) {
        let ChainInfo { config, lineage, tree, highest, .. } =
            chain(&self.consensus, &self.membership);
        if tree.root().end == Some(tree.root().block) && !self.io.outbox.is_holding() {
            self.begin_epoch(lineage.checkpoint(
                &config.committee,
                tree.root().clone(),
                highest.qc.clone(),
            ));
        }
    }

    pub(super) fn begin_epoch(&mut self, Checkpoint { committee, root, qc }: Checkpoint) {
        let Self { io, membership, .. } = self;
        io.outbox.begin_epoch(committee.clone());
        membership.begin_epoch(committee.clone(), &root, io);
        let config = membership.config();
        self.mempool = self.mempool.hand_over(config.clone(), &root, membership.is_validator(), io);
        self.reports = self.reports.for_next_epoch();
        self.execution.begin_epoch(config, root.clone());
        self.sync.begin_epoch();
        let notary = self.consensus.lend_notary().0.for_epoch(committee);
        let blocks = (Certificates { qc, tc: None }, Tree::new(root));
        self.consensus = new_consensus(membership, notary, blocks, self.consensus.evidence(), io);
        self.consensus.show_evidence(membership.links(), io);
        if membership.is_open() {
            io.outbox.send_to(membership.links().all.clone(), Message::Entered);
            membership.links().members.iter().for_each(|member| self.greet_member(member));
        }
    }

    /// Follows the highest certificates, which may contradict the application or end the epoch.
    fn advance(&mut self) -> Result<(), NodeError> {
        if let Some(certified) = self.consensus.advance(self.membership.links(), &mut self.io) {
            self.execution.compare(&certified)?;
        }
        if !self.consensus.is_adrift() {
            self.membership.store_ends(&mut self.io);
        }
        if let Some(proof) = self.consensus.proof_of_end() {
            self.consensus.close(&proof);
            self.membership.on_own_end(proof, &mut self.io)?;
        }
        Ok(())
    }

    /// Gets ready for the committee that the application has named.
    fn prepare_change(&mut self) {
        let is_level = self.consensus.has_record() && !self.sync.is_far_behind();
        self.membership.prepare_change(self.execution.next_committee(), is_level, &mut self.io);
    }

    /// Holds the round for a quorum's execution, once a quorum has told how far it is.
    fn pace(&mut self) {
        let chain = chain(&self.consensus, &self.membership);
        let is_outrun = self.execution.is_outrun(chain, &mut self.io)
            && chain.config.is_quorum_with_me(self.reports.heard());
        self.consensus.pace(is_outrun, &mut self.io);
    }

    fn propose(&mut self) -> Result<(), NodeError> {
        let is_held = self.consensus.is_held() && self.execution.is_busy();
        let Some(parent) = self.consensus.turn().filter(|_| !is_held) else { return Ok(()) };
        let result = self.execution.choose(&parent, self.snapshots.due());
        let (result, next_committee) = self.membership.choose(&parent, result, self.io.now());
        let payload = self.mempool.choose(&parent, &result, self.membership.links(), self.io.now());
        self.consensus.propose(&parent, Offered { payload, result, next_committee }, &mut self.io)
    }

    fn vote(&mut self) -> Result<(), NodeError> {
        for block in self.consensus.candidates() {
            if self.consensus.may_vote(
                &block,
                readiness(&self.mempool, &self.execution, &self.membership),
                &mut self.io,
            ) {
                self.mempool.store_for_vote(&block, &mut self.io);
                self.consensus.vote(&block, &mut self.io)?;
            }
        }
        Ok(())
    }

    /// Commits each decided block whose batches are here.
    fn commit(&mut self) -> Result<(), NodeError> {
        while let Some(block) = self.consensus.next_decided()?
            && self.io.outbox.backlog() < MAX_DISK_BACKLOG
            && !self.sync.is_installing()
            && self.lineage().is_whole()
            && let Some(batches) = self.mempool.get_all(&block.payload)
        {
            self.mempool.store_for_commit(&block.payload, &mut self.io);
            let (committed, unnamed) = self.consensus.commit(&mut self.io);
            self.mempool.on_commit(&block.payload, &unnamed);
            self.execution.on_root(&committed.commit.state);
            self.io.outbox.hold(Held::Commit(committed, batches));
        }
        Ok(())
    }

    /// Fetches the blocks and batches that this node lacks.
    fn catch_up(&mut self) {
        let Self { io, consensus, .. } = self;
        consensus.compare_histories(self.membership.lineage(), self.membership.links(), io);
        let (chain, holds) =
            (chain(consensus, &self.membership), |batch: &_| self.mempool.holds(batch));
        self.sync.fetch(consensus.missing_parents(), consensus.awaiting_vote(), holds, chain, io);
    }

    pub(super) fn pass_on_notes(&mut self) {
        for note in self.io.take_notes() {
            match note {
                Note::Offence(peer, offence) => self.membership.blame(&peer, offence, &mut self.io),
                note => self.health.on_note(note, self.io.now()),
            }
        }
    }

    /// Makes up for lost reports, batches and evidence.
    fn tick(&mut self) {
        let Self { membership, io, .. } = self;
        if !membership.tick(io) {
            return;
        }
        self.consensus.show_evidence(membership.links(), io);
        if membership.is_open() && membership.config().me.is_some() {
            self.report_all(self.membership.config().others);
            self.mempool.tick(self.membership.links(), &mut self.io);
        }
    }

    pub(super) fn greet_member(&mut self, member: ValidatorIndex) {
        self.report_all(member.into());
        self.mempool.greet(member, &mut self.io);
    }

    fn report_all(&mut self, to: Members) {
        let mut report = Report { results: self.execution.full_report(), ..Report::default() };
        if !self.sync.is_far_behind() {
            report.batches = self.mempool.full_report();
        }
        self.reports.send(to, report, chain(&self.consensus, &self.membership), &mut self.io);
    }

    /// Runs the parts that only read the chain.
    fn finish_step(&mut self) {
        let backed_up = self.mempool.backed_up(self.io.now());
        let Self { io, membership, consensus, reports, execution, sync, snapshots, health, .. } =
            self;
        let chain = chain(consensus, membership);
        if reports.has_news() {
            reports.send_urgent(consensus.is_idling(), consensus.next_proposer(), chain, io);
        }
        execution.pass_barriers(chain, io);
        sync.measure_lag(chain);
        let (seen, now) =
            (observe(membership, consensus, execution, sync, snapshots, backed_up), io.clock.now);
        health.watch(seen, || consensus.clock_leads(chain.links.members, now), io);
    }

    /// The state as of the last step, `now` on the monotonic clock.
    pub fn status(&self, now: Duration) -> Status {
        let Self { membership, consensus, execution, sync, snapshots, .. } = self;
        let backed_up = self.mempool.backed_up(now);
        let seen = observe(membership, consensus, execution, sync, snapshots, backed_up);
        self.health.status(seen, |peer| membership.offences(peer), now)
    }

    pub fn pending_change(&self) -> Option<PendingChange> {
        self.membership.pending_change()
    }

    /// What it takes, besides a store that has every write so far, to prove its commits.
    pub fn prover(&self) -> Prover {
        let tree = chain(&self.consensus, &self.membership).tree;
        let root = tree.root().block;
        Prover {
            lineage: self.lineage().clone(),
            height: root.height,
            tail: tree.proof_above(&root),
        }
    }

    pub fn lineage(&self) -> &Arc<Lineage> {
        self.membership.lineage()
    }

    pub fn committee(&self) -> &Committee {
        &self.membership.config().committee
    }

    pub fn view(&self) -> View {
        chain(&self.consensus, &self.membership).round.view
    }
}

pub(super) fn chain<'a>(consensus: &'a Consensus, membership: &'a Membership) -> ChainInfo<'a> {
    consensus.info(membership.lineage(), membership.links())
}

/// A vote waits for the block's batches, and for its execution result to be confirmed.
fn readiness(mempool: &Mempool, execution: &Execution, membership: &Membership) -> impl Readiness {
    |parent: &ChainState, block: &Block| {
        if !block.payload.iter().all(|batch| mempool.holds(batch)) {
            return Some(TimeoutReason::MissingBatches);
        }
        let result = &block.result;
        let is_confirmed = execution.accepts(parent, result) && membership.accepts(parent, result);
        (!is_confirmed).then_some(TimeoutReason::UnconfirmedResult)
    }
}

fn new_consensus(
    membership: &Membership,
    notary: Notary,
    (highest, tree): (Certificates, Tree),
    evidence: Vec<(Epoch, Evidence)>,
    io: &Io,
) -> Consensus {
    let config = membership.config().clone();
    let start = Start {
        genesis: membership.lineage().genesis(&config.committee),
        is_open: membership.is_open(),
        sign_without_record: membership.options().sign_without_record,
        highest,
        tree,
        evidence,
        committees: membership.lineage().all().to_vec(),
    };
    let mut consensus = Consensus::new(config, notary, start, io);
    membership.end().into_iter().for_each(|proof| consensus.close(proof));
    consensus
}

fn observe<'a>(
    membership: &'a Membership,
    consensus: &'a Consensus,
    execution: &'a Execution,
    sync: &Syncer,
    snapshots: &SnapshotStore,
    backed_up: Members,
) -> Observed<'a> {
    Observed {
        chain: chain(consensus, membership),
        is_retired: membership.is_retired(),
        disagreement: execution.disagreement(),
        has_twin: consensus.has_twin(),
        durable: execution.durable(),
        applied: execution.applied(),
        oldest: snapshots.oldest(),
        is_catching_up: sync.is_catching_up(),
        is_far_behind: sync.is_far_behind(),
        backed_up,
        waiting_to_sign: consensus.waiting_to_sign(),
    }
}
