//! The state's tables. Every change passes through here, and so reaches the commitment.

use borsh::{BorshDeserialize, BorshSerialize};
use redb::{AccessGuard, ReadableTable, Table, TableDefinition, WriteTransaction};
use rota_engine::{Committee, Digest, Height, Timestamp};

use super::approval::Approvals;
use super::codec::{decode, encode};
use super::commitment::{Commitment, bucket_of};
use super::error::KvError;
use super::reply::Outcome;

/// The record's bucket, its [`Record::CLASS`] and its name, so that a bucket is one range.
pub(super) type Address<'a> = (u16, u8, &'a [u8]);

pub(super) const RECORDS: TableDefinition<Address, &[u8]> = TableDefinition::new("records");
/// Apart from the records, so that a condition never has to read a long value.
pub(super) const VALUES: TableDefinition<&[u8], &[u8]> = TableDefinition::new("values");
/// The request ids by [`Request::expires`]. It follows from the records.
const EXPIRIES: TableDefinition<(u64, &[u8]), ()> = TableDefinition::new("expiries");

trait Record: BorshSerialize + BorshDeserialize {
    const CLASS: u8;

    fn value_bytes(&self) -> u64 {
        0
    }
}

/// Stands for the value of a key.
#[derive(PartialEq, BorshSerialize, BorshDeserialize)]
pub(super) struct Entry {
    pub digest: Digest,
    pub length: u64,
}

impl Entry {
    fn of(value: &[u8]) -> Self {
        Self { digest: Digest(blake3::hash(value).into()), length: value.len() as u64 }
    }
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

impl Record for Approvals {
    const CLASS: u8 = 2;
}

/// The name of the only record of its class.
const APPROVALS: &[u8] = b"approvals";

pub(super) fn clear(transaction: &WriteTransaction) -> Result<(), KvError> {
    transaction.delete_table(RECORDS)?;
    transaction.delete_table(VALUES)?;
    transaction.delete_table(EXPIRIES)?;
    Ok(())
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

    /// The value that `entry` stands for.
    pub fn value(
        &self,
        key: &[u8],
        entry: &Entry,
    ) -> Result<AccessGuard<'_, &'static [u8]>, KvError> {
        let value = self.values.get(key)?.filter(|value| Entry::of(value.value()) == *entry);
        value.ok_or(KvError::Damaged("a key has lost its value"))
    }

    /// The first `limit` keys that start with `prefix` and come after `after`, in order.
    pub fn keys(&self, prefix: &[u8], after: &[u8], limit: usize) -> Result<Vec<Vec<u8>>, KvError> {
        let mut keys = Vec::new();
        for row in self.values.range(prefix.max(after)..)? {
            let key = row?.0.value().to_vec();
            if keys.len() == limit || !key.starts_with(prefix) {
                break;
            } else if key != after {
                keys.push(key);
            }
        }
        Ok(keys)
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

    /// The approvals by `committee`. Those of an earlier one count for nothing.
    pub fn approvals(&self, committee: &Committee) -> Result<Approvals, KvError> {
        let stored = self.get::<Approvals>(APPROVALS)?;
        let current = stored.filter(|stored| stored.committee == committee.id());
        Ok(current.unwrap_or_else(|| Approvals::none(committee)))
    }

    pub fn set_approvals(&mut self, approvals: Approvals) -> Result<(), KvError> {
        self.set(APPROVALS, Some(approvals))
    }

    /// Adds a record from a snapshot.
    pub fn import_record(&mut self, class: u8, name: &[u8], encoded: &[u8]) -> Result<(), KvError> {
        fn read<R: Record>(encoded: &[u8]) -> Result<R, KvError> {
            decode(encoded).map_err(|_| KvError::BadSnapshot("a record cannot be read"))
        }
        match class {
            Entry::CLASS => self.set::<Entry>(name, Some(read(encoded)?)),
            Request::CLASS => self.remember(name, read(encoded)?),
            Approvals::CLASS => self.set::<Approvals>(name, Some(read(encoded)?)),
            _ => Err(KvError::BadSnapshot("a record is of an unknown class")),
        }
    }

    /// Adds a value from a snapshot, which has its entry apart.
    pub fn import_value(&mut self, key: &[u8], value: &[u8]) -> Result<(), KvError> {
        self.values.insert(key, value)?;
        Ok(())
    }

    fn get<R: Record>(&self, name: &[u8]) -> Result<Option<R>, KvError> {
        let found = self.records.get((bucket_of(name), R::CLASS, name))?;
        found.map(|encoded| decode(encoded.value())).transpose()
    }

    fn set<R: Record>(&mut self, name: &[u8], record: Option<R>) -> Result<(), KvError> {
        let bucket = bucket_of(name);
        let old = match record {
            Some(record) => {
                let new = encode(&record);
                let (element, size) = element(name, &new, &record);
                self.commitment.add(bucket, element, size);
                self.records.insert((bucket, R::CLASS, name), &new[..])?
            }
            None => self.records.remove((bucket, R::CLASS, name))?,
        };
        if let Some(old) = old {
            let (element, size) = element::<R>(name, old.value(), &decode(old.value())?);
            self.commitment.remove(bucket, element, size);
        }
        Ok(())
    }
}

/// Sums up the records and the values of a snapshot, to see that each entry has its value.
pub(super) struct Pairing(Commitment);

impl Pairing {
    pub fn new() -> Self {
        Self(Commitment::empty())
    }

    pub fn record(&mut self, class: u8, name: &[u8], encoded: &[u8]) -> Result<(), KvError> {
        match class {
            Entry::CLASS => add_record(&mut self.0, class, name, encoded),
            _ => Ok(()),
        }
    }

    pub fn value(&mut self, key: &[u8], value: &[u8]) {
        let entry = Entry::of(value);
        let (element, size) = element(key, &encode(&entry), &entry);
        self.0.remove(bucket_of(key), element, size);
    }

    /// Whether the values have cancelled the entries.
    pub fn is_complete(&mut self) -> bool {
        self.0.digest() == Commitment::empty().digest()
    }
}

/// Adds a record, as its table holds it, to `commitment`.
pub(super) fn add_record(
    commitment: &mut Commitment,
    class: u8,
    name: &[u8],
    encoded: &[u8],
) -> Result<(), KvError> {
    let (element, size) = match class {
        Entry::CLASS => element::<Entry>(name, encoded, &decode(encoded)?),
        Request::CLASS => element::<Request>(name, encoded, &decode(encoded)?),
        Approvals::CLASS => element::<Approvals>(name, encoded, &decode(encoded)?),
        _ => return Err(KvError::Damaged("a record is of an unknown class")),
    };
    commitment.add(bucket_of(name), element, size);
    Ok(())
}

/// What stands for a record in a commitment, and its size there.
fn element<R: Record>(name: &[u8], encoded: &[u8], record: &R) -> (Digest, u64) {
    let size = (name.len() + encoded.len()) as u64 + record.value_bytes();
    (Digest::of("rota kv record", &(R::CLASS, name, encoded)), size)
}
