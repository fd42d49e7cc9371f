//! What the simulator alone may see of a replica, or do to it.

use super::intake::Front;
use super::state::{Life, Replica, chain};

impl Replica {
    /// The last committed block that is safe on disk.
    pub fn height(&self) -> crate::Height {
        self.execution.durable().block.height
    }

    /// The position after the last of its own batches.
    pub fn own_end(&self) -> crate::types::Position {
        self.mempool.own_end()
    }

    /// The signature checks of its consensus in this epoch, and how far its certificates have got.
    pub fn work(&mut self) -> (u64, (crate::View, crate::View)) {
        (self.consensus.checks(), chain(&self.consensus, &self.membership).highest.progress())
    }

    /// Whether it has a whole snapshot, and commits nothing until that is in place.
    pub fn is_installing(&self) -> bool {
        self.sync.is_installing()
    }

    pub fn is_leaving(&self) -> bool {
        self.life != Life::Running
    }

    /// Whether it forwards its submissions, in place of sealing them.
    pub fn forwards(&self) -> bool {
        !self.membership.is_validator()
    }

    /// Whether a transaction waits for an earlier one of its sender that nobody may ever send.
    pub fn has_early_transaction(&self) -> bool {
        matches!(&self.front, Front::Queue(queue) if queue.has_early())
    }

    /// A faulty validator does not stop signing when it meets what its owner has forged.
    pub fn ignore_own_signatures(&mut self) {
        self.membership.sign_without_record();
        self.consensus.sign_without_record();
    }

    /// A part of this replica that holds more than it may. The bounds are stated here afresh, so
    /// that a slip in one of the parts does not loosen its own check.
    pub fn excess(&self) -> Option<String> {
        let (tree, validators) =
            (chain(&self.consensus, &self.membership).tree, self.committee().size());
        let (votes, proposals) = self.consensus.sizes();
        let named: usize = tree.nodes().map(|node| node.block.payload.len()).sum();
        let open_views = self.view().0 - tree.root().block.view.0.min(self.view().0);
        let (batches, reports) = self.mempool.sizes();
        let ([queued, outcomes, handed], (writes, waiting)) = match &self.front {
            Front::Queue(queue) => (queue.sizes(), (0, 0)),
            Front::Relay(relay) => ([0; 3], relay.1.sizes()),
        };
        let frame = crate::api::Lane::Batches.max_frame_bytes(self.committee());
        let parts = [
            ("bytes in its queue", queued, 32 << 20),
            ("bytes of outcomes", outcomes, 64 << 20),
            ("bytes that were handed over", handed, (33 << 20) + frame),
            ("writes of a follower", writes, 4096),
            ("bytes of followers' writes", waiting, (32 << 20) + frame),
            ("votes", votes, 2 * 8 * validators),
            ("proposals", proposals, 8 * validators),
            // For each view, its first proposal of each kind and the block that was certified.
            ("blocks", tree.nodes().count(), 3 * (open_views as usize + validators)),
            ("batches", batches, 4097 * validators + named),
            ("batch reports", reports, (130 * validators).max(2060) * validators),
            ("results", self.execution.size(), 256 * (validators + 1)),
        ];
        let (part, size, bound) = parts.into_iter().find(|(_, size, bound)| size > bound)?;
        Some(format!("it holds {size} {part}, and the bound is {bound}"))
    }
}
