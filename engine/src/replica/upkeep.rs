//! Between the parts that keep the store: snapshots that are taken or fetched, repair, and an
//! application that has to catch up from what is stored.

use std::sync::Arc;

use super::router::{Replica, chain};
use crate::api::NodeError;
use crate::chain::Manifest;

impl Replica {
    pub(super) fn fetch_snapshot(&mut self) {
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

    /// A fetched snapshot is safe on disk.
    pub(super) fn on_fetched(&mut self, manifest: Arc<Manifest>, replaces_blocks: bool) {
        if replaces_blocks {
            self.execution.on_installed(&manifest);
        }
        self.sync.on_installed();
        self.repair.on_fetched(manifest.height());
        let chain = chain(&self.consensus, &self.membership);
        self.snapshots.on_fetched(manifest, replaces_blocks, chain, &mut self.io);
    }

    /// Takes snapshots, prunes, repairs, and feeds an application that is behind.
    pub(super) fn tend_store(&mut self) -> Result<(), NodeError> {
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
            let signature = consensus.lend_notary().0.endorse(snapshot)?;
            snapshots.on_signed((snapshot, signature), chain(consensus, membership), io);
        }
        Ok(())
    }
}
