//! What the simulator alone may see of a replica, or do to it.

use super::Replica;

impl Replica {
    /// The last committed block that is safe on disk.
    pub fn height(&self) -> crate::Height {
        self.execution.durable.block.height
    }
    /// A faulty validator does not stop signing when it meets what its owner has forged.
    pub fn ignore_own_signatures(&mut self) {
        self.options.sign_without_record = true;
    }

    /// A part of this replica that holds more than it may. The bounds are stated here afresh, so
    /// that a slip in one of the parts does not loosen its own check.
    pub fn excess(&self) -> Option<String> {
        let validators = self.committee.size();
        let named: usize = self.tree.nodes().map(|node| node.block.payload.len()).sum();
        let open_views = self.round.view.0 - self.tree.root().block.view.0.min(self.round.view.0);
        let (batches, reports) = self.pool.sizes();
        let parts = [
            ("votes", self.votes.size(), 2 * 8 * validators),
            ("proposals", self.proposals.unproven().count(), 8 * validators),
            // For each view, its first proposal and the block that was certified.
            ("blocks", self.tree.nodes().count(), 2 * (open_views as usize + validators)),
            ("batches", batches, 4097 * validators + named),
            ("batch reports", reports, 130 * validators * validators),
            ("results", self.results.size(), 256 * (validators + 1)),
        ];
        let (part, size, bound) = parts.into_iter().find(|(_, size, bound)| size > bound)?;
        Some(format!("it holds {size} {part}, and the bound is {bound}"))
    }
}
