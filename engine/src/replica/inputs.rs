//! Which part gets each input.

use std::sync::Arc;
use std::time::Duration;

use super::state::{Life, Replica, chain};
use crate::api::{NodeError, Offence, Peer};
use crate::chain::Manifest;
use crate::crypto::Along;
use crate::io::{Executed, Held, Input, Message, Now, Query, Report, RequestId, Run, TaskDone};
use crate::parts::common::{Answered, Fault, Note};
use crate::parts::sync::{BlocksAnswer, serve_batches, serve_blocks};
use crate::primitives::{Epoch, PublicKey, ValidatorIndex};
use crate::types::{Batch, BatchId};

impl Replica {
    /// Takes note of `input`. An error is final: the node must stop.
    pub fn handle(&mut self, now: Now, input: Input) -> Result<(), NodeError> {
        self.io.clock.now = now;
        let Self { io, membership, .. } = self;
        match input {
            Input::Message(from, ..) if !membership.listens_to(&from) => {}
            Input::Message(from, epoch, message) => match self.on_message(from, epoch, message) {
                Ok(()) => {}
                Err(Fault::Peer(offence)) => self.io.note(Note::Offence(from, offence)),
                Err(Fault::Fatal(error)) => return Err(error),
            },
            Input::Offence(from, offence) => membership.blame(&from, offence, io),
            Input::Connected(peer) => self.on_link(peer, true),
            Input::Disconnected(peer) => self.on_link(peer, false),
            Input::Received(peer, lane, count) => self.sync.on_received(peer, lane, count, io),
            Input::Distance(peer, distance) => self.consensus.on_distance(&peer, distance, io),
            Input::Probed(peer, address, answered) => {
                membership.on_probed(&peer, &address, answered, io)
            }
            Input::Submit(ticket, submission) => self.on_submit(ticket, submission),
            Input::Checked(checked) => self.on_checked(checked),
            Input::Barrier(ticket) => self.execution.add_barrier(ticket, io),
            Input::Synced(sync) => {
                while let Some(held) = self.io.outbox.release(sync) {
                    let held = self.consensus.lend_notary().0.complete(held)?;
                    self.on_durable(held);
                }
            }
            Input::Signed(id, answer) => {
                match self.consensus.lend_notary().0.on_signed(id, answer, io) {
                    Some(Answered::Signed(held)) => self.on_durable(held),
                    Some(Answered::Refused(batches)) => self.mempool.on_refused(&batches, io),
                    None => {}
                }
            }
            Input::Executed(executed) => self.on_executed(*executed)?,
            Input::TaskDone(TaskDone::Scanned(id, missing)) => {
                self.sync.on_scanned(id, missing, io)
            }
            Input::TaskDone(TaskDone::ChunkStored(id)) => self.sync.on_chunk_stored(id, io),
            Input::TaskDone(TaskDone::Checked(finding)) => self.repair.on_checked(finding, io),
            Input::TaskDone(TaskDone::Scrubbed(next)) => self.repair.on_scrubbed(next, io),
            Input::Peers(peers) => membership.set_peers(peers, io),
            Input::NextKey(key) => membership.set_next_key(key, io),
            Input::Stop if self.life == Life::Running => self.life = Life::Leaving,
            Input::Stop => {}
            Input::Damaged(damage) => self.repair.on_damage(damage),
            Input::TaskDone(done) => {
                let chain = chain(&self.consensus, membership);
                self.snapshots.on_task_done(done, chain, io);
            }
        }
        self.pass_on_notes();
        Ok(())
    }

    /// Takes the peers that the application admits.
    pub fn admit(&mut self, peers: Vec<Peer>) {
        self.membership.set_guests(peers, &mut self.io);
    }

    /// Messages that any peer may send in any epoch.
    fn on_message(&mut self, from: PublicKey, epoch: Epoch, message: Message) -> Result<(), Fault> {
        let Self { io, membership, consensus, mempool, sync, snapshots, .. } = self;
        membership.note_epoch(from, epoch, io);
        if !membership.admits(from, epoch, &message, io) {
            return Ok(());
        }
        let is_ours = membership.is_in(epoch);
        match message {
            Message::GetEnd => membership.serve_end(from, epoch, io),
            Message::End(proof) => {
                membership.defer_ends();
                membership.on_end(from, epoch, proof, io)?;
                membership.end().into_iter().for_each(|proof| consensus.close(proof));
            }
            Message::HandedOver(proof) if is_ours => {
                membership.on_handover(&proof, self.execution.durable(), io)?;
            }
            Message::GetOrigin => membership.serve_origin(from, io),
            Message::Origin(spec) => {
                if let Some(genesis) = membership.on_origin(from, *spec, io)? {
                    self.begin_epoch(genesis);
                    let peers = self.membership.links().all.clone();
                    self.membership.ask_about_epochs(peers, &mut self.io);
                }
            }

            Message::Forwarded(message) => self.on_forwarded(from, message),
            Message::Handed(message) => self.on_handed(from, message)?,

            Message::GetOffers => snapshots.send_offers(vec![from], io),
            Message::GetManifest(snapshot) => snapshots.serve_manifest(from, snapshot, io),
            Message::GetChunk { snapshot, index } => {
                snapshots.serve_chunk(from, snapshot, index, io)
            }
            Message::Offers(offers) => sync.on_offers(from, offers)?,
            Message::Holdings { oldest, endorsements } => {
                let checked =
                    snapshots.on_endorsements(endorsements, chain(consensus, membership))?;
                sync.on_holdings(from, oldest, checked);
            }
            Message::Lease(snapshot) => snapshots.on_lease(snapshot, io),
            Message::Manifest(manifest) => {
                if sync.on_manifest(&manifest, chain(consensus, membership))? {
                    snapshots.prepare_for(manifest, io);
                }
            }
            Message::Chunk { snapshot, index, bytes } => {
                sync.on_chunk(from, (snapshot, index), bytes, io)?
            }
            Message::GetPiece(piece) => io.outbox.serve(from, Query::Piece(piece)),
            Message::Piece(piece, copy) => self.repair.on_piece(from, piece, copy, io),

            Message::GetBlocks { request, tip, from: height } => {
                if is_ours && membership.lineage().is_trusted(epoch) {
                    consensus.on_qc(&tip, io)?;
                }
                let query =
                    serve_blocks(request, epoch, tip.block, height, chain(consensus, membership));
                io.outbox.serve_in(from, epoch, query);
            }
            Message::GetBranch(block) => io.outbox.serve_in(from, epoch, Query::Branch(block)),
            Message::GetBatches { request, batches } => {
                if is_ours && membership.config().committee.index_of(&from).is_some() {
                    mempool.on_request(&batches, io.now());
                }
                let chain = chain(consensus, membership);
                let query =
                    serve_batches(request, epoch, batches, |batch| mempool.get(batch), chain)?;
                io.outbox.serve_in(from, epoch, query);
            }
            Message::Blocks { .. } | Message::Batches { .. } if !is_ours => {}
            Message::Blocks { request, run } => self.on_blocks((from, request), run)?,
            Message::Batches { request, batches } => self.on_batches((from, request), batches)?,

            Message::Evidence(evidence) if !is_ours || !membership.is_open() => {
                consensus.on_evidence(epoch, &evidence, io)?
            }
            message if is_ours && membership.is_open() => self.on_present_message(from, message)?,
            _ => membership.help_into_next_epoch(from, epoch, io),
        }
        Ok(())
    }

    /// Messages that count only in the present epoch.
    fn on_present_message(&mut self, peer: PublicKey, message: Message) -> Result<(), Offence> {
        match (message, self.committee().index_of(&peer)) {
            (Message::Entered, _) => {
                if self.membership.may_greet(&peer) {
                    self.greet(peer);
                }
            }
            (Message::ChangeReport(report), _) => self.membership.on_change_report(peer, report),
            (Message::Batch(batch), Some(from)) => {
                self.sync.on_streamed(peer, &batch.reference, &self.io);
                self.mempool.on_batch(from, batch)?;
            }
            (Message::Carried(batches), Some(from)) => self.mempool.on_carried(from, batches)?,
            (message @ Message::Proposal(_), Some(from)) => {
                let mut carried = self.mempool.carried_by(from);
                let verdict = self.consensus.on_message(peer, message, &mut carried, &mut self.io);
                // At once, or every further proposal would have them checked again.
                self.mempool.settle_carried(from, carried.hold()).and(verdict)?;
            }
            (Message::Mark(id), Some(from)) => {
                // F1: first, or the author would send again what has just arrived.
                self.admit_batches();
                self.reports.send_news(chain(&self.consensus, &self.membership), &mut self.io);
                self.mempool.on_mark(from, id, self.sync.is_far_behind(), &mut self.io)
            }
            (Message::Marked(id, wanted), Some(from)) => self.mempool.on_marked(from, id, wanted),
            (Message::Ping(sent), Some(from)) => self.io.outbox.send(from, Message::Pong(sent)),
            (Message::Pong(sent), Some(from)) => {
                if let Some(round_trip) = self.io.now().checked_sub(Duration::from_micros(sent)) {
                    self.mempool.on_round_trip(from, round_trip);
                    self.consensus.on_round_trip(from, round_trip, &self.io);
                }
            }
            (Message::Report(report), Some(from)) => self.on_report(from, &report)?,
            (Message::Endorse(snapshot, signature), Some(from)) => {
                let chain = chain(&self.consensus, &self.membership);
                self.snapshots.on_signature(from, (snapshot, signature), chain, &mut self.io)?;
            }
            (Message::PollAnswer(id, highest, voted), Some(from)) => {
                self.consensus.on_poll_answer(from, id, (&highest, voted), &mut self.io)?;
                self.execution.on_poll_answer(from, id, voted);
            }
            (message, _) => {
                self.consensus.on_message(peer, message, &mut Along::default(), &mut self.io)?
            }
        }
        Ok(())
    }

    fn on_blocks(
        &mut self,
        request: (PublicKey, RequestId),
        run: Option<Run>,
    ) -> Result<(), Offence> {
        let before = chain(&self.consensus, &self.membership);
        let decided = before.tree.last_decided().height;
        let vetted = self.sync.vet(&request.0, run, before);
        let answer = vetted.map_or_else(Ok, |(blocks, qc)| {
            let (joins, end) =
                (self.consensus.on_blocks(&blocks, &qc, &mut self.io)?, qc.block.height);
            Ok(if joins {
                BlocksAnswer::Joined(end)
            } else {
                BlocksAnswer::Detached { end, decided }
            })
        });
        let chain = chain(&self.consensus, &self.membership);
        self.sync.on_blocks(request, answer.unwrap_or(BlocksAnswer::Useless), chain, &self.io);
        answer.map(drop)
    }

    fn on_batches(
        &mut self,
        request: (PublicKey, RequestId),
        batches: Vec<Arc<Batch>>,
    ) -> Result<(), Offence> {
        let wanted = self.sync.wanted(batches)?;
        let bytes = wanted.iter().map(|batch| batch.reference.footprint()).sum();
        let new = self.mempool.insert(wanted);
        let chain = chain(&self.consensus, &self.membership);
        self.sync.on_batches(request, bytes, |batch| self.mempool.holds(batch), chain, &self.io);
        new.map(|new| self.report_batches(new))
    }

    pub(super) fn admit_batches(&mut self) {
        let new = self.mempool.admit(|batch| self.sync.wants(batch), &mut self.io);
        self.report_batches(new);
    }

    /// A node that is far behind reports nothing, so that authors stop streaming to it (F1).
    fn report_batches(&mut self, new: Vec<BatchId>) {
        if !self.sync.is_far_behind() {
            let now = self.io.now();
            let is_urgent =
                new.iter().any(|(author, ..)| !self.mempool.needs_no_report(*author, now));
            self.reports.add_batches(new, is_urgent);
        }
    }

    fn on_report(&mut self, from: ValidatorIndex, report: &Report) -> Result<(), Offence> {
        if self.reports.receive(from, report, &self.membership.config().committee)? {
            self.forget_reports_of(from);
        }
        self.consensus.on_report(from, report, &self.io);
        self.mempool.on_report(from, &report.batches, self.io.now());
        self.execution.on_report(from, &report.results);
        Ok(())
    }

    /// A peer that has restarted may have lost batches and results that it reported.
    fn forget_reports_of(&mut self, peer: ValidatorIndex) {
        self.mempool.forget_reports_of(peer);
        self.execution.forget_reports_of(peer);
    }

    fn on_link(&mut self, peer: PublicKey, is_connected: bool) {
        self.sync.on_link(&peer, is_connected);
        self.front.on_link(&peer);
        if self.membership.set_link(peer, is_connected, &mut self.io) && is_connected {
            if let Some(member) = self.committee().index_of(&peer) {
                self.forget_reports_of(member);
            }
            self.greet(peer);
        }
    }

    /// Sends a peer all that it may have missed.
    fn greet(&mut self, peer: PublicKey) {
        self.snapshots.greet(peer, &mut self.io);
        if !self.membership.is_open() {
            return self.membership.ask_about_epochs(vec![peer], &mut self.io);
        }
        if self.membership.may_read(&peer, self.committee().epoch()) {
            self.consensus.greet(peer, &mut self.io);
        }
        if let Some(member) = self.committee().index_of(&peer) {
            self.greet_member(member);
        }
    }

    /// S5: only here does anything that waited for a sync go further.
    pub(super) fn on_durable(&mut self, held: Held) {
        let Self { io, membership, consensus, execution, .. } = self;
        match held {
            Held::Proposal(proposal) => {
                self.mempool.carry(&proposal.block, io);
                consensus.on_own_proposal(proposal, io);
            }
            Held::Vote(vote) => self.send_vote(vote),
            Held::NewView(newview) => consensus.on_own_newview(newview, io),
            Held::Unsigned(item) => consensus.lend_notary().0.on_recorded(item),
            Held::Endorsement(snapshot, signature) => {
                self.snapshots.on_signed((snapshot, signature), chain(consensus, membership), io)
            }
            Held::Batch(batch) => self.mempool.on_own_batch(batch),
            Held::Commit(committed, batches) => {
                self.health.on_durable(&committed, execution.durable(), membership.config(), io);
                membership.on_durable(&committed, io);
                let is_paused = self.sync.is_installing();
                execution.on_durable(
                    committed,
                    batches,
                    is_paused,
                    chain(consensus, membership),
                    io,
                );
            }
            Held::Snapshot { manifest, replaces_blocks } => {
                self.on_fetched(manifest, replaces_blocks)
            }
        }
    }

    /// A fetched snapshot is safe on disk.
    fn on_fetched(&mut self, manifest: Arc<Manifest>, replaces_blocks: bool) {
        if replaces_blocks {
            self.execution.on_installed(&manifest);
        }
        self.sync.on_installed();
        self.repair.on_fetched(manifest.height());
        let chain = chain(&self.consensus, &self.membership);
        self.snapshots.on_fetched(manifest, replaces_blocks, chain, &mut self.io);
    }

    fn on_executed(&mut self, mut executed: Executed) -> Result<(), NodeError> {
        executed.peers.take().into_iter().for_each(|peers| self.admit(peers));
        let (io, chain) = (&mut self.io, chain(&self.consensus, &self.membership));
        self.reports.add_result(self.execution.on_executed(&executed, chain, io)?);
        executed.blocked_by.into_iter().for_each(|damage| self.repair.on_blocked(damage));
        if let Some(frozen) = executed.snapshot.take().filter(|_| !self.sync.is_installing())
            && self.snapshots.on_frozen(frozen, chain.tree.root(), io)
        {
            self.execution.on_snapshot_passed_over();
        }
        if let Some(commit) = &executed.restored {
            self.mempool.on_restored(chain.lineage.next_batch(commit, self.membership.key()), io);
        }
        self.front.on_executed(&mut executed);
        self.execution.queue_answers(executed);
        self.answer_submitters();
        Ok(())
    }
}
