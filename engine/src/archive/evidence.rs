//! Stored proof of double signing.

use std::sync::Arc;

use super::key::Key;
use super::records::Archive;
use crate::api::{NodeError, Store};
use crate::chain::{CommitProof, Lineage};
use crate::committee::{Committee, CommitteeSpec};
use crate::primitives::{Epoch, ValidatorIndex};
use crate::types::{Block, Evidence};

impl<S: Store> Archive<S> {
    /// All that is not damaged (R1), each with its epoch.
    pub(super) fn evidence(&self, lineage: &Lineage) -> Result<Vec<(Epoch, Evidence)>, NodeError> {
        let mut all = Vec::new();
        for epoch in lineage.all().iter().map(Committee::epoch) {
            let offenders = [0, u16::MAX].map(|index| Key::Evidence(epoch, ValidatorIndex(index)));
            for one in self.scan(offenders, usize::MAX)? {
                all.extend(self.or_damaged(one)?.map(|one| (epoch, one)));
            }
        }
        Ok(all)
    }

    /// E7: what a committed block carries of an earlier epoch, with that epoch's committee.
    pub fn late_evidence(&self, block: &Block) -> Result<Option<(Committee, Evidence)>, NodeError> {
        let Some(evidence @ Evidence { epoch: Some(epoch), .. }) = block.split_evidence().1 else {
            return Ok(None);
        };
        Ok(Some((self.stated_committee(*epoch)?, evidence.with_epoch(None))))
    }

    /// The committee of `epoch` as far as the chain states it, which is the same on every node.
    pub fn stated_committee(&self, epoch: Epoch) -> Result<Committee, NodeError> {
        let spec = match epoch.0.checked_sub(1) {
            None => Some(self.require::<CommitteeSpec>(Key::Origin)?.with_placeholders()),
            Some(before) => {
                let end: Arc<CommitProof> = self.require(Key::End(Epoch(before)))?;
                end.headers.first().and_then(|last| last.next_committee().cloned())
            }
        };
        let spec =
            spec.ok_or_else(|| NodeError::store("the end of an epoch names no committee"))?;
        Committee::new(spec).map_err(NodeError::store)
    }
}
