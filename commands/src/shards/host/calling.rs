//! Which shards a key is to serve.

use std::collections::BTreeMap;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use crate::shards::model::{Charter, Directory, Genesis, Listed, Seal};
use crate::{Committee, Epoch, PublicKey, Shard};

/// All that a host needs to start a shard's node.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Calling {
    pub shard: Shard,
    pub charter: Option<Arc<Charter>>,
    /// A committee that has begun. None stands for that of the genesis.
    pub committee: Option<Listed>,
    /// The epoch whose committee lists the key.
    pub epoch: Epoch,
}

impl Calling {
    /// The committee to start from, unless the parts do not fit together.
    pub fn committee<'a>(&'a self, genesis: &'a Genesis) -> Option<&'a Committee> {
        let first = genesis.committees().get(&self.shard);
        let is_rooted = match &self.charter {
            Some(charter) => first.is_none() && charter.shard() == self.shard,
            None => first.is_some(),
        };
        let committee = self.committee.as_ref().map(|listed| &listed.0).or(first)?;
        let spec = committee.spec();
        (is_rooted && (spec.shard, &*spec.network) == (self.shard, genesis.network()))
            .then_some(committee)
    }

    /// What `directory` calls `key` to: open shards that list it now or next, and planned ones.
    pub fn all(directory: &Directory, key: &PublicKey) -> Vec<Self> {
        let lists = |committee: &&Committee| committee.index_of(key).is_some();
        let open = directory.shards().filter(|shard| directory.closure(*shard).is_none());
        let members = open.filter_map(|shard| {
            let listing = directory.named(shard).into_iter().chain(directory.committee(shard));
            let epoch = listing.into_iter().find(lists)?.epoch();
            let committee = directory.entries.get(&shard).and_then(|it| it.committee.clone());
            Some(Self { shard, charter: directory.charter(shard).cloned(), committee, epoch })
        });
        let planned = directory.entries.values().filter_map(|entry| entry.planned.clone());
        let founders = planned.filter(|charter| lists(&&charter.first.0)).map(|charter| Self {
            shard: charter.shard(),
            committee: Some(charter.first.clone()),
            charter: Some(charter),
            epoch: Epoch(0),
        });
        members.chain(founders).collect()
    }
}

/// What others have told a host that has no open shard of its own to learn from.
#[derive(Default)]
pub struct Hearsay(BTreeMap<PublicKey, Vec<Calling>>);

impl Hearsay {
    /// Notes the answer of `key`, and gives the part of it that an honest member of one of the
    /// `guides` has given too.
    pub fn add(
        &mut self,
        guides: &[Committee],
        key: PublicKey,
        answer: Vec<Calling>,
    ) -> Vec<Calling> {
        let guides: Vec<_> = guides.iter().filter(|one| one.index_of(&key).is_some()).collect();
        if guides.is_empty() {
            return Vec::new();
        }
        self.0.insert(key, answer);
        let is_vouched = |calling: &&Calling| {
            guides.iter().any(|guide| {
                let agreed = self.0.iter().filter(|(_, answer)| answer.contains(calling));
                Seal::suffice(guide, agreed.filter_map(|(key, _)| guide.index_of(key)))
            })
        };
        self.0[&key].iter().filter(is_vouched).cloned().collect()
    }
}
