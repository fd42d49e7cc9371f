//! The store as the engine sees it.

use std::io;
use std::path::Path;

use redb::Database;
use rota_engine::{
    Application, Applied, BoxError, CommittedBlock, Context, Digest, Export, Height, Snapshots,
};

use super::counters::Counters;
use super::directory;
use super::error::KvError;
use super::reader::KvReader;
use super::shared::Shared;
use super::state::State;

/// The database keeps a little in memory for each page of an open transaction.
const IMPORT_STEP_BYTES: usize = 64 << 20;

/// The key-value store of one node.
pub struct KvStore(Shared);

impl KvStore {
    /// Opens the store in `dir` at its last checkpoint, or makes an empty one.
    ///
    /// # Errors
    /// If the files cannot be used, are open in another process, or have a newer format.
    pub fn open(dir: &Path) -> Result<Self, KvError> {
        Self::load(directory::open(dir)?)
    }

    /// Sees that any store in `dir` has a format that this release reads, and changes nothing.
    ///
    /// # Errors
    /// If the format is newer, or cannot be read.
    pub fn check_format(dir: &Path) -> Result<(), KvError> {
        directory::check(dir)
    }

    pub(super) fn load(database: Database) -> Result<Self, KvError> {
        Ok(Self(Shared::new(State::load(database)?)))
    }

    /// What has been ordered up to the last applied block.
    pub fn counters(&self) -> Counters {
        self.peek(|state| state.counters)
    }

    /// A handle that reads the store while a node runs it. It does not keep the store open.
    pub fn reader(&self) -> KvReader {
        KvReader::new(self.0.clone())
    }

    pub(super) fn with<T>(
        &mut self,
        act: impl FnOnce(&mut State) -> Result<T, KvError>,
    ) -> Result<T, KvError> {
        self.0.with(act)
    }

    fn peek<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        self.0.with(|state| Ok(read(state))).expect("only dropping the store closes it")
    }
}

impl Drop for KvStore {
    fn drop(&mut self) {
        self.0.close();
    }
}

impl Application for KvStore {
    fn last_applied(&self) -> (Height, Digest) {
        self.peek(|state| (state.height, state.root))
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let transactions = block.transactions().zip((0..).map(|at| block.local.contains(&at)));
        let (height, now) = (block.summary.height, block.summary.timestamp);
        Ok(self.with(|state| state.apply_block(height, now, transactions, context))?)
    }

    fn flush(&mut self) -> Result<(), BoxError> {
        Ok(self.with(State::checkpoint)?)
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        Some(self)
    }
}

impl Snapshots for KvStore {
    fn export(&mut self) -> Result<Export, BoxError> {
        let frozen = self.with(State::freeze)?;
        Ok(Box::new(move |out| Ok(frozen.write(out)?)))
    }

    fn import(&mut self, height: Height, bytes: &mut dyn io::Read) -> Result<(), BoxError> {
        Ok(self.with(|state| state.import(height, bytes, IMPORT_STEP_BYTES))?)
    }
}
