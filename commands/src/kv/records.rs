//! The state's tables. Every change passes through here, and so reaches the commitment.

use borsh::{BorshDeserialize, BorshSerialize};
use redb::{AccessGuard, ReadableTable, Table, TableDefinition, WriteTransaction};
use rota_engine::{Digest, Height, Timestamp};

use super::commitment::{Commitment, bucket_of};
use super::{KvError, Outcome};

/// The record's bucket, its [`Record::CLASS`] and its name, so that a bucket is one range.
type Address<'a> = (u16, u8, &'a [u8]);

const RECORDS: TableDefinition<Address, &[u8]> = TableDefinition::new("records");
/// Apart from the records, so that a condition never has to read a long value.
const VALUES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("values");
/// The request ids by [`Request::expires`]. It follows from the records.
const EXPIRIES: TableDefinition<(u64, &[u8]), ()> = TableDefinition::new("expiries");

trait Record: BorshSerialize + BorshDeserialize {
    const CLASS: u8;

    fn value_bytes(&self) -> u64 {
        0
    }
}

/// Stands for the value of a key.
#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Entry {
    pub digest: Digest,
    pub length: u64,
}

impl Record for Entry {
    const CLASS: u8 = 0;

    fn value_bytes(&self) -> u64 {
        self.length
    }
}

/// What is remembered under a request id.
#[derive(BorshSerialize, BorshDeserialize)]
pub(super) struct Request {
    /// The hash of what was asked.
    pub fingerprint: Digest,
    pub height: Height,
    pub outcome: Outcome,
    pub expires: Timestamp,
}

impl Record for Request {
    const CLASS: u8 = 1;
}

pub(super) struct Records<'a> {
    records: Table<'a, Address<'static>, &'static [u8]>,
    values: Table<'a, &'static [u8], &'static [u8]>,
    expiries: Table<'a, (u64, &'static [u8]), ()>,
    commitment: &'a mut Commitment,
}

impl<'a> Records<'a> {
    pub fn open(
        transaction: &'a WriteTransaction,
        commitment: &'a mut Commitment,
    ) -> Result<Self, KvError> {
        Ok(Self {
            records: transaction.open_table(RECORDS)?,
            values: transaction.open_table(VALUES)?,
            expiries: transaction.open_table(EXPIRIES)?,
            commitment,
        })
    }

    pub fn entry(&self, key: &[u8]) -> Result<Option<Entry>, KvError> {
        self.get(key)
    }

    /// The value of a key that has an entry.
    pub fn value(&self, key: &[u8]) -> Result<AccessGuard<'_, &'static [u8]>, KvError> {
        self.values.get(key)?.ok_or(KvError::Damaged("a key has lost its value"))
    }

    pub fn put(&mut self, key: &[u8], value: &[u8], digest: Digest) -> Result<(), KvError> {
        self.values.insert(key, value)?;
        self.set(key, Some(Entry { digest, length: value.len() as u64 }))
    }

    pub fn delete(&mut self, key: &[u8]) -> Result<(), KvError> {
        self.values.remove(key)?;
        self.set::<Entry>(key, None)
    }

    pub fn request(&self, id: &[u8]) -> Result<Option<Request>, KvError> {
        self.get(id)
    }

    /// Records an id that is not in use.
    pub fn remember(&mut self, id: &[u8], request: Request) -> Result<(), KvError> {
        self.expiries.insert((request.expires.0, id), ())?;
        self.set(id, Some(request))
    }

    /// When the oldest request id expires.
    pub fn next_expiry(&self) -> Result<Option<Timestamp>, KvError> {
        Ok(self.expiries.first()?.map(|(key, _)| Timestamp(key.value().0)))
    }

    pub fn forget_oldest_request(&mut self) -> Result<(), KvError> {
        let oldest = self.expiries.pop_first()?.map(|(key, _)| key.value().1.to_vec());
        oldest.map_or(Ok(()), |id| self.set::<Request>(&id, None))
    }

    fn get<R: Record>(&self, name: &[u8]) -> Result<Option<R>, KvError> {
        let found = self.records.get((bucket_of(name), R::CLASS, name))?;
        found.map(|encoded| decode(encoded.value())).transpose()
    }

    fn set<R: Record>(&mut self, name: &[u8], record: Option<R>) -> Result<(), KvError> {
        let bucket = bucket_of(name);
        let element = |encoded: &[u8]| Digest::of("rota kv record", &(R::CLASS, name, encoded));
        let size =
            |encoded: &[u8], record: &R| (name.len() + encoded.len()) as u64 + record.value_bytes();
        let old = match record {
            Some(record) => {
                let new = encode(&record);
                self.commitment.add(bucket, element(&new), size(&new, &record));
                self.records.insert((bucket, R::CLASS, name), &new[..])?
            }
            None => self.records.remove((bucket, R::CLASS, name))?,
        };
        if let Some(old) = old {
            let old = old.value();
            self.commitment.remove(bucket, element(old), size(old, &decode(old)?));
        }
        Ok(())
    }
}

pub(super) fn encode(record: &impl BorshSerialize) -> Vec<u8> {
    borsh::to_vec(record).expect("records have fixed sizes")
}

pub(super) fn decode<R: BorshDeserialize>(encoded: &[u8]) -> Result<R, KvError> {
    borsh::from_slice(encoded).map_err(|_| KvError::Damaged("a record cannot be read"))
}
