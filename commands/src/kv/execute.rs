//! What the operations of one block do.

use bytes::Bytes;
use rota_engine::{Context, Digest, Height, Timestamp};

use super::approval::Approval;
use super::codec::encode;
use super::error::KvError;
use super::operation::{EtagLists, Operation, REQUEST_ID_LIFETIME, Write};
use super::records::{Records, Request};
use super::reply::{self, Outcome};

/// A get is a few bytes and its reply may be a megabyte. Past this much, gets are told to retry.
pub(super) const MAX_READ_BYTES: u64 = 64 << 20;

/// How many more ids a block may forget than it adds. The ids all expire at once after an outage,
/// and must not hold up the first block.
pub(super) const FORGOTTEN_PER_BLOCK: u64 = 256;

pub(super) struct Execution<'a> {
    records: Records<'a>,
    height: Height,
    now: Timestamp,
    read_bytes: u64,
    new_ids: u64,
    work: Work,
}

/// What a block has left for the next checkpoint to write.
#[derive(Default)]
pub(super) struct Work {
    pub changes: u64,
    pub value_bytes: u64,
}

impl<'a> Execution<'a> {
    pub fn new(records: Records<'a>, height: Height, now: Timestamp) -> Self {
        Self { records, height, now, read_bytes: 0, new_ids: 0, work: Work::default() }
    }

    /// Runs `operation`, and replies if it is `local`. The state never depends on that.
    pub fn run(
        &mut self,
        operation: Operation,
        lists: &EtagLists,
        local: bool,
    ) -> Result<Option<Bytes>, KvError> {
        let (height, outcome) = match operation {
            Operation::Get(key) => return local.then(|| self.get(&key)).transpose(),
            Operation::Put(write, value) => self.write_once(&write, lists, Some(value))?,
            Operation::Delete(write) => self.write_once(&write, lists, None)?,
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
            self.work.changes += 1;
        }
        Ok(local.then(|| encode(&verdict).into()))
    }

    /// Forgets expired request ids, and tells when the next one expires.
    pub fn finish(mut self) -> Result<(Work, Option<Timestamp>), KvError> {
        for _ in 0..self.new_ids + FORGOTTEN_PER_BLOCK {
            if self.records.next_expiry()?.is_none_or(|expiry| expiry > self.now) {
                break;
            }
            self.records.forget_oldest_request()?;
            self.work.changes += 1;
        }
        Ok((self.work, self.records.next_expiry()?))
    }

    fn get(&mut self, key: &[u8]) -> Result<Bytes, KvError> {
        let Some(entry) = self.records.entry(key)? else {
            return Ok(reply::encode(self.height, Outcome::NotFound, &[]));
        };
        if self.read_bytes >= MAX_READ_BYTES {
            return Ok(reply::encode(self.height, Outcome::Busy, &[]));
        }
        self.read_bytes += entry.length;
        let value = self.records.value(key, &entry)?;
        Ok(reply::encode(self.height, Outcome::Found(entry.digest), value.value()))
    }

    fn write_once(
        &mut self,
        write: &Write,
        lists: &EtagLists,
        value: Option<&[u8]>,
    ) -> Result<(Height, Outcome), KvError> {
        let value = value.map(|value| (value, Digest(blake3::hash(value).into())));
        let Some(id) = &write.request_id else {
            return Ok((self.height, self.write(write, lists, value)?));
        };
        let mut fingerprint =
            Digest::of("rota kv request", &(write, value.map(|(_, digest)| digest)));
        if !lists.is_empty() {
            fingerprint = Digest::of("rota kv request with lists", &(fingerprint, lists));
        }
        match self.records.request(id)? {
            Some(first) if first.fingerprint == fingerprint => Ok((first.height, first.outcome)),
            Some(_) => Ok((self.height, Outcome::RequestIdReused)),
            None => {
                let (height, outcome) = (self.height, self.write(write, lists, value)?);
                let lifetime = REQUEST_ID_LIFETIME.as_millis() as u64;
                let expires = Timestamp(self.now.0.saturating_add(lifetime));
                self.records.remember(id, Request { fingerprint, height, outcome, expires })?;
                self.new_ids += 1;
                self.work.changes += 1;
                Ok((height, outcome))
            }
        }
    }

    fn write(
        &mut self,
        write: &Write,
        lists: &EtagLists,
        value: Option<(&[u8], Digest)>,
    ) -> Result<Outcome, KvError> {
        let current = self.records.entry(&write.key)?.map(|entry| entry.digest);
        if !write.condition.holds(current) || !lists.hold(current) {
            return Ok(Outcome::ConditionFailed);
        }
        self.work.changes += 1;
        let Some((value, digest)) = value else {
            self.records.delete(&write.key)?;
            return Ok(Outcome::Deleted);
        };
        self.records.put(&write.key, value, digest)?;
        self.work.value_bytes += value.len() as u64;
        Ok(Outcome::Stored(digest))
    }
}
