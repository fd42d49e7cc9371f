//! The first early proposal seen for each view that is not committed yet (P11).

use std::collections::BTreeMap;
use std::sync::Arc;

use super::proposals::make_room;
use crate::primitives::{Signature, ValidatorIndex, View};
use crate::types::Block;

pub(crate) struct Early {
    pub leader: ValidatorIndex,
    /// Its justify has no signers.
    pub block: Arc<Block>,
    /// `None` for one's own, whose signature must wait for a sync.
    pub signature: Option<Signature>,
}

#[derive(Default)]
pub(crate) struct EarlyProposals(BTreeMap<View, Early>);

impl EarlyProposals {
    pub fn get(&self, view: View) -> Option<&Early> {
        self.0.get(&view)
    }

    /// Lowest view first.
    pub fn all(&self) -> impl Iterator<Item = &Early> {
        self.0.values()
    }

    pub fn insert(
        &mut self,
        leader: ValidatorIndex,
        block: Arc<Block>,
        signature: Option<Signature>,
    ) {
        self.0.insert(block.view, Early { leader, block, signature });
        make_room(&mut self.0, |early| early.leader == leader);
    }

    pub fn forget_up_to(&mut self, view: View) {
        self.0.extract_if(..=view, |_, _| true).for_each(drop);
    }
}
