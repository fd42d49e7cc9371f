//! The state as a stream, which depends on the state alone.
//!
//! After the version, the root and the counters come all records and then all values, each in the
//! order of its table. So both ends go through their files from front to back, at any size.

use std::io::{self, BufReader, BufWriter, Read, Write};
use std::ops::ControlFlow;

use borsh::{BorshDeserialize, BorshSerialize};
use redb::{ReadTransaction, ReadableTable};
use rota_engine::Digest;

use super::commitment::{Commitment, bucket_of, root};
use super::counters::Counters;
use super::error::KvError;
use super::records::{Pairing, RECORDS, Records, VALUES, add_record};

const VERSION: u8 = 1;

/// More than the longest transaction that any committee allows.
const MAX_ITEM_BYTES: u64 = 17 << 20;

#[derive(BorshSerialize, BorshDeserialize)]
enum Item<B> {
    Record { class: u8, name: B, encoded: B },
    Value { key: B, value: B },
    End,
}

pub(super) struct Frozen {
    pub view: ReadTransaction,
    pub root: Digest,
    pub counters: Counters,
}

impl Frozen {
    /// Writes the stream, and ends it only if what it holds adds up to the root.
    pub fn write(self, out: &mut dyn Write) -> Result<(), KvError> {
        let mut out = BufWriter::new(out);
        (VERSION, self.root, self.counters).serialize(&mut out).map_err(KvError::Stream)?;
        let mut put = |item: Item<&[u8]>| item.serialize(&mut out).map_err(KvError::Stream);
        let (mut commitment, mut pairing) = (Commitment::empty(), Pairing::new());
        for row in self.view.open_table(RECORDS)?.iter()? {
            let (address, encoded) = row?;
            let (bucket, class, name) = address.value();
            if bucket != bucket_of(name) {
                return Err(KvError::Damaged("a record is in the wrong bucket"));
            }
            add_record(&mut commitment, class, name, encoded.value())?;
            pairing.record(class, name, encoded.value())?;
            put(Item::Record { class, name, encoded: encoded.value() })?;
        }
        for row in self.view.open_table(VALUES)?.iter()? {
            let (key, value) = row?;
            pairing.value(key.value(), value.value());
            put(Item::Value { key: key.value(), value: value.value() })?;
        }
        if root(&mut commitment, self.counters) != self.root || !pairing.is_complete() {
            return Err(KvError::Damaged("its records differ from its root"));
        }
        put(Item::End)?;
        out.flush().map_err(KvError::Stream)
    }
}

pub(super) struct Import<'a> {
    input: BufReader<&'a mut dyn Read>,
    /// What the snapshot claims.
    pub root: Digest,
    pub counters: Counters,
    pairing: Pairing,
    /// The place of the last item. Each must lie after it, so that none comes twice.
    last: Option<(u16, u8, Vec<u8>)>,
}

impl<'a> Import<'a> {
    pub fn begin(bytes: &'a mut dyn Read) -> Result<Self, KvError> {
        let mut input = BufReader::new(bytes);
        if read::<u8>(&mut input)? != VERSION {
            return Err(KvError::BadSnapshot("it has the format of another release"));
        }
        let (root, counters) = read(&mut input)?;
        Ok(Self { input, root, counters, pairing: Pairing::new(), last: None })
    }

    /// Reads about `bytes` into `records`, and breaks at the snapshot's end.
    pub fn step(
        &mut self,
        records: &mut Records<'_>,
        bytes: usize,
    ) -> Result<ControlFlow<()>, KvError> {
        let mut taken = 0;
        while taken < bytes {
            let place = match read::<Item<Vec<u8>>>(&mut self.input)? {
                Item::Record { class, name, encoded } => {
                    records.import_record(class, &name, &encoded)?;
                    self.pairing.record(class, &name, &encoded)?;
                    taken += name.len() + encoded.len();
                    (bucket_of(&name), class, name)
                }
                Item::Value { key, value } => {
                    records.import_value(&key, &value)?;
                    self.pairing.value(&key, &value);
                    taken += key.len() + value.len();
                    // Past every bucket.
                    (u16::MAX, 0, key)
                }
                Item::End => return self.end().map(ControlFlow::Break),
            };
            if self.last.replace(place) >= self.last {
                return Err(KvError::BadSnapshot("it is out of order"));
            }
        }
        Ok(ControlFlow::Continue(()))
    }

    fn end(&mut self) -> Result<(), KvError> {
        if self.input.read(&mut [0]).map_err(KvError::Stream)? > 0 {
            return Err(KvError::BadSnapshot("it goes on after its end"));
        }
        if !self.pairing.is_complete() {
            return Err(KvError::BadSnapshot("its values differ from its entries"));
        }
        Ok(())
    }
}

fn read<T: BorshDeserialize>(input: &mut impl io::Read) -> Result<T, KvError> {
    T::deserialize_reader(&mut input.take(MAX_ITEM_BYTES)).map_err(KvError::Stream)
}
