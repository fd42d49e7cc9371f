//! What the application has named as the next committee in the course of one epoch.
//!
//! An application may start again from any height, so each change is kept, and not only the last.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::key::Key;
use super::records::Archive;
use crate::api::{NodeError, Store};
use crate::chain::NextCommittee;
use crate::committee::Terms;
use crate::io::Stored;
use crate::primitives::{Digest, Epoch, Height};

pub(crate) struct NextCommittees {
    epoch: Epoch,
    /// Each stands from its height until the next.
    changes: BTreeMap<Height, Option<Arc<NextCommittee>>>,
}

impl<S: Store> Archive<S> {
    pub fn next_committees(&self, epoch: Epoch) -> Result<NextCommittees, NodeError> {
        let only = self.get::<Arc<NextCommittee>>(Key::OnlyNextCommittee(epoch))?;
        let only = only.map(|next| Ok((next.height, Some(next))));
        let keys = [0, u64::MAX].map(|height| Key::NextCommittee(epoch, Height(height)));
        let read = |(height, next, is_borrowed): (Height, Option<NextCommittee>, bool)| {
            (height, next.map(|next| Arc::new(NextCommittee { is_borrowed, ..next })))
        };
        let changes = only.into_iter().chain(self.scan(keys, usize::MAX)?.map(|one| one.map(read)));
        Ok(NextCommittees { epoch, changes: changes.collect::<Result<_, _>>()? })
    }
}

impl NextCommittees {
    pub fn epoch(&self) -> Epoch {
        self.epoch
    }

    /// The one that stands after the block at `height`.
    pub fn at(&self, height: Height) -> Option<Arc<NextCommittee>> {
        self.changes.range(..=height).next_back().and_then(|(_, next)| next.clone())
    }

    /// Whether a committee with this id was named up to `height`.
    pub fn has_named(&self, id: Digest, height: Height) -> bool {
        let mut named = self.changes.range(..=height).filter_map(|(_, next)| next.as_ref());
        named.any(|next| Terms::of(&next.spec).id() == id)
    }

    /// Makes `next` the one that stands after `height`, whatever an earlier run made of that block.
    pub fn set(
        &mut self,
        archive: &Archive<impl Store>,
        height: Height,
        next: Option<Arc<NextCommittee>>,
    ) -> Result<(), NodeError> {
        if self.at(height) != next {
            archive.persist(self.epoch, Stored::NextCommittee(height, next.clone()))?;
            self.changes.insert(height, next);
        }
        Ok(())
    }
}
