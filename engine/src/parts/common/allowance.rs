//! How much memory a node may take for the batches that pass through it.

/// It is less than the most where the process has a small budget, or other busy shards.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Allowance(usize);

impl Allowance {
    /// It fills the longest links, so more would only lengthen queues.
    pub const MOST: Self = Self(96 << 20);
    /// Whatever it is, each stage takes one batch or block, so the chain goes on.
    const LEAST: Self = Self(3 << 20);

    pub fn of(bytes: usize) -> Self {
        Self(bytes.clamp(Self::LEAST.0, Self::MOST.0))
    }

    /// The bound on all uncommitted batches.
    pub fn whole(self) -> usize {
        self.0
    }

    /// The usual bound on what waits at one stage: for a block, for a commit, for the disk or for the
    /// application.
    pub fn stage(self) -> usize {
        self.0 / 3
    }
}
