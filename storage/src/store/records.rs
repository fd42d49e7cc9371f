//! The journal with its index: appending to both, and reading the one through the other.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use rota_engine::{MAX_KEY_BYTES, Record};

use crate::error::{Result, StorageError};
use crate::index::{Index, Query};
use crate::journal::frame::Kind;
use crate::journal::manifest::Manifest;
use crate::journal::writer::{Segment, frame_len};
use crate::journal::{Journal, Keys, Location};

/// A segment is sealed once it reaches either limit.
#[derive(Clone, Copy)]
pub(crate) struct Limits {
    /// Bounds what a restart reads.
    pub bytes: usize,
    /// Bounds the keys held in memory.
    pub keys: usize,
}

pub const LIMITS: Limits = Limits { bytes: 64 << 20, keys: 16 << 10 };

/// How many keys a check of all records holds at a time.
const VERIFIED_KEYS: usize = 4096;

pub struct Records {
    pub journal: Journal,
    pub index: Arc<Index>,
    pub limits: Limits,
    /// A store that is open for reading has none.
    writer: Option<Mutex<Segment>>,
    /// Apart from `writer`, so that syncs go on while pruning replaces it.
    manifest: Mutex<Manifest>,
    failure: OnceLock<String>,
    /// The segment and the group at which the scrub goes on.
    pub(super) scrubbed: Mutex<(u64, usize)>,
}

impl Records {
    pub fn new(
        journal: Journal,
        index: Arc<Index>,
        writer: Option<Segment>,
        manifest: Manifest,
    ) -> Self {
        let (writer, manifest) = (writer.map(Mutex::new), manifest.into());
        let (failure, scrubbed) = Default::default();
        Self { journal, index, limits: LIMITS, writer, manifest, failure, scrubbed }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        loop {
            let Some(at) = self.locate(key)? else { return Ok(None) };
            let value = self.journal.value(key, at);
            self.heal_noted();
            match value {
                // It was pruned meanwhile, and may have been copied forward.
                Err(_) if at.segment < self.index.first() => {}
                Err(error) if error.is_unreadable() && at.segment == self.index.active() => {
                    // A start reads the last segment through, and could not get past a damaged head.
                    // Sealing also gives parity to what was not synced. If it fails, the next write
                    // says why. After a crash, the key list could not be made again.
                    self.seal(at.segment).and_then(|()| self.index.settle()).map_err(|_| error)?;
                }
                other => return other.map(Some),
            }
        }
    }

    /// Checks the latest record under every key. No pruning may run meanwhile.
    pub fn verify(&self) -> Result<()> {
        let mut low = Vec::new();
        loop {
            let keys = self.search(&low[..]..=&[0xff; MAX_KEY_BYTES][..], VERIFIED_KEYS, false)?;
            keys.iter().try_for_each(|(key, at)| self.journal.value(key, *at).map(drop))?;
            let Some(last) = keys.into_keys().next_back() else { break };
            low = [last, vec![0]].concat();
        }
        self.heal_noted();
        let restorable = self.journal.damage().first().copied();
        restorable.map_or(Ok(()), |(segment, offset)| {
            Err(StorageError::Restorable { file: self.journal.path(segment), offset })
        })
    }

    /// A sync that is tried again can succeed although the data is lost, so one failure is final.
    pub fn write<T>(&self, work: impl FnOnce(&mut Segment) -> Result<T>) -> Result<T> {
        let poisoned = |_| StorageError::Failed { cause: "a write panicked".into() };
        let mut writer =
            self.writer.as_ref().ok_or(StorageError::ReadOnly)?.lock().map_err(poisoned)?;
        self.usable()?;
        work(&mut writer).inspect_err(|error| {
            self.failure.get_or_init(|| error.to_string());
        })
    }

    pub fn writable(&self) -> Result<()> {
        self.writer.as_ref().ok_or(StorageError::ReadOnly)?;
        self.usable()
    }

    pub fn usable(&self) -> Result<()> {
        self.failure
            .get()
            .map_or(Ok(()), |cause| Err(StorageError::Failed { cause: cause.clone() }))
    }

    pub fn append_to(
        &self,
        writer: &mut Segment,
        kind: Kind,
        mut records: &[Record],
    ) -> Result<()> {
        while !records.is_empty() {
            let mut end = writer.end as usize;
            let fitting = records
                .iter()
                .take(self.limits.keys.saturating_sub(self.index.recent_keys()))
                .take_while(|record| {
                    let start = end;
                    end += frame_len(record);
                    start < self.limits.bytes
                })
                .count();
            if fitting == 0 {
                self.roll(writer)?;
                continue;
            }
            let (now, later) = records.split_at(fitting);
            self.index.insert(now, writer.append(kind, now)?);
            records = later;
        }
        Ok(())
    }

    /// Seals `segment`, if that is still being written.
    pub fn seal(&self, segment: u64) -> Result<()> {
        self.write(|writer| if writer.number == segment { self.roll(writer) } else { Ok(()) })
    }

    /// Each step is durable before the next, so only the last segment can have a torn tail, and
    /// the manifest names every segment that holds a record.
    fn roll(&self, writer: &mut Segment) -> Result<()> {
        let id = writer.seal()?;
        *writer = Segment::create(&self.journal, writer.number + 1)?;
        self.change_manifest(|manifest| manifest.last = writer.number)?;
        self.index.seal(id)
    }

    pub fn change_manifest(&self, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        let mut manifest = self.manifest.lock().unwrap_or_else(PoisonError::into_inner);
        self.usable()?;
        change(&mut manifest);
        manifest.write(&self.journal.dir).inspect_err(|error| {
            self.failure.get_or_init(|| error.to_string());
        })
    }

    pub fn mend_manifest(&self) -> Result<()> {
        let manifest = self.manifest.lock().unwrap_or_else(PoisonError::into_inner);
        self.writable()?;
        manifest.mend(&self.journal.dir)
    }

    pub fn locate(&self, key: &[u8]) -> Result<Option<Location>> {
        Ok(self.search(key..=key, 1, false)?.into_values().next())
    }

    pub fn search(
        &self,
        range: RangeInclusive<&[u8]>,
        limit: usize,
        reverse: bool,
    ) -> Result<Keys> {
        self.usable()?;
        self.index.search(Query { low: range.start(), high: range.end(), limit, reverse })
    }
}
