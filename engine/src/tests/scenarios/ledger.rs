//! An application that remembers what it was given, and cannot take snapshots.

use super::Run;
use super::run::brisk;
use crate::api::{Application, Applied, CommittedBlock};
use crate::primitives::{BoxError, Digest, Height};
use crate::sim::{Hasher, Setup, Simulation};

#[derive(Default)]
pub struct Ledger {
    hasher: Hasher,
    pub blocks: Vec<CommittedBlock>,
}

impl Ledger {
    pub(super) fn run(setup: Setup) -> Run<Self> {
        Run::of(Simulation::with_application(brisk(setup), Self::default).unwrap())
    }
}

impl Application for Ledger {
    fn last_applied(&self) -> (Height, Digest) {
        self.hasher.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut crate::Context<'_>,
    ) -> Result<Applied, BoxError> {
        self.blocks.push(block.clone());
        self.hasher.apply(block, context)
    }
}
