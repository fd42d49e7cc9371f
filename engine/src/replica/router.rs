//! The order in which a step runs the parts.

use std::time::Duration;

use super::state::{Life, Replica, chain, new_consensus, observe};
use crate::api::NodeError;
use crate::chain::{Checkpoint, Manifest, Tree};
use crate::io::{Held, Message, Now, Output, Report};
use crate::parts::common::{ChainInfo, Note};
use crate::primitives::{Members, ValidatorIndex};
use crate::types::Certificates;

impl Replica {
    /// Does all that the inputs so far and the time allow. Call it after any number of inputs, and
    /// at [`next_wake`](Self::next_wake). An error is final.
    pub fn step(&mut self, now: Now) -> Result<Vec<Output>, NodeError> {
        self.io.clock.begin_step(now);
        self.admit_batches();
        if self.life != Life::Running {
            return Ok(self.leave());
        }
        self.fetch_snapshot();
        self.cross_epoch();
        self.advance()?;
        self.prepare_change();
        // Before the commit, or a node whose batches come late would never vote, nor resume (L3).
        self.vote()?;
        self.commit()?;
        self.answer_submitters();
        self.step_intake();
        self.consensus.recover_record(self.membership.links(), &mut self.io);
        self.execution.pass_barriers(chain(&self.consensus, &self.membership), &mut self.io);
        self.wake_leader();
        if self.consensus.watch_gathering(self.membership.links(), &mut self.io) {
            self.report_all(self.membership.config().others);
        }
        self.send_batches()?;
        if self.consensus.signer().is_some() {
            self.lead()?;
            self.take_reserved();
            self.watch_deadline()?;
        }
        self.consensus.keep_in_step(self.membership.links(), &mut self.io);
        self.catch_up();
        self.tend_store()?;
        self.consensus.lend_notary().0.ask_signer(&mut self.io);
        self.pass_on_notes();
        self.tick();
        self.finish_step();
        Ok(self.io.outbox.drain())
    }

    /// When the next step is due if no input comes, on the monotonic clock.
    pub fn next_wake(&self) -> Duration {
        self.io.clock.next_wake()
    }

    /// Fetches a snapshot if one is needed, and stores it once it is whole.
    fn fetch_snapshot(&mut self) {
        let Self { io, execution, snapshots, sync, .. } = self;
        let may_install =
            !io.outbox.is_holding() && !execution.is_restoring() && snapshots.is_idle();
        let chain = chain(&self.consensus, &self.membership);
        let Some(manifest) = sync.fetch_snapshot(may_install, chain, io) else { return };
        let replaces_blocks = manifest.height() > chain.tree.root().block.height;
        self.membership.store_ends(&mut self.io);
        if replaces_blocks {
            self.skip_to(&manifest);
        }
        self.snapshots.store_fetched(manifest, replaces_blocks, &mut self.io);
    }

    /// Makes a snapshot's block the last committed one. The application follows once that is synced.
    fn skip_to(&mut self, manifest: &Manifest) {
        let commit = &manifest.contents.commit;
        if self.membership.is_in(commit.epoch) {
            let unnamed = self.consensus.skip_to(commit);
            self.mempool.skip_to(commit, &unnamed, &mut self.io);
        } else {
            self.mempool.skip_to(commit, &[], &mut self.io);
            self.begin_epoch(self.lineage().checkpoint_at(commit));
        }
        self.execution.on_install(manifest);
    }

    /// Enters the next epoch once this one's last block is committed and safe on disk.
    fn cross_epoch(&mut self) {
        let ChainInfo { config, lineage, tree, highest, .. } =
            chain(&self.consensus, &self.membership);
        if tree.root().is_end() && !self.io.outbox.is_holding() {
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
        self.front.begin_epoch(&committee);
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

    /// Commits each decided block whose batches are here. It pauses while much waits for the disk, and
    /// then so does all that depends on commits.
    fn commit(&mut self) -> Result<(), NodeError> {
        while let Some(block) = self.consensus.next_decided()?
            && self.io.outbox.backlog() < self.io.allowance.stage()
            && !self.sync.is_installing()
            && self.lineage().is_whole()
            && let Some(batches) = self.mempool.get_all(block.batches_in_order())
        {
            self.mempool.store_for_commit(&block.payload, &mut self.io);
            let (committed, unnamed) = self.consensus.commit(&mut self.io);
            self.mempool.on_commit(&block.payload, &unnamed, self.io.now());
            self.execution.on_commit(&committed, self.io.clock.now.wall);
            let chain = chain(&self.consensus, &self.membership);
            self.execution.offer(&committed, &batches, chain, &mut self.io);
            self.io.outbox.hold(Held::Commit(committed, batches));
        }
        Ok(())
    }

    pub(super) fn answer_submitters(&mut self) {
        while let Some(executed) = self.execution.next_to_answer() {
            self.mempool.on_executed(&executed, &mut self.io);
        }
    }

    /// Before a proposal, which can then name the new ones.
    fn send_batches(&mut self) -> Result<(), NodeError> {
        if self.consensus.signer().is_some() {
            let is_near = chain(&self.consensus, &self.membership).near.is_some();
            self.mempool.seal(
                || self.reports.heard(),
                self.consensus.lend_notary(),
                (self.membership.links(), is_near),
                &mut self.io,
            )?;
            self.take_reserved();
        }
        self.mempool.stream(chain(&self.consensus, &self.membership), &mut self.io);
        Ok(())
    }

    /// S5: what the stored record had reserved waits for no further sync.
    fn take_reserved(&mut self) {
        while let Some(signed) = self.io.outbox.take_passed() {
            self.on_durable(signed);
        }
    }

    /// Fetches the blocks and batches that this node lacks.
    fn catch_up(&mut self) {
        let Self { io, consensus, .. } = self;
        consensus.compare_histories(self.membership.lineage(), self.membership.links(), io);
        let (chain, holds) =
            (chain(consensus, &self.membership), |batch: &_| self.mempool.holds(batch));
        self.sync.fetch(consensus.missing_parents(), consensus.awaiting_vote(), holds, chain, io);
    }

    /// Takes snapshots, prunes, repairs, and feeds an application that is behind.
    fn tend_store(&mut self) -> Result<(), NodeError> {
        let Self { io, consensus, membership, execution, snapshots, sync, repair, .. } = self;
        if sync.is_installing() {
            return Ok(());
        }
        let info = chain(consensus, membership);
        let executed = (&**execution.durable(), execution.applied());
        snapshots.step(executed, |height| repair.has_damaged_chunk(height), info, io);
        execution.set_cadence(snapshots.cadence(info, io.now()));
        let kept: Vec<_> = snapshots.kept().collect();
        repair.step(&kept, execution.durable().block.height, info, io);
        if let Some(first) = repair.first_available() {
            let is_lost = |height| repair.has_lost_chunk(height);
            let supply = snapshots.supply(first, is_lost, sync.is_fetching(), io);
            sync.set_need(execution.catch_up(supply, info, io), io);
        }
        if let Some(snapshot) = snapshots.unsigned(info) {
            consensus.lend_notary().0.endorse(snapshot, &mut io.outbox)?;
        }
        Ok(())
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
            self.report_all(self.consensus.audience(self.io.now()));
            let in_doubt = self.consensus.to_measure(self.io.now());
            self.mempool.tick(self.membership.links(), in_doubt, &mut self.io);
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
        let Self {
            io,
            membership,
            consensus,
            mempool,
            reports,
            execution,
            sync,
            snapshots,
            health,
            ..
        } = self;
        let chain = chain(consensus, membership);
        if reports.has_news() {
            reports.send_due(consensus.is_idling(), chain, io);
        }
        sync.measure_lag(chain);
        let now = io.clock.now;
        let seen =
            observe(membership, consensus, (execution, mempool), sync, snapshots, now.elapsed);
        health.watch(seen, || consensus.clock_leads(chain.links.members, now), io);
    }
}
