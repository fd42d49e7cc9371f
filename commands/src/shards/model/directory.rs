//! Which shards there are, and which committee speaks for each.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use borsh::{BorshDeserialize, BorshSerialize};

use super::limits::{MAX_ENTRIES, MIN_TRANSACTION_BYTES};
use super::numbers::Numbers;
use crate::{Committee, CommitteeSpec, Digest, Epoch, Shard, Timestamp};

/// The first committees of the shards with which a network starts. Every host has the same, as far
/// as their ids cover, for the network's whole life.
#[derive(Clone, Debug)]
pub struct Genesis(Arc<BTreeMap<Shard, Committee>>);

/// Why committees do not make a [`Genesis`].
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[non_exhaustive]
pub enum GenesisError {
    /// There is none.
    #[error("a network needs at least one shard")]
    Empty,
    /// One of them does not fit.
    #[error("the committee of shard {0} {1}")]
    Unfit(Shard, &'static str),
}

impl Genesis {
    /// Checks that `committees` belong together.
    ///
    /// # Errors
    /// Unless each is of epoch 0 of its own shard of one network, and has a `max_transaction_bytes`
    /// of at least [`MIN_TRANSACTION_BYTES`].
    pub fn new(committees: impl IntoIterator<Item = Committee>) -> Result<Self, GenesisError> {
        let mut all = BTreeMap::<Shard, Committee>::new();
        for committee in committees {
            let CommitteeSpec { network, shard, epoch, limits, .. } = committee.spec();
            let fault = if all.values().next().is_some_and(|one| one.spec().network != *network) {
                "is of another network"
            } else if all.contains_key(shard) {
                "is given twice"
            } else if *epoch != Epoch(0) {
                "is not of epoch 0"
            } else if limits.max_transaction_bytes < MIN_TRANSACTION_BYTES {
                "has a max_transaction_bytes under 512 KiB"
            } else {
                all.insert(*shard, committee);
                continue;
            };
            return Err(GenesisError::Unfit(*shard, fault));
        }
        if all.is_empty() { Err(GenesisError::Empty) } else { Ok(Self(all.into())) }
    }

    /// The committees, by shard.
    pub fn committees(&self) -> &BTreeMap<Shard, Committee> {
        &self.0
    }

    /// The ancestors of `shard` from the first on, and then itself, each with its range. They follow from
    /// its number, so they are nobody's word. There are none if no founding gives that number.
    pub(in crate::shards) fn line(&self, shard: Shard) -> Vec<(Shard, Numbers)> {
        let ranges = (0..).map(|place| Numbers::of_genesis(place, self.0.len()));
        let is_first = self.0.contains_key(&shard);
        let root = self.0.keys().copied().zip(ranges).find(|(first, numbers)| match is_first {
            true => *first == shard,
            false => numbers.range().contains(&shard),
        });
        let child = |(parent, numbers): &(Shard, Numbers)| {
            let next = numbers.towards(shard).filter(|_| *parent != shard)?;
            (!self.0.contains_key(&next.shard())).then(|| (next.shard(), next))
        };
        let line: Vec<_> = std::iter::successors(root, child).collect();
        if line.last().is_some_and(|(last, _)| *last == shard) { line } else { Vec::new() }
    }

    /// The shards of its [`line`](Self::line).
    pub(in crate::shards) fn lineage(&self, shard: Shard) -> Vec<Shard> {
        self.line(shard).into_iter().map(|(one, _)| one).collect()
    }

    pub(in crate::shards) fn network(&self) -> &str {
        &self.0.values().next().expect("there is at least one").spec().network
    }
}

/// A committee that came by a chain, so that all of it is the same on every node.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Listed(pub Committee);

impl BorshSerialize for Listed {
    fn serialize<W: io::Write>(&self, writer: &mut W) -> io::Result<()> {
        self.0.spec().serialize(writer)
    }
}

impl BorshDeserialize for Listed {
    fn deserialize_reader<R: io::Read>(reader: &mut R) -> io::Result<Self> {
        let spec = CommitteeSpec::deserialize_reader(reader)?;
        Committee::new(spec).map(Self).map_err(io::Error::other)
    }
}

/// All that a founded shard starts from, besides the genesis.
#[derive(Clone, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub struct Charter {
    pub parent: Shard,
    /// The parent's committee at the time, as in its [`Entry`].
    pub founders: Option<Listed>,
    /// Which of the parent's foundings it is, from 1.
    pub plan: u32,
    pub numbers: Numbers,
    pub first: Listed,
    pub at: Timestamp,
}

impl Charter {
    pub fn shard(&self) -> Shard {
        self.first.0.spec().shard
    }

    /// What the parent's leaves say of the child, once that has been given its state.
    pub fn deed(&self) -> (Digest, Numbers) {
        (self.first.0.id(), self.numbers)
    }

    /// Whether `parent`, as `directory` knows it, may have made it.
    pub fn is_by(&self, parent: Shard, directory: &Directory) -> bool {
        let (spec, network) = (self.first.0.spec(), directory.genesis.network());
        (self.parent, spec.epoch, &*spec.network) == (parent, Epoch(0), network)
            && directory.numbers(parent).and_then(|all| all.of_child(self.plan))
                == Some(self.numbers)
            && spec.shard == self.numbers.shard()
    }
}

#[derive(Clone, Copy, Debug, BorshSerialize, BorshDeserialize)]
pub struct Closure {
    pub heir: Shard,
    /// When this shard heard of it.
    pub at: Timestamp,
}

/// What is known of one shard. A first shard needs none until something changes.
#[derive(Clone, Debug, Default, BorshSerialize, BorshDeserialize)]
pub struct Entry {
    /// None stands for the genesis committee, whose addresses may differ between hosts.
    pub committee: Option<Listed>,
    pub charter: Option<Arc<Charter>>,
    /// Its next committee, until that takes over.
    pub named: Option<Listed>,
    /// How many foundings it has begun, and the one that waits.
    pub plans: u32,
    pub planned: Option<Arc<Charter>>,
    pub closed: Option<Closure>,
}

impl Entry {
    pub fn founded(charter: Arc<Charter>) -> Self {
        Self { committee: Some(charter.first.clone()), charter: Some(charter), ..Self::default() }
    }
}

/// The network as one shard knows it. Cloning it is cheap.
#[derive(Clone, Debug)]
pub struct Directory {
    pub own: Shard,
    pub genesis: Genesis,
    pub entries: Arc<BTreeMap<Shard, Entry>>,
}

impl Directory {
    pub fn has(&self, shard: Shard) -> bool {
        self.entries.contains_key(&shard) || self.genesis.0.contains_key(&shard)
    }

    /// That of a shard that it has, or of its own planned child.
    pub fn committee(&self, shard: Shard) -> Option<&Committee> {
        let listed = self.entries.get(&shard).and_then(|entry| entry.committee.as_ref());
        let planned = || self.planned().filter(|child| child.shard() == shard);
        (listed.map(|listed| &listed.0))
            .or_else(|| self.genesis.0.get(&shard))
            .or_else(|| planned().map(|child| &child.first.0))
    }

    pub fn own_committee(&self) -> &Committee {
        self.committee(self.own).expect("a shard knows itself")
    }

    pub fn named(&self, shard: Shard) -> Option<&Committee> {
        self.entries.get(&shard)?.named.as_ref().map(|named| &named.0)
    }

    pub fn planned(&self) -> Option<&Arc<Charter>> {
        self.entries.get(&self.own)?.planned.as_ref()
    }

    pub fn charter(&self, shard: Shard) -> Option<&Arc<Charter>> {
        self.entries.get(&shard)?.charter.as_ref()
    }

    pub fn numbers(&self, shard: Shard) -> Option<Numbers> {
        match self.genesis.0.keys().position(|first| *first == shard) {
            Some(place) => Some(Numbers::of_genesis(place, self.genesis.0.len())),
            None => self.charter(shard).map(|charter| charter.numbers),
        }
    }

    /// Whether it takes another child of `parent`. Each shard counts once more for every range that it
    /// shares with `parent`, so a line of descent always leaves as much to the others as it holds.
    pub fn has_room_below(&self, parent: Shard) -> bool {
        let less_held = |free: usize, (_, numbers): (Shard, Numbers)| {
            let held = self.entries.range(numbers.range()).filter(|(_, it)| it.charter.is_some());
            free - held.take(free).count()
        };
        let free = MAX_ENTRIES.saturating_sub(self.entries.len());
        self.genesis.line(parent).into_iter().fold(free, less_held) > 0
    }

    /// Whether only `shard` and its ancestors can have falsified what this says of it. A founded shard has
    /// its first directory on its parent's word, which counts only for that parent's own line.
    pub fn is_sure_of(&self, shard: Shard) -> bool {
        let line = self.genesis.line(shard);
        self.charter(self.own).is_none_or(|own| line.iter().any(|(one, _)| *one == own.parent))
    }

    pub fn closure(&self, shard: Shard) -> Option<Closure> {
        self.entries.get(&shard)?.closed
    }

    /// The shard that answers for `shard` now.
    pub fn resolve(&self, shard: Shard) -> Shard {
        // Hostile shards can name each other.
        let heirs = std::iter::successors(Some(shard), |one| Some(self.closure(*one)?.heir));
        heirs.take(self.entries.len() + 1).last().unwrap_or(shard)
    }

    /// Closed ones too.
    pub fn shards(&self) -> impl Iterator<Item = Shard> {
        let founded = self.entries.keys().filter(|shard| !self.genesis.0.contains_key(shard));
        self.genesis.0.keys().chain(founded).copied()
    }

    /// The other shards that have not closed.
    pub fn others(&self) -> impl Iterator<Item = Shard> {
        self.shards().filter(|shard| *shard != self.own && self.closure(*shard).is_none())
    }
}
