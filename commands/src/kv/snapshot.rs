//! The state as a stream, which is the same on every node.
//!
//! After the version, the root, the counters and the root's layout come the values by key, and then
//! the other records by class and name. So both ends go through their files from front to back, at
//! any size.

use std::io::{self, BufReader, BufWriter, Read, Write};

use borsh::{BorshDeserialize, BorshSerialize};
use rota_engine::{Digest, Height};

use super::commitment::{Commitment, Layout};
use super::counters::Counters;
use super::disk::table::View;
use super::error::KvError;
use super::record::{self, Entry, Record};
use super::rows;

const VERSION: u8 = 2;
/// It states no layout. It has the records first, and among them an [`Entry`] for each value.
const VERSION_WITH_ENTRIES: u8 = 1;

/// More than the longest transaction that any committee allows.
const MAX_ITEM_BYTES: u64 = 17 << 20;

#[derive(BorshSerialize, BorshDeserialize)]
#[borsh(use_discriminant = true)]
#[repr(u8)]
pub(super) enum Item {
    Record { class: u8, name: Vec<u8>, encoded: Vec<u8> } = 0,
    Value { key: Vec<u8>, value: Vec<u8> } = 1,
    End = 2,
}

impl Item {
    /// Whether it only repeats what follows from a value.
    pub fn is_entry(&self) -> bool {
        matches!(self, Self::Record { class: Entry::CLASS, .. })
    }
}

/// A whole state on its way from a store or a stream to another.
pub(super) struct Contents<'a> {
    /// What the source claims.
    pub root: Digest,
    pub counters: Counters,
    pub layout: Layout,
    pub items: Box<dyn Iterator<Item = Result<Item, KvError>> + 'a>,
    /// Blames the source.
    pub fault: fn(&'static str) -> KvError,
}

impl<'a> Contents<'a> {
    pub fn read(bytes: &'a mut dyn Read) -> Result<Self, KvError> {
        let mut input = BufReader::new(bytes);
        let version = read::<u8>(&mut input)?;
        if ![VERSION, VERSION_WITH_ENTRIES].contains(&version) {
            return Err(KvError::BadSnapshot("it has the format of another release"));
        }
        let (root, counters) = read(&mut input)?;
        let layout = if version == VERSION { read(&mut input)? } else { Layout::Buckets };
        let mut next = move || loop {
            match read(&mut input)? {
                Item::End if input.read(&mut [0]).map_err(KvError::Stream)? > 0 => {
                    return Err(KvError::BadSnapshot("it goes on after its end"));
                }
                Item::End => return Ok(None),
                item if version == VERSION_WITH_ENTRIES && item.is_entry() => {}
                item => return Ok(Some(item)),
            }
        };
        let items = Box::new(std::iter::from_fn(move || next().transpose()));
        Ok(Self { root, counters, layout, items, fault: KvError::BadSnapshot })
    }

    /// Writes the stream, and ends it only if what it holds adds up to the root.
    pub fn write(self, out: &mut dyn Write) -> Result<(), KvError> {
        let (mut out, mut commitment) = (BufWriter::new(out), Commitment::empty(self.layout));
        (VERSION, self.root, self.counters, self.layout)
            .serialize(&mut out)
            .map_err(KvError::Stream)?;
        for item in self.items {
            let item = item?;
            match &item {
                Item::Value { key, value } => record::add(&mut commitment, key, &Entry::of(value)),
                Item::Record { class, name, encoded } => {
                    let record = record::Other::decode(*class, encoded);
                    record
                        .ok_or((self.fault)("a record cannot be read"))?
                        .add(&mut commitment, name);
                }
                Item::End => break,
            }
            item.serialize(&mut out).map_err(KvError::Stream)?;
        }
        if commitment.root(self.counters) != self.root {
            return Err((self.fault)("its records differ from its root"));
        }
        Item::End.serialize(&mut out).and_then(|()| out.flush()).map_err(KvError::Stream)
    }
}

/// The state after one block, which later blocks leave alone.
pub(super) struct Frozen {
    pub view: View,
    pub height: Height,
    pub root: Digest,
    pub counters: Counters,
    pub layout: Layout,
}

impl Frozen {
    pub fn contents(&self) -> Contents<'_> {
        let items = Box::new(rows::items(&self.view));
        let Self { root, counters, layout, .. } = *self;
        Contents { root, counters, layout, items, fault: KvError::Damaged }
    }
}

/// Checks that `bytes` are a snapshot of a key-value store that adds up to its root.
pub(crate) fn check(bytes: &mut dyn Read) -> Result<(), KvError> {
    Contents::read(bytes)?.write(&mut io::sink())
}

fn read<T: BorshDeserialize>(input: &mut impl Read) -> Result<T, KvError> {
    T::deserialize_reader(&mut input.take(MAX_ITEM_BYTES)).map_err(KvError::Stream)
}
