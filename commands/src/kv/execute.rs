//! What the operations of one block do.

use std::time::Duration;

use bytes::Bytes;
use rota_engine::{Context, Digest, Height, Timestamp};

use super::approval::Approval;
use super::codec::encode;
use super::error::KvError;
use super::operation::{EtagLists, Operation, Write};
use super::record::{Entry, Request};
use super::records::Records;
use super::reply::{self, Outcome};

/// A get is a few bytes and its reply may be a megabyte. Past this much, gets are told to retry.
pub(super) const MAX_READ_BYTES: u64 = 64 << 20;

/// How many more ids a block may forget than it adds. The ids all expire at once after an outage,
/// and must not hold up the first block.
pub(super) const FORGOTTEN_PER_BLOCK: usize = 256;

pub(super) struct Execution<'a> {
    records: &'a mut Records,
    height: Height,
    now: Timestamp,
    read_bytes: u64,
    new_ids: usize,
}

impl<'a> Execution<'a> {
    pub fn new(records: &'a mut Records, height: Height, now: Timestamp) -> Self {
        Self { records, height, now, read_bytes: 0, new_ids: 0 }
    }

    /// Runs `operation`, and replies if it is `local`. The state never depends on that. Its request id
    /// is kept for `lifetime`.
    pub fn run(
        &mut self,
        operation: Operation,
        lists: &EtagLists,
        lifetime: Duration,
        local: bool,
    ) -> Result<Option<Bytes>, KvError> {
        let (height, outcome) = match operation {
            Operation::Get(key) => return local.then(|| self.get(&key)).transpose(),
            Operation::Put(write, value) => {
                self.write_once(&write, lists, lifetime, Some(value))?
            }
            Operation::Delete(write) => self.write_once(&write, lists, lifetime, None)?,
        };
        Ok(local.then(|| reply::encode(height, outcome, &[])))
    }

    /// Counts `approval`, and replies with a [`Verdict`](super::Verdict) if it is `local`.
    pub fn approve(
        &mut self,
        approval: Approval,
        context: &mut Context<'_>,
        local: bool,
    ) -> Result<Option<Bytes>, KvError> {
        let verdict = self.records.approvals(context.committee())?.with(approval, context);
        if let Ok(approvals) = &verdict {
            self.records.set_approvals(approvals.clone())?;
        }
        Ok(local.then(|| encode(&verdict).into()))
    }

    /// Forgets expired request ids.
    pub fn finish(self) -> Result<(), KvError> {
        self.records.forget_requests(self.now, self.new_ids + FORGOTTEN_PER_BLOCK)
    }

    fn get(&mut self, key: &[u8]) -> Result<Bytes, KvError> {
        let Some(stored) = self.records.stored(key)? else {
            return Ok(reply::encode(self.height, Outcome::NotFound, &[]));
        };
        if self.read_bytes >= MAX_READ_BYTES {
            return Ok(reply::encode(self.height, Outcome::Busy, &[]));
        }
        self.read_bytes += stored.entry.length;
        let outcome = Outcome::Found(stored.entry.digest);
        Ok(reply::encode(self.height, outcome, &self.records.value(key, stored)?))
    }

    fn write_once(
        &mut self,
        write: &Write,
        lists: &EtagLists,
        lifetime: Duration,
        value: Option<&[u8]>,
    ) -> Result<(Height, Outcome), KvError> {
        let value = value.map(|value| (value, Entry::of(value)));
        let Some(id) = &write.request_id else {
            return Ok((self.height, self.write(write, lists, value)?));
        };
        let mut fingerprint =
            Digest::of("rota kv request", &(write, value.map(|(_, entry)| entry.digest)));
        if !lists.is_empty() {
            fingerprint = Digest::of("rota kv request with lists", &(fingerprint, lists));
        }
        match self.records.request(id)? {
            Some(first) if first.fingerprint == fingerprint => Ok((first.height, first.outcome)),
            Some(_) => Ok((self.height, Outcome::RequestIdReused)),
            None => {
                let (height, outcome) = (self.height, self.write(write, lists, value)?);
                let expires = Timestamp(self.now.0.saturating_add(lifetime.as_millis() as u64));
                self.records.remember(id, Request { fingerprint, height, outcome, expires })?;
                self.new_ids += 1;
                Ok((height, outcome))
            }
        }
    }

    fn write(
        &mut self,
        write: &Write,
        lists: &EtagLists,
        value: Option<(&[u8], Entry)>,
    ) -> Result<Outcome, KvError> {
        let old = self.records.stored(&write.key)?.map(|stored| stored.entry);
        let current = old.map(|entry| entry.digest);
        if !write.condition.holds(current) || !lists.hold(current) {
            return Ok(Outcome::ConditionFailed);
        }
        self.records.replace(&write.key, old, value);
        Ok(value.map_or(Outcome::Deleted, |(_, entry)| Outcome::Stored(entry.digest)))
    }
}
