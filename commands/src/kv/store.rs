//! The store as the engine sees it.

use std::io;
use std::path::Path;

use rota_engine::{
    Application, Applied, BoxError, CommittedBlock, Context, Digest, Export, Height, Snapshots,
};

use super::counters::Counters;
use super::disk::directory::{self, Directory};
use super::error::KvError;
use super::files::{self, Loaded};
use super::reader::KvReader;
use super::shared::Shared;
use super::state::{IMPORT_STEP_BYTES, State};

/// The key-value store of one node.
///
/// Every byte that it reads from its file is checked. Once one is found damaged, every use of the
/// store fails with [`KvError::Damaged`], which stops its node. Dropping it then renames the file to
/// `state.damaged`, so the store next opens empty and the node rebuilds it from its chain.
pub struct KvStore {
    shared: Shared,
    /// A store in memory has none.
    dir: Option<Directory>,
}

impl KvStore {
    /// Opens the store in `dir` at its last checkpoint, or makes an empty one. A store of an older
    /// format is upgraded, and one that is found damaged gives way to an empty one.
    ///
    /// # Errors
    /// If the files cannot be used, are open in another process, or have a newer format.
    pub fn open(dir: &Path) -> Result<Self, KvError> {
        Self::check_format(dir)?;
        let dir = Directory::lock(dir)?;
        Ok(Self::new(files::open(&dir)?, Some(dir)))
    }

    /// Sees that any store in `dir` has a format that this release reads, and changes nothing.
    ///
    /// # Errors
    /// If the format is newer, or the system fails to read its file.
    pub fn check_format(dir: &Path) -> Result<(), KvError> {
        match directory::format(dir) {
            // Opening it rebuilds it.
            Ok(_) | Err(KvError::Damaged(_)) => Ok(()),
            Err(error) => Err(error),
        }
    }

    pub(super) fn new(loaded: Loaded, dir: Option<Directory>) -> Self {
        Self { shared: Shared::new(loaded), dir }
    }

    /// What has been ordered up to the last applied block.
    pub fn counters(&self) -> Counters {
        self.peek(|state| state.counters)
    }

    /// A handle that reads the store while a node runs it. It does not keep the store open.
    pub fn reader(&self) -> KvReader {
        KvReader::new(self.shared.clone())
    }

    pub(super) fn with<T>(
        &mut self,
        act: impl FnOnce(&mut State) -> Result<T, KvError>,
    ) -> Result<T, KvError> {
        self.shared.with(act)
    }

    fn peek<T>(&self, read: impl FnOnce(&State) -> T) -> T {
        self.shared.peek(read).expect("only dropping the store closes it")
    }
}

impl Drop for KvStore {
    fn drop(&mut self) {
        self.shared.close();
        if let (Some(dir), Some(finding)) = (&self.dir, self.shared.damage.finding())
            && let Err(error) = dir.set_aside(finding)
        {
            tracing::warn!(event = "store_close_failed", "{error}");
        }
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
        let damage = self.shared.damage.clone();
        Ok(Box::new(move |out| Ok(damage.guard(|| frozen.write(out))?)))
    }

    fn import(&mut self, height: Height, bytes: &mut dyn io::Read) -> Result<(), BoxError> {
        Ok(self.with(|state| state.import(height, bytes, IMPORT_STEP_BYTES))?)
    }
}
