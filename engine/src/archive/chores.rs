//! Slow work on the store that nothing waits for: snapshots and pruning.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::{fmt, io};

use super::key::Cut;
use super::{Archive, Entry};
use crate::snapshot::{Contents, MAX_CHUNKS, Manifest, SnapshotId, chunk_digest};
use crate::{BoxError, Export, Height, MAX_CHUNK_BYTES, NodeError, Store, Timestamp};

/// Chores are done one at a time, in order.
#[derive(Debug)]
pub(crate) enum Chore {
    /// Writes out a snapshot.
    Export(Draft),
    /// Looks among the blocks up to the height for the one that certifies a snapshot's result.
    Certify(Box<Contents>, Height),
    /// Finds which chunks an interrupted transfer has yet to fetch.
    Scan(Arc<Manifest>),
    /// Keeps a chunk that was fetched.
    Shelve(SnapshotId, u32, Vec<u8>),
    /// Removes every snapshot but those at these heights.
    Keep(Vec<Height>),
    /// Drops the blocks up to the height that are older than the time.
    Prune(Height, Timestamp),
}

/// The application's state at one height, frozen, and all of its snapshot but the chunks.
pub(crate) struct Draft {
    pub contents: Box<Contents>,
    pub export: Export,
}

#[derive(Debug)]
pub(crate) enum ChoreDone {
    /// `None` if the state is too large for a snapshot.
    Exported(Option<Box<Contents>>),
    /// `None` if the chain passed over the snapshot's result.
    Certified(Option<Arc<Manifest>>),
    Scanned(SnapshotId, BTreeSet<u32>),
    Shelved(SnapshotId),
    Kept,
    /// The first block that is still held.
    Pruned(Height),
}

impl<S: Store> Archive<S> {
    /// An export gives up once `is_stopping`, and the chore then gives no snapshot.
    pub fn do_chore(
        &self,
        chore: Chore,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<ChoreDone, NodeError> {
        Ok(match chore {
            Chore::Export(draft) => ChoreDone::Exported(self.export(draft, is_stopping)?),
            Chore::Certify(contents, last) => ChoreDone::Certified(self.certify(*contents, last)?),
            Chore::Scan(manifest) => {
                let mut missing = BTreeSet::new();
                for (index, digest) in (0..).zip(&manifest.contents.chunks) {
                    // One that cannot be read is fetched again.
                    let chunk = self.store.get_chunk(manifest.height(), index).ok().flatten();
                    if chunk.is_none_or(|chunk| chunk_digest(&chunk) != *digest) {
                        missing.insert(index);
                    }
                }
                ChoreDone::Scanned(manifest.id(), missing)
            }
            Chore::Shelve(snapshot, index, bytes) => {
                self.store.put_chunk(snapshot.height, index, &bytes).map_err(NodeError::store)?;
                ChoreDone::Shelved(snapshot)
            }
            Chore::Keep(heights) => {
                self.store.keep_snapshots(&heights).map_err(NodeError::store)?;
                ChoreDone::Kept
            }
            Chore::Prune(covered, before) => ChoreDone::Pruned(self.prune(covered, before)?),
        })
    }

    fn export(
        &self,
        draft: Draft,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<Option<Box<Contents>>, NodeError> {
        let Draft { mut contents, export } = draft;
        let mut chunker = Chunker {
            store: &self.store,
            contents: &mut contents,
            is_stopping,
            buffer: Vec::new(),
            failure: None,
        };
        let outcome = export(&mut chunker).and_then(|()| Ok(chunker.finish_chunk()?));
        match (chunker.failure, outcome) {
            (Some(error), _) => Err(NodeError::store(error)),
            _ if contents.chunks.len() >= MAX_CHUNKS || is_stopping() => Ok(None),
            (None, outcome) => outcome.map(|()| Some(contents)).map_err(NodeError::application),
        }
    }

    fn certify(
        &self,
        contents: Contents,
        last: Height,
    ) -> Result<Option<Arc<Manifest>>, NodeError> {
        let found = self.certificate(contents.result.height, last)?;
        let Some((epoch, certificate)) =
            found.filter(|(_, one)| one.header.result == contents.result)
        else {
            return Ok(None);
        };
        let manifest = Arc::new(Manifest { contents, epoch, certificate });
        self.persist(epoch, Entry::Snapshot(manifest.clone()))?;
        Ok(Some(manifest))
    }

    fn prune(&self, covered: Height, before: Timestamp) -> Result<Height, NodeError> {
        let recent = self.first_where(Height(1), covered, |one| one.block.timestamp >= before)?;
        let oldest = recent.map_or(covered.next(), |recent| recent.height()).max(self.oldest());
        let height = Height(oldest.0 - 1);
        if height > Height(0) {
            let commit = self.commit(height)?;
            // First the record that they are gone, so that a crash leaves no block half there.
            self.persist(commit.epoch, Entry::Oldest(oldest))?;
            let cut = Cut { epoch: commit.epoch, height, next_batches: &commit.state.next_batches };
            self.store.prune(&|key| cut.is_obsolete(key)).map_err(NodeError::store)?;
        }
        Ok(oldest)
    }
}

/// Cuts what an application exports into chunks, and stores them.
struct Chunker<'a, S> {
    store: &'a S,
    contents: &'a mut Contents,
    is_stopping: &'a dyn Fn() -> bool,
    buffer: Vec<u8>,
    failure: Option<BoxError>,
}

impl<S: Store> Chunker<'_, S> {
    fn finish_chunk(&mut self) -> io::Result<()> {
        let (height, index) = (self.contents.result.height, self.contents.chunks.len());
        if index >= MAX_CHUNKS || (self.is_stopping)() {
            return Err(io::Error::other("the snapshot was called off"));
        }
        if !self.buffer.is_empty() {
            if let Err(error) = self.store.put_chunk(height, index as u32, &self.buffer) {
                self.failure = Some(error);
                return Err(io::Error::other("the store failed"));
            }
            self.contents.chunks.push(chunk_digest(&self.buffer));
            self.buffer.clear();
        }
        Ok(())
    }
}

impl<S: Store> io::Write for Chunker<'_, S> {
    fn write(&mut self, bytes: &[u8]) -> io::Result<usize> {
        if self.buffer.len() == MAX_CHUNK_BYTES {
            self.finish_chunk()?;
        }
        let taken = bytes.len().min(MAX_CHUNK_BYTES - self.buffer.len());
        self.buffer.extend_from_slice(&bytes[..taken]);
        Ok(taken)
    }

    /// Chunks must end at the same places on every node, whenever the application flushes.
    fn flush(&mut self) -> io::Result<()> {
        Ok(())
    }
}

impl fmt::Debug for Draft {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "the state at height {}", self.contents.result.height)
    }
}
