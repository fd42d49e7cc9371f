//! What sync is asked, and what it answers.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use super::batches::BatchFetcher;
use super::blocks::{BlockFetcher, BlocksAnswer};
use super::offers::Offers;
use super::sources::Sources;
use super::state_sync::StateSync;
use crate::api::{Lane, Offence};
use crate::chain::{Endorsement, Manifest, Node, SnapshotId};
use crate::io::{MAX_ANSWERED_BLOCKS, MAX_LISTED_BATCHES, RequestId, Run};
use crate::parts::common::{ChainInfo, Io, Need};
use crate::primitives::{Height, PublicKey};
use crate::types::{Batch, BatchRef, Qc};

/// A node is catching up from this many decided blocks that wait for their batches,
const BEHIND_BLOCKS: u64 = 64;
/// or from this many behind the highest QC if it lacks the certified block,
const MISSING_BLOCKS: u64 = 8;
/// until it has that block and no more than this many decided ones wait.
const CLOSE_BLOCKS: u64 = 2;
/// It is far behind if it lacks a whole run of blocks, or those that wait span this many periods.
const FAR_PERIODS: u32 = 4;

pub(crate) struct Syncer {
    /// How many blocks a snapshot must spare. `None` if the application cannot import one.
    snapshot_distance: Option<u64>,
    is_catching_up: bool,
    is_far_behind: bool,
    sources: Sources,
    offers: Offers,
    state: StateSync,
    epoch: ThisEpoch,
}

#[derive(Default)]
struct ThisEpoch {
    blocks: BlockFetcher,
    batches: BatchFetcher,
}

impl Syncer {
    pub fn new(snapshot_distance: Option<u64>) -> Self {
        let (is_catching_up, is_far_behind, sources, offers, state, epoch) = Default::default();
        Self { snapshot_distance, is_catching_up, is_far_behind, sources, offers, state, epoch }
    }

    pub fn begin_epoch(&mut self) {
        self.epoch = ThisEpoch::default();
        self.sources.begin_epoch();
    }

    pub fn on_received(&mut self, peer: PublicKey, lane: Lane, count: u64, io: &Io) {
        self.sources.inflow.note_bytes(peer, lane, count, io.now());
    }

    /// A batch has come on the stream from `peer`.
    pub fn on_streamed(&mut self, peer: PublicKey, batch: &BatchRef, io: &Io) {
        self.sources.inflow.note_streamed(peer, batch.position, io.now());
    }

    /// The link to `peer` changed, so no answer will come from it, and it deserves a fresh start.
    pub fn on_link(&mut self, peer: &PublicKey, is_connected: bool) {
        self.sources.forgive(peer);
        self.epoch.batches.forget(peer);
        self.epoch.blocks.forget(peer);
        if !is_connected {
            self.offers.forget(peer);
        }
    }

    /// Whether the node is well behind the committee.
    pub fn is_catching_up(&self) -> bool {
        self.is_catching_up
    }

    /// Whether it is so far behind that new batches are of no use to it yet.
    pub fn is_far_behind(&self) -> bool {
        self.is_far_behind
    }

    pub fn measure_lag(&mut self, ChainInfo { config, tree, highest, round, .. }: ChainInfo<'_>) {
        let height = tree.root().block.height;
        let (waiting, gap) =
            (tree.last_decided().height.above(height), highest.qc.block.height.above(height));
        self.is_catching_up = match self.is_catching_up {
            true => !round.has_parent || waiting > CLOSE_BLOCKS,
            false => waiting >= BEHIND_BLOCKS || (!round.has_parent && gap >= MISSING_BLOCKS),
        };
        let span =
            Duration::from_millis(tree.top().timestamp.0.saturating_sub(tree.root().timestamp.0));
        self.is_far_behind = self.state.is_fetching()
            || (!round.has_parent && gap >= MAX_ANSWERED_BLOCKS as u64)
            || (self.is_catching_up && span > config.link_period() * FAR_PERIODS);
    }

    /// Asks for the blocks that certificates and proposals build on, and for the batches that blocks
    /// name and the mempool does not hold.
    pub fn fetch<'a>(
        &mut self,
        missing_parents: impl Iterator<Item = &'a Arc<Qc>>,
        proposed: impl Iterator<Item = &'a Node>,
        holds: impl Fn(&BatchRef) -> bool,
        chain: ChainInfo<'a>,
        io: &mut Io,
    ) {
        if chain.lineage.is_whole() && !self.state.is_expected(&self.offers, chain.lineage) {
            let (ThisEpoch { blocks, batches }, sources) = (&mut self.epoch, &mut self.sources);
            blocks.fetch(missing_parents, |peer| batches.open_to(peer), sources, chain, io);
            batches.fetch(proposed, holds, |peer| blocks.open_to(peer), sources, chain, io);
        }
    }

    /// The part of an answer that may go into the tree, or else what came of it.
    pub fn vet(
        &mut self,
        peer: &PublicKey,
        run: Option<Run>,
        chain: ChainInfo<'_>,
    ) -> Result<Run, BlocksAnswer> {
        self.epoch.blocks.vet(peer, run, chain)
    }

    pub fn on_blocks(
        &mut self,
        request: (PublicKey, RequestId),
        answer: BlocksAnswer,
        chain: ChainInfo<'_>,
        io: &Io,
    ) {
        self.epoch.blocks.on_answer(request, answer, &mut self.sources, chain, io.now());
    }

    pub fn wants(&self, batch: &BatchRef) -> bool {
        self.epoch.batches.wants(batch)
    }

    /// Those of an answer's batches that a block names.
    pub fn wanted(&self, mut batches: Vec<Arc<Batch>>) -> Result<Vec<Arc<Batch>>, Offence> {
        if batches.len() > MAX_LISTED_BATCHES {
            return Err(Offence::Malformed);
        }
        batches.retain(|batch| self.wants(&batch.reference));
        Ok(batches)
    }

    /// Closes a request for batches, once the mempool has taken the `bytes` that were wanted.
    pub fn on_batches(
        &mut self,
        request: (PublicKey, RequestId),
        bytes: usize,
        holds: impl Fn(&BatchRef) -> bool,
        chain: ChainInfo<'_>,
        io: &Io,
    ) {
        self.epoch.batches.on_answer(request, bytes, holds, &mut self.sources, chain, io.now());
    }

    pub fn on_offers(&mut self, peer: PublicKey, offers: Vec<SnapshotId>) -> Result<(), Offence> {
        self.offers.insert(peer, offers)?;
        self.state.note_offers();
        Ok(())
    }

    /// A peer's first block, and those of its endorsements that hold.
    pub fn on_holdings(&mut self, peer: PublicKey, oldest: Height, checked: Vec<Arc<Endorsement>>) {
        self.offers.note_holdings(peer, oldest, checked);
        self.state.note_offers();
    }

    /// At every step: whether the application needs a snapshot from the peers.
    pub fn set_need(&mut self, need: Option<Need>, io: &mut Io) {
        self.state.set_need(need, io);
    }

    /// Chooses and fetches a snapshot. Gives it once it is complete and `may_install`.
    pub fn fetch_snapshot(
        &mut self,
        may_install: bool,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) -> Option<Arc<Manifest>> {
        self.state.renew_lease(&self.offers, io);
        if !self.state.is_fetching() {
            self.state.consider(self.snapshot_distance?, &self.offers, chain, io);
            return None;
        }
        let manifest = self.state.fetch(may_install, &self.offers, &mut self.sources, chain, io)?;
        // A peer that lacked the blocks up to it may be the only one with those after it.
        self.epoch.blocks = BlockFetcher::default();
        self.sources.forget_failures();
        Some(manifest)
    }

    pub fn is_fetching(&self) -> bool {
        self.state.is_fetching()
    }

    /// Whether commits must pause, so that a fetched snapshot can take their place.
    pub fn is_installing(&self) -> bool {
        self.state.is_installing()
    }

    /// Tells whether this is the manifest that a transfer was waiting for.
    pub fn on_manifest(
        &mut self,
        manifest: &Arc<Manifest>,
        chain: ChainInfo<'_>,
    ) -> Result<bool, Offence> {
        self.state.transfer(manifest.id()).map_or(Ok(false), |one| one.on_manifest(manifest, chain))
    }

    pub fn on_scanned(&mut self, snapshot: SnapshotId, missing: BTreeSet<u32>, io: &mut Io) {
        if let Some(transfer) = self.state.transfer(snapshot) {
            transfer.on_scanned(missing, io);
        }
    }

    pub fn on_chunk(
        &mut self,
        peer: PublicKey,
        (snapshot, index): (SnapshotId, u32),
        bytes: Vec<u8>,
        io: &mut Io,
    ) -> Result<(), Offence> {
        let transfer = self.state.transfer(snapshot);
        let (offers, inflow) = (&mut self.offers, &mut self.sources.inflow);
        transfer.map_or(Ok(()), |one| one.on_chunk(peer, (index, bytes), offers, inflow, io))
    }

    pub fn on_chunk_stored(&mut self, snapshot: SnapshotId, io: &mut Io) {
        if let Some(transfer) = self.state.transfer(snapshot) {
            transfer.on_chunk_stored(io);
        }
    }

    /// The installed snapshot is safe on disk.
    pub fn on_installed(&mut self) {
        self.state.on_installed();
    }
}
