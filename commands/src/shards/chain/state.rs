//! The layer's part of a shard's state, and how it is stored.

use std::collections::{BTreeMap, BTreeSet};
use std::io;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::application::{Changes, Records};
use super::draft::Draft;
use super::table::{Rows, Table};
use crate::shards::model::{
    Batch, Channel, Charter, Directory, Entry, FORMAT, Genesis, Listed, Parcel, Sealed, Step,
    extend, pack,
};
use crate::{Committee, Digest, Epoch, Height, Shard};

/// The record that has the format's version and the hash of all others. It sorts first.
const VERSION_KEY: [u8; 1] = [0];

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub enum Stage {
    /// Founded, and without its first state.
    Awaiting = 0,
    #[default]
    Open = 1,
    /// Open, and waiting for the heir's answer or the end of the block that brought it.
    Offering { heir: Shard, is_accepted: bool } = 2,
    /// It only finishes its mail. Once it is settled, none of its messages can come back.
    Closed { heir: Shard, is_settled: bool } = 3,
}

impl Stage {
    pub fn is_open(self) -> bool {
        matches!(self, Self::Open | Self::Offering { .. })
    }
}

#[derive(Clone, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Own {
    pub stage: Stage,
    /// The last block of each epoch.
    pub ends: Vec<Height>,
    /// The committee up to which the steps prove this shard's own epochs, as in an [`Entry`].
    pub recorded: Option<Listed>,
    /// How many offers to close it has made.
    pub offers: u64,
    /// The shard whose offer it has accepted, until its state is here.
    pub testator: Option<Shard>,
    /// The shards that have closed into it, and have not settled.
    pub wards: BTreeSet<Shard>,
    /// The size of the pieces.
    pub piece_bytes: u64,
}

#[derive(Clone)]
pub struct State {
    pub shard: Shard,
    pub genesis: Genesis,
    /// One row.
    own: Table<u8, Own>,
    pub entries: Table<Shard, Entry>,
    pub channels: Table<Shard, Channel>,
    /// The outboxes.
    pub batches: Table<(Shard, u64), Sealed>,
    /// Batches that have come before their turn.
    pub early: Table<(Shard, u64), Batch>,
    /// What has come of a state.
    pub pieces: Table<u32, Batch>,
    /// The shard's descent, and its own changes of committee.
    pub steps: Table<(Shard, Epoch), Step>,
    /// What the present block has sent, and to whom it has something to state.
    pub drafts: BTreeMap<Shard, Draft>,
    pub touched: BTreeSet<Shard>,
}

impl State {
    /// The state before the first block. A shard that is not of the genesis has a `charter`.
    pub fn new(genesis: Genesis, shard: Shard, charter: Option<Arc<Charter>>) -> Self {
        let mut state = Self::empty(genesis, shard);
        state.own.set(0, Own::default());
        if let Some(charter) = charter {
            *state.own_mut() = Own {
                stage: Stage::Awaiting,
                recorded: Some(charter.first.clone()),
                ..Own::default()
            };
            state.entry(charter.parent).committee = charter.founders.clone();
            state.entries.set(shard, Entry::founded(charter));
        }
        state
    }

    fn empty(genesis: Genesis, shard: Shard) -> Self {
        Self {
            shard,
            genesis,
            own: Table::new(),
            entries: Table::new(),
            channels: Table::new(),
            batches: Table::unhashed(),
            early: Table::new(),
            pieces: Table::new(),
            steps: Table::new(),
            drafts: BTreeMap::new(),
            touched: BTreeSet::new(),
        }
    }

    /// The state that `records` hold, with every row counted as changed.
    pub fn load(genesis: Genesis, shard: Shard, records: &Records) -> io::Result<Self> {
        let fault = |fault: &str| io::Error::other(format!("the records of the shards {fault}"));
        let hash = match records.get(&VERSION_KEY[..]).map(Vec::as_slice) {
            Some([FORMAT, hash @ ..]) => hash,
            Some([other, ..]) => return Err(fault(&format!("have format {other}, not {FORMAT}"))),
            _ => return Err(fault("are missing: store the changes that `commit` is given")),
        };
        let mut state = Self::empty(genesis, shard);
        for (key, value) in records.iter().filter(|(key, _)| **key != VERSION_KEY) {
            let (tag, key) = key.split_first().ok_or_else(|| fault("are damaged"))?;
            let table = state.tables().find(|(own, _)| own == tag);
            table
                .ok_or_else(|| fault("are damaged"))?
                .1
                .load(key, value)
                .map_err(|_| fault("are damaged"))?;
        }
        let is_whole = state.clone().flush().1.0 == hash
            && state.channels.values().map(|it| it.total - it.heard.acknowledged).sum::<u64>()
                == state.batches.len() as u64
            && state.channels.iter().all(|(to, channel)| state.has_outbox(*to, channel));
        if is_whole { Ok(state) } else { Err(fault("are damaged, or are another shard's")) }
    }

    /// Whether the batches for `to` are those to which `channel` commits.
    fn has_outbox(&self, to: Shard, channel: &Channel) -> bool {
        let head = (channel.heard.acknowledged..channel.total).rev().try_fold(
            channel.head,
            |head, number| {
                let Sealed { base, digest, batch } = self.batches.get(&(to, number))?;
                let holds = *digest == Parcel::digest_of(batch) && extend(*base, *digest) == head;
                holds.then_some(*base)
            },
        );
        head.is_some()
    }

    fn tables(&mut self) -> impl Iterator<Item = (u8, &mut dyn Rows)> {
        let Self { own, entries, channels, batches, early, pieces, steps, .. } = self;
        let tables: [&mut dyn Rows; 7] = [own, entries, channels, batches, early, pieces, steps];
        (1..).zip(tables)
    }

    /// What has changed since the last call, and the hash of the whole.
    pub fn flush(&mut self) -> (Changes, Digest) {
        let mut changes = Changes::new();
        let digests: Vec<_> =
            self.tables().map(|(tag, table)| table.flush(tag, &mut changes)).collect();
        let hash = Digest::of("rota shards state", &(self.shard, digests));
        if !changes.is_empty() {
            changes.insert(VERSION_KEY.into(), Some(pack(&hash)));
        }
        (changes, hash)
    }

    pub fn into_records(mut self) -> Records {
        self.tables().for_each(|(_, table)| table.touch_all());
        self.flush().0.into_iter().filter_map(|(key, value)| Some((key, value?))).collect()
    }

    /// Whether anything but the mail has changed since the last flush.
    pub fn has_news(&self) -> bool {
        !(self.own.changed().is_empty()
            && self.entries.changed().is_empty()
            && self.steps.changed().is_empty())
    }

    pub fn own(&self) -> &Own {
        &self.own[&0]
    }

    pub fn own_mut(&mut self) -> &mut Own {
        self.own.edit(0, Own::default)
    }

    pub fn directory(&self) -> Directory {
        Directory {
            own: self.shard,
            genesis: self.genesis.clone(),
            entries: Arc::clone(&self.entries),
        }
    }

    pub fn entry(&mut self, shard: Shard) -> &mut Entry {
        self.entries.edit(shard, Entry::default)
    }

    pub fn channel(&mut self, other: Shard) -> &mut Channel {
        self.channels.edit(other, || Channel::new(self.shard, other))
    }

    pub fn epoch(&self) -> Epoch {
        Epoch(self.own().ends.len() as u64)
    }

    /// The committee whose end is the next to be recorded.
    pub fn recorded(&self) -> &Committee {
        let listed = self.own().recorded.as_ref().map(|listed| &listed.0);
        listed.unwrap_or_else(|| &self.genesis.committees()[&self.shard])
    }

    /// As [`Directory::has`], which would cost each message a directory.
    pub fn knows(&self, shard: Shard) -> bool {
        self.genesis.committees().contains_key(&shard) || self.entries.contains_key(&shard)
    }

    pub fn has_closed(&self, shard: Shard) -> bool {
        self.entries.get(&shard).is_some_and(|entry| entry.closed.is_some())
    }
}
