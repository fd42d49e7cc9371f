//! Keeps a host linked with every committee that it may have mail for or from.

use std::collections::BTreeMap;
use std::time::{Duration, Instant};

use super::home::wall_clock;
use crate::shards::model::Directory;
use crate::{Committee, CommitteeSpec, Digest, Messenger, Shard};

/// How long a committee stays a contact after it has handed over or closed.
const LINGER: Duration = Duration::from_secs(600);

pub struct Contacts {
    messenger: Messenger,
    /// The messenger has one committee for each shard number, and a shard can have three at once.
    /// So each is filed under a number of its own, and kept until the time given.
    filed: BTreeMap<Digest, (Shard, Instant)>,
    next: u32,
}

/// Those that `directory` has a use for.
pub fn committees(directory: &Directory) -> impl Iterator<Item = &Committee> {
    let since = wall_clock().0.saturating_sub(LINGER.as_millis() as u64);
    let is_recent = move |shard: &Shard| directory.closure(*shard).is_none_or(|it| it.at.0 > since);
    let present = directory.shards().filter(is_recent).filter_map(|it| directory.committee(it));
    let coming = directory.entries.values().flat_map(|entry| {
        entry.named.iter().chain(entry.planned.iter().map(|charter| &charter.first))
    });
    present.chain(coming.map(|listed| &listed.0))
}

impl Contacts {
    pub fn new(messenger: Messenger) -> Self {
        Self { messenger, filed: BTreeMap::new(), next: u32::MAX }
    }

    /// It must be called well within [`LINGER`] of the last time.
    pub fn keep<'a>(&mut self, committees: impl Iterator<Item = &'a Committee>) {
        let now = Instant::now();
        for committee in committees {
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
            self.filed.entry(committee.spec().digest()).or_insert_with(file).1 = now + LINGER;
        }
        for (_, (shard, _)) in self.filed.extract_if(.., |_, (_, until)| *until < now) {
            self.messenger.remove_contacts(shard);
        }
    }
}
