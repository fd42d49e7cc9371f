//! The state's records. Every change passes through here, and so reaches the commitment.

use bytes::Bytes;
use rota_engine::{Committee, Timestamp};

use super::approval::Approvals;
use super::codec::{decode, encode};
use super::commitment::{Commitment, Layout};
use super::disk::table::{Table, footprint};
use super::error::KvError;
use super::record::{self, Entry, Other, Record, Request};
use super::rows::{self, EXPIRY, LONG_VALUE, Stored};
use super::snapshot::Item;

/// The name of the only record of its class.
const APPROVALS: &[u8] = b"approvals";

pub(super) struct Records {
    pub table: Table,
    pub commitment: Commitment,
    /// The [`footprint`] of all rows.
    pub live_bytes: u64,
    /// The row of the request id that expires first. It spares most blocks a search, and the others
    /// a walk over the rows that were deleted before it.
    first_expiry: Option<Bytes>,
}

impl Records {
    pub fn new(table: Table, commitment: Commitment, live_bytes: u64) -> Result<Self, KvError> {
        let first_expiry = table.scan(&[EXPIRY]).next().transpose()?.map(|(key, _)| key);
        Ok(Self { table, commitment, live_bytes, first_expiry })
    }

    pub fn clear(&mut self, layout: Layout) {
        self.table.clear();
        (self.commitment, self.live_bytes, self.first_expiry) =
            (Commitment::empty(layout), 0, None);
    }

    pub fn stored(&self, key: &[u8]) -> Result<Option<Stored>, KvError> {
        self.table.get(&rows::key(Entry::CLASS, key))?.map(Stored::decode).transpose()
    }

    /// The value that `stored` stands for.
    pub fn value(&self, key: &[u8], stored: Stored) -> Result<Bytes, KvError> {
        stored.value(key, |row| self.table.get(row))
    }

    /// The first `limit` keys that start with `prefix` and come after `after`, in order.
    pub fn keys(&self, prefix: &[u8], after: &[u8], limit: usize) -> Result<Vec<Vec<u8>>, KvError> {
        let scan = self.table.scan(&rows::key(Entry::CLASS, prefix.max(after)));
        let keys =
            rows::within(scan, rows::key(Entry::CLASS, prefix)).map(|row| Ok(row?.0[1..].to_vec()));
        keys.filter(|key| !key.as_ref().is_ok_and(|key| key == after)).take(limit).collect()
    }

    /// Gives `key`, whose entry is `old`, a value with its entry or none.
    pub fn replace(&mut self, key: &[u8], old: Option<Entry>, new: Option<(&[u8], Entry)>) {
        if old == new.map(|(_, entry)| entry) {
            return;
        }
        if let Some(old) = &old {
            record::remove(&mut self.commitment, key, old);
            self.live_bytes -= rows::entry_footprint(key, old);
        }
        if let Some((_, new)) = &new {
            record::add(&mut self.commitment, key, new);
            self.live_bytes += rows::entry_footprint(key, new);
        }
        let long = new.filter(|(_, entry)| rows::is_long(entry));
        if long.is_some() || old.as_ref().is_some_and(rows::is_long) {
            self.table.set(&rows::key(LONG_VALUE, key), long.map(|(value, _)| value));
        }
        let row = new.map(|(value, entry)| Stored::encode(&entry, value));
        self.table.set(&rows::key(Entry::CLASS, key), row.as_deref());
    }

    pub fn request(&self, id: &[u8]) -> Result<Option<Request>, KvError> {
        self.get(id)
    }

    /// Records an id that is not in use.
    pub fn remember(&mut self, id: &[u8], request: Request) -> Result<(), KvError> {
        let expiry = rows::expiry_key(request.expires, id);
        self.live_bytes += footprint(expiry.len(), 0);
        self.table.set(&expiry, Some(&[]));
        self.first_expiry = self.first_expiry.take().into_iter().chain([expiry]).min();
        self.set(id, Some(request))
    }

    /// Forgets the request ids that have expired by `now`, the oldest first and `limit` at most.
    pub fn forget_requests(&mut self, now: Timestamp, limit: usize) -> Result<(), KvError> {
        let Some(first) = &self.first_expiry else { return Ok(()) };
        if rows::expiry_of(first)?.0 > now {
            return Ok(());
        }
        let (mut expired, mut next) = (Vec::new(), None);
        for row in self.table.scan(first) {
            let (key, _) = row?;
            if expired.len() == limit || rows::expiry_of(&key)?.0 > now {
                next = Some(key);
                break;
            }
            expired.push(key);
        }
        self.first_expiry = next;
        for key in expired {
            self.set::<Request>(rows::expiry_of(&key)?.1, None)?;
            self.live_bytes -= footprint(key.len(), 0);
            self.table.set(&key, None);
        }
        Ok(())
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

    /// Adds an item of a snapshot. Gives `false` if it cannot be read, or has come before.
    pub fn import(&mut self, item: Item) -> Result<bool, KvError> {
        match item {
            Item::Value { key, value } if self.stored(&key)?.is_none() => {
                self.replace(&key, None, Some((&value, Entry::of(&value))));
            }
            Item::Record { class, name, encoded }
                if self.table.get(&rows::key(class, &name))?.is_none() =>
            {
                match Other::decode(class, &encoded) {
                    Some(Other::Request(request)) => self.remember(&name, request)?,
                    Some(Other::Approvals(approvals)) => self.set(&name, Some(approvals))?,
                    None => return Ok(false),
                }
            }
            _ => return Ok(false),
        }
        Ok(true)
    }

    fn get<R: Record>(&self, name: &[u8]) -> Result<Option<R>, KvError> {
        self.table.get(&rows::key(R::CLASS, name))?.map(|row| decode(&row)).transpose()
    }

    fn set<R: Record>(&mut self, name: &[u8], record: Option<R>) -> Result<(), KvError> {
        let key = rows::key(R::CLASS, name);
        if let Some(old) = self.table.get(&key)? {
            record::remove(&mut self.commitment, name, &decode::<R>(&old)?);
            self.live_bytes -= footprint(key.len(), old.len());
        }
        let row = record.map(|record| {
            record::add(&mut self.commitment, name, &record);
            encode(&record)
        });
        self.live_bytes += row.as_ref().map_or(0, |row| footprint(key.len(), row.len()));
        self.table.set(&key, row.as_deref());
        Ok(())
    }
}
