//! How a host learns that a shard is over, when that shard's own chain cannot tell it.
//!
//! The shard may have closed and stopped while the host was down, or its founding may have been called
//! off. The host asks the shard's committee, and its parent's, and believes more than a third of either.
//! It never takes a third shard's directory for proof, since a hostile parent may have written that.

use std::collections::BTreeSet;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::shards::chain::{Outlook, Stage};
use crate::shards::model::{Directory, Seal};
use crate::{Committee, Epoch, PublicKey, Shard};

/// Is this shard over?
#[derive(Clone, Copy, BorshSerialize, BorshDeserialize)]
pub struct Doubt {
    pub shard: Shard,
    /// Its parent and the number of that one's plan, while it has no state.
    pub plan: Option<(Shard, u32)>,
}

impl Doubt {
    pub fn of(Outlook { directory, stage, .. }: &Outlook) -> Self {
        let charter = directory.charter(directory.own).filter(|_| *stage == Stage::Awaiting);
        Self { shard: directory.own, plan: charter.map(|it| (it.parent, it.plan)) }
    }

    /// Whether the `parent`'s own directory shows that it has given up on the shard.
    pub fn is_called_off(&self, parent: &Directory) -> bool {
        let Some(((_, plan), entry)) = self.plan.zip(parent.entries.get(&parent.own)) else {
            return false;
        };
        entry.plans >= plan && parent.committee(self.shard).is_none()
    }
}

/// The committees that can answer a shard's [`Doubt`].
pub fn judges(outlook: &Outlook) -> impl Iterator<Item = &Committee> {
    let parent =
        Doubt::of(outlook).plan.and_then(|(parent, _)| outlook.directory.committee(parent));
    parent.into_iter().chain([outlook.directory.own_committee()])
}

/// Those who have said that a shard is over.
#[derive(Default)]
pub struct Witnesses(BTreeSet<PublicKey>);

impl Witnesses {
    pub fn add(&mut self, outlook: &Outlook, key: PublicKey) {
        if judges(outlook).any(|committee| committee.index_of(&key).is_some()) {
            self.0.insert(key);
        }
    }

    pub fn suffice(&self, outlook: &Outlook) -> bool {
        judges(outlook)
            .any(|of| Seal::suffice(of, self.0.iter().filter_map(|key| of.index_of(key))))
    }
}

/// The successors who have told a validator that has left that every shard knows them.
///
/// It cannot count on hearing that from the shards themselves. One that learns of the old committee and
/// the new at once, or restarts, has no link with it. Another may have closed or changed its own committee.
#[derive(Default)]
pub struct Relief(Epoch, BTreeSet<PublicKey>);

impl Relief {
    pub fn add(&mut self, successors: &Committee, epoch: Epoch, key: PublicKey) {
        if epoch == successors.epoch() && successors.index_of(&key).is_some() {
            if self.0 != epoch {
                *self = Self(epoch, BTreeSet::new());
            }
            self.1.insert(key);
        }
    }

    pub fn suffices(&self, successors: &Committee) -> bool {
        self.0 == successors.epoch()
            && Seal::suffice(successors, self.1.iter().filter_map(|key| successors.index_of(key)))
    }
}
