//! Keeps a host linked with every committee that it may have mail for or from.

use std::cmp::Reverse;
use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::home::wall_clock;
use crate::shards::model::Directory;
use crate::{Committee, CommitteeSpec, Digest, Messenger, Shard};

/// How long a committee stays a contact after it has handed over or closed.
const LINGER: Duration = Duration::from_secs(600);
/// How many of one shard's linger at once. A hostile shard can name another in every block.
const LINGERING: usize = 2;

pub struct Contacts {
    messenger: Messenger,
    /// By the shard that answers for them. The messenger has one committee for each shard number, so
    /// each is filed under a number of its own. The time is when it was last of use.
    filed: BTreeMap<Shard, BTreeMap<Digest, (Shard, Instant)>>,
    next: u32,
}

/// Those that `directory` has a use for, each with the shard that answers for it.
pub fn committees(directory: &Directory) -> impl Iterator<Item = (Shard, &Committee)> {
    let since = wall_clock().0.saturating_sub(LINGER.as_millis() as u64);
    let is_recent = move |shard: &Shard| directory.closure(*shard).is_none_or(|it| it.at.0 > since);
    let present =
        directory.shards().filter(is_recent).filter_map(|it| Some((it, directory.committee(it)?)));
    present.chain(directory.entries.iter().flat_map(|(shard, entry)| {
        let coming = entry.named.iter().chain(entry.planned.iter().map(|charter| &charter.first));
        coming.map(|listed| (*shard, &listed.0))
    }))
}

impl Contacts {
    pub fn new(messenger: Messenger) -> Self {
        Self { messenger, filed: BTreeMap::new(), next: u32::MAX }
    }

    /// Links with `committees`, and drops those that have been of no use for long.
    pub fn keep<'a>(&mut self, committees: impl Iterator<Item = (Shard, &'a Committee)>) {
        let now = Instant::now();
        for (owner, committee) in committees {
            let file = || {
                let shard = Shard(self.next);
                self.next = self.next.wrapping_sub(1);
                if let Ok(copy) =
                    Committee::new(CommitteeSpec { shard, ..committee.spec().clone() })
                {
                    self.messenger.add_contacts(&copy);
                }
                (shard, now)
            };
            self.filed
                .entry(owner)
                .or_default()
                .entry(committee.spec().digest())
                .or_insert_with(file)
                .1 = now;
        }
        for filed in self.filed.values_mut() {
            let mut unused: Vec<_> = filed
                .iter()
                .filter(|(_, (_, used))| *used < now)
                .map(|(id, (_, used))| (Reverse(*used), *id))
                .collect();
            unused.sort();
            for (place, (Reverse(used), id)) in unused.into_iter().enumerate() {
                if (place >= LINGERING || used + LINGER < now)
                    && let Some((shard, _)) = filed.remove(&id)
                {
                    self.messenger.remove_contacts(shard);
                }
            }
        }
    }
}
