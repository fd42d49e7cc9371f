//! Between the parts that keep the store: snapshots that are taken or fetched, repair, and an
//! application that has to catch up from what is stored.

use std::sync::Arc;

use super::router::{Replica, chain};
use crate::api::NodeError;
use crate::chain::{Checkpoint, Manifest};
use crate::io::{Held, Stored};
use crate::parts::sync::Need;
use crate::primitives::Height;

impl Replica {
    pub(super) fn fetch_snapshot(&mut self) {
        let may_install = !self.io.outbox.is_holding()
            && !self.execution.is_restoring()
            && self.snapshots.is_idle();
        let chain = chain(&self.consensus, &self.membership);
        if let Some(manifest) = self.sync.fetch_snapshot(may_install, chain, &mut self.io) {
            let replaces_blocks = manifest.height() > chain.tree.root().block.height;
            self.membership.store_ends(&mut self.io);
            self.snapshots.write_endorsement(&manifest, &mut self.io);
            match replaces_blocks {
                true => self.install(&manifest),
                false => self.shelve(&manifest),
            }
            self.io.outbox.hold(Held::Snapshot { manifest, replaces_blocks });
        }
    }

    /// Makes a snapshot's block the last committed one. The application follows once that is synced.
    fn install(&mut self, manifest: &Arc<Manifest>) {
        let commit = &manifest.contents.commit;
        let is_same_epoch = self.membership.is_in(commit.epoch);
        let unnamed = if is_same_epoch { self.consensus.skip_to(commit) } else { Vec::new() };
        self.mempool.skip_to(commit, &unnamed, &mut self.io);
        if !is_same_epoch {
            let committee =
                self.lineage().get(commit.epoch).expect("it verified the manifest").clone();
            self.begin_epoch(Checkpoint {
                committee,
                root: commit.state.clone(),
                qc: commit.qc.clone(),
            });
        }
        self.execution.on_install(manifest);
        Stored::installing(manifest).into_iter().for_each(|item| self.io.outbox.write(item));
    }

    /// Keeps a snapshot of a block that is committed already, for the application alone.
    fn shelve(&mut self, manifest: &Arc<Manifest>) {
        let epoch = manifest.contents.commit.epoch;
        self.io.outbox.write_in(epoch, Stored::Snapshot(manifest.clone()));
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

    /// The application has skipped the blocks up to `height`, so it will not answer for their batches.
    pub(super) fn on_restored(&mut self, height: Height) {
        let Some(manifest) = self.snapshots.kept().find(|one| one.height() == height) else {
            return;
        };
        let commit = &manifest.contents.commit;
        let me = self.lineage().committee_at(height).index_of(self.membership.key());
        let next = me.map(|me| commit.state.next_batches[me.get()]).unwrap_or_default();
        self.mempool.on_restored((commit.epoch, next), &mut self.io);
    }

    /// Takes snapshots, prunes, repairs, and feeds an application that is behind.
    pub(super) fn tend_store(&mut self) -> Result<(), NodeError> {
        if self.sync.is_installing() {
            return Ok(());
        }
        let Self { io, execution, snapshots, repair, .. } = self;
        let chain = chain(&self.consensus, &self.membership);
        let executed = (&**execution.durable(), execution.applied());
        snapshots.step(executed, |height| repair.has_damaged_chunk(height), chain, io);
        execution.set_cadence(snapshots.cadence(chain, io.now()));
        let kept: Vec<_> = snapshots.kept().collect();
        repair.step(&kept, execution.durable().block.height, chain, io);
        self.feed_application();
        self.endorse()
    }

    /// In place of blocks that are pruned or lost it gets a snapshot, from the peers if need be.
    fn feed_application(&mut self) {
        let Self { io, execution, sync, snapshots, repair, .. } = self;
        if repair.holds_up_application() {
            return;
        }
        let oldest = snapshots.oldest().max(repair.after_lost_block().unwrap_or_default());
        let refused = snapshots.refused(sync.is_fetching(), io);
        let snapshot = snapshots.kept().rfind(|one| {
            !repair.has_lost_chunk(one.height()) && refused.is_none_or(|id| id != one.id())
        });
        let is_stranded =
            execution.catch_up(oldest, snapshot, chain(&self.consensus, &self.membership), io);
        sync.set_need(is_stranded.then(|| Need { lowest: Height(oldest.0 - 1), refused }), io);
    }

    fn endorse(&mut self) -> Result<(), NodeError> {
        let unsigned = self.snapshots.unsigned(chain(&self.consensus, &self.membership));
        let Some((snapshot, me)) = unsigned.zip(self.membership.config().me) else { return Ok(()) };
        let signature = self.consensus.lend_notary().0.endorse(snapshot)?;
        let chain = chain(&self.consensus, &self.membership);
        let taken = self.snapshots.on_signature(me, (snapshot, signature), chain, &mut self.io);
        assert!(taken.is_ok(), "one's own signature is taken as it is");
        Ok(())
    }
}
