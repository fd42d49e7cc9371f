//! The store as the engine sees it.

use std::io;
use std::path::Path;

use rota_engine::{
    Application, Applied, BlockSummary, BoxError, CommittedBlock, Context, Digest, Export, Height,
    Snapshots,
};

use super::counters::Counters;
use super::disk::directory::{self, Directory, Format};
use super::error::KvError;
use super::files;
use super::reader::KvReader;
use super::shared::Shared;
use super::snapshot::Contents;
use super::state::{Head, State};

/// The key-value store of one node.
///
/// Every byte that it reads from its files is checked. Once one is found damaged, every use of the
/// store fails with [`KvError::Damaged`], which stops its node. Dropping it then moves the files to
/// `state.damaged`, so the store next opens empty and the node rebuilds it from its chain.
pub struct KvStore {
    shared: Shared,
    dir: Directory,
}

impl KvStore {
    /// Opens the store in `dir` at its last checkpoint, or makes an empty one. A store of an older
    /// format is upgraded, and one that is found damaged gives way to an empty one.
    ///
    /// # Errors
    /// If the files cannot be used, are open in another process, or have a newer format.
    pub fn open(dir: &Path) -> Result<Self, KvError> {
        Self::check_format(dir)?;
        let dir = Directory::create_and_lock(dir)?;
        let (state, damage) = files::open(&dir)?;
        Ok(Self { shared: Shared::new(state, damage), dir })
    }

    /// Opens a store in the empty directory `scratch` that starts from the last checkpoint of the
    /// one in `dir`. That one is not changed, and must not be in use meanwhile.
    pub(crate) fn open_copy(dir: &Path, scratch: &Path) -> Result<Self, KvError> {
        directory::link_state(dir, scratch)?;
        Self::open(scratch)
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

    /// What has been ordered up to the last applied block.
    pub fn counters(&self) -> Counters {
        self.peek(|state| state.counters)
    }

    /// A handle that reads the store while a node runs it. It does not keep the store open.
    pub fn reader(&self) -> KvReader {
        KvReader::new(self.shared.clone())
    }

    /// The height of the present state, and the means to write it out. It writes no checkpoint.
    pub(crate) fn freeze(&self) -> Result<(Height, Export), KvError> {
        self.shared.export()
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
        if let Some(finding) = self.shared.damage.finding()
            && let Err(error) = self.dir.set_aside(Format::Runs, finding)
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
        let BlockSummary { height, timestamp, .. } = block.summary;
        let head = Head { height, timestamp, format: context.block_format() };
        Ok(self.with(|state| state.apply_block(head, transactions, context))?)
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
        // So that no restart needs the blocks which this snapshot lets the node prune.
        self.with(State::checkpoint)?;
        Ok(self.freeze()?.1)
    }

    fn import(&mut self, height: Height, bytes: &mut dyn io::Read) -> Result<(), BoxError> {
        Ok(self.with(|state| state.import(height, Contents::read(bytes)?))?)
    }
}
