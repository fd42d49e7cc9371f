//! The journal with its index: appending to both, and reading the one through the other.

use std::ops::RangeInclusive;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use bytes::Bytes;
use rota_engine::Record;

use crate::error::{Result, StorageError};
use crate::index::{Index, Query};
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

pub struct Records {
    pub journal: Journal,
    pub index: Arc<Index>,
    pub limits: Limits,
    /// A store that is open for reading has none.
    writer: Option<Mutex<Segment>>,
    /// Apart from `writer`, so that syncs go on while pruning replaces it.
    manifest: Mutex<Manifest>,
    failure: OnceLock<String>,
}

impl Records {
    pub fn new(
        journal: Journal,
        index: Arc<Index>,
        writer: Option<Segment>,
        manifest: Manifest,
    ) -> Self {
        let (writer, manifest) = (writer.map(Mutex::new), manifest.into());
        Self { journal, index, limits: LIMITS, writer, manifest, failure: OnceLock::new() }
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>> {
        loop {
            let Some(at) = self.locate(key)? else { return Ok(None) };
            match self.journal.value(key, at) {
                // It was pruned meanwhile, and may have been copied forward.
                Err(_) if at.segment < self.index.first() => {}
                other => return other.map(Some),
            }
        }
    }

    /// Checks every record. No pruning may run meanwhile.
    pub fn verify(&self) -> Result<()> {
        let manifest = *self.manifest.lock().unwrap_or_else(PoisonError::into_inner);
        for segment in manifest.first..manifest.last {
            self.journal.scan_sealed(segment)?;
        }
        if self.writer.is_none() {
            return self.journal.scan(manifest.last).map(drop);
        }
        let (scan, end) = self
            .write(|writer| Ok((self.journal.scan(manifest.last), (writer.number, writer.end))))?;
        let scan = scan?;
        if scan.sealed || end == (manifest.last, scan.end) {
            Ok(())
        } else {
            let file = self.journal.path(manifest.last);
            Err(StorageError::Damaged { file, offset: scan.end.into() })
        }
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

    pub fn append_to(&self, writer: &mut Segment, mut records: &[Record]) -> Result<()> {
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
            self.index.insert(now, writer.append(now)?);
            records = later;
        }
        Ok(())
    }

    /// Each step is durable before the next, so only the last segment can have a torn tail, and
    /// the manifest names every segment that holds a record.
    pub fn roll(&self, writer: &mut Segment) -> Result<()> {
        let id = writer.seal()?;
        *writer = Segment::create(&self.journal, writer.number + 1)?;
        self.change_manifest(|manifest| manifest.last = writer.number)?;
        self.index.seal(&id)
    }

    pub fn change_manifest(&self, change: impl FnOnce(&mut Manifest)) -> Result<()> {
        let mut manifest = self.manifest.lock().unwrap_or_else(PoisonError::into_inner);
        self.usable()?;
        change(&mut manifest);
        manifest.write(&self.journal.dir).inspect_err(|error| {
            self.failure.get_or_init(|| error.to_string());
        })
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
