//! A sorted map on disk: a log-structured merge tree that has no log of its own.
//!
//! Changes stay in memory until a checkpoint writes them as one sorted file, a *run*. Runs never
//! change, and are merged in the background. So a write costs little more in a large map than in a
//! small one, and a reader needs no lock. The consensus journal serves as the write-ahead log.

mod filter;
mod plan;
mod recent;
mod rows;
mod run;
mod runs;
mod span;
mod writer;

use std::path::Path;
use std::sync::Arc;

use bytes::Bytes;

use self::recent::Recent;
use self::rows::Rows;
use self::run::Run;
use self::runs::Runs;
use super::damage::Damage;
use crate::kv::error::KvError;

pub use runs::{SCRUB_STEP_BYTES, Scrubber};

/// The most memory that the changes may take before a checkpoint is due.
const RECENT_BYTES: usize = 8 << 20;
/// What a row takes on disk besides its key and value.
const ROW_BYTES: usize = 5;

/// About how much of a run a row takes.
pub fn footprint(key_bytes: usize, value_bytes: usize) -> u64 {
    (key_bytes + value_bytes + ROW_BYTES) as u64
}

pub struct Table {
    recent: Recent,
    recent_limit: usize,
    runs: Arc<Runs>,
}

impl Table {
    /// The table in `dir` at its last checkpoint. It changes nothing there.
    pub fn open(dir: &Path, damage: &Damage) -> Result<Self, KvError> {
        let runs = Runs::open(dir, damage)?;
        Ok(Self { recent: Recent::default(), recent_limit: RECENT_BYTES, runs })
    }

    /// Removes what a crash left behind, and takes up any merge. Only the directory's owner may.
    pub fn tidy(&self, live_bytes: u64) -> Result<(), KvError> {
        self.runs.tidy(live_bytes)
    }

    /// What the last checkpoint was given. It is empty if there is none.
    pub fn summary(&self) -> Result<Bytes, KvError> {
        self.runs.current().last().map_or(Ok(Bytes::new()), |run| run.summary())
    }

    pub fn scrubber(&self) -> Scrubber {
        self.runs.scrubber()
    }

    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>, KvError> {
        get(&self.recent, &self.runs.current(), key)
    }

    /// The keys from `start` on, in order, with their values.
    pub fn scan(&self, start: &[u8]) -> Scan<'_> {
        scan(&self.recent, &self.runs.current(), start)
    }

    /// Gives `key` a value, or none.
    pub fn set(&mut self, key: &[u8], value: Option<&[u8]>) {
        self.recent.set(key, value);
    }

    /// Empties the table. The disk keeps what it has until the next checkpoint.
    pub fn clear(&mut self) {
        self.recent = Recent::default();
        self.runs.forget();
    }

    /// The table as it is now, whatever is done to it later.
    pub fn view(&self) -> View {
        View { recent: self.recent.clone(), runs: self.runs.current() }
    }

    /// Makes a checkpoint due once the changes take this much, if that is sooner than usual.
    pub fn limit_memory(&mut self, bytes: usize) {
        self.recent_limit = bytes.min(RECENT_BYTES);
    }

    /// Whether memory is full, or deletions have left much to free on disk. `live_bytes` is the
    /// [`footprint`] of all rows that have a value.
    pub fn needs_checkpoint(&self, live_bytes: u64) -> bool {
        self.recent.bytes() >= self.recent_limit || self.runs.would_shrink(live_bytes)
    }

    /// Makes all changes durable together with `summary`. A crash leaves all of that or none.
    pub fn checkpoint(&mut self, summary: &[u8], live_bytes: u64) -> Result<(), KvError> {
        self.runs.add(self.recent.rows(&[]).map(Ok), summary, live_bytes)?;
        self.recent.clear(self.recent.bytes().min(self.recent_limit));
        Ok(())
    }

    #[cfg(test)]
    pub fn wait_for_merges(&self) {
        self.runs.wait_for_merges();
    }
}

impl Drop for Table {
    fn drop(&mut self) {
        self.runs.forget();
    }
}

pub struct View {
    recent: Recent,
    runs: Arc<[Arc<Run>]>,
}

impl View {
    pub fn get(&self, key: &[u8]) -> Result<Option<Bytes>, KvError> {
        get(&self.recent, &self.runs, key)
    }

    /// The keys from `start` on, in order, with their values.
    pub fn scan(&self, start: &[u8]) -> Scan<'_> {
        scan(&self.recent, &self.runs, start)
    }
}

pub type Scan<'a> = Box<dyn Iterator<Item = Result<(Bytes, Bytes), KvError>> + 'a>;

fn get(recent: &Recent, runs: &[Arc<Run>], key: &[u8]) -> Result<Option<Bytes>, KvError> {
    if let Some(value) = recent.get(key) {
        return Ok(value.map(Bytes::copy_from_slice));
    }
    let hash = filter::hash(key);
    let newest = runs.iter().rev().find_map(|run| run.get(key, hash).transpose());
    Ok(newest.transpose()?.flatten())
}

fn scan<'a>(recent: &'a Recent, runs: &[Arc<Run>], start: &[u8]) -> Scan<'a> {
    let copy = Bytes::copy_from_slice;
    let recent = recent.rows(start).map(move |(key, value)| Ok((copy(key), value.map(copy))));
    let recent: Rows<'a> = Box::new(recent);
    let sources = runs.iter().map(|run| run.clone().rows(start)).chain([recent]);
    let live = |row: Result<_, _>| row.map(|(key, value)| Some((key, value?))).transpose();
    Box::new(rows::merge(sources).filter_map(live))
}
