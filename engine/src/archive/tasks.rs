//! Taking snapshots, keeping fetched ones, and pruning.

use std::io;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use super::key::{Cut, Key};
use super::log::{log_unscrubbed, log_waiting};
use super::records::Archive;
use crate::api::{MAX_CHUNK_BYTES, NodeError, Record, Store};
use crate::chain::{Contents, Endorsement, KEPT_SNAPSHOTS, MAX_CHUNKS, Manifest, chunk_digest};
use crate::io::{Damage, FrozenState, Stored, Task, TaskDone};
use crate::parts::snapshots::SavedSnapshots;
use crate::primitives::{BoxError, Height, Timestamp, encode};

impl<S: Store> Archive<S> {
    /// An export gives up once `is_stopping`, and the task then gives no snapshot.
    pub fn do_task(
        &self,
        task: Task,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<TaskDone, NodeError> {
        Ok(match task {
            Task::Export(frozen) => self.export(frozen, is_stopping)?,
            Task::Certify(contents, last, endorsement) => {
                TaskDone::Certified(self.certify(*contents, last, endorsement)?)
            }
            Task::Scan(manifest) => {
                self.note_incoming(&manifest)?;
                let all = 0..manifest.contents.chunks.len() as u32;
                let missing =
                    all.filter(|index| self.read_chunk(&manifest.contents, *index).is_err());
                TaskDone::Scanned(manifest.id(), missing.collect())
            }
            Task::StoreChunk(snapshot, index, bytes) => {
                let refusal = self.store.put_chunk(snapshot.height, index, &bytes).err();
                let lacked_room = self.lacks_room.swap(refusal.is_some(), Ordering::Relaxed);
                refusal.iter().filter(|_| !lacked_room).for_each(log_waiting);
                match refusal {
                    Some(_) => TaskDone::ChunkRefused(snapshot, index, bytes),
                    None => TaskDone::ChunkStored(snapshot),
                }
            }
            Task::Keep(heights) => {
                self.store.keep_snapshots(&heights).map_err(NodeError::store)?;
                TaskDone::Kept
            }
            Task::Prune { covered, before, aged } => {
                TaskDone::Pruned(self.prune(covered, before, aged)?)
            }
            Task::Mend(suspect, copy) => TaskDone::Checked(self.mend(&suspect, copy.as_deref())?),
            Task::ScrubBlocks(heights) => {
                self.store.scrub().unwrap_or_else(|cause| log_unscrubbed(&cause));
                // Once in a pass.
                if heights.contains(&1) {
                    self.mend_essentials()?;
                    self.mend_spares()?;
                }
                TaskDone::Scrubbed(Some(self.scrub_with_incidents(heights)?))
            }
            Task::ScrubChunk(manifest, index) => {
                self.chunk(&manifest.contents, index).ok();
                TaskDone::Scrubbed(None)
            }
        })
    }

    /// R1: a node does without a manifest or an endorsement that is damaged. Peers have others.
    pub(super) fn load_snapshots(&self) -> Result<SavedSnapshots, NodeError> {
        let (mut manifests, mut below) = (Vec::new(), u64::MAX);
        for _ in 0..KEPT_SNAPSHOTS {
            let Some(height) = self.highest_key(Key::Snapshot, Height(below))? else { break };
            manifests.extend(self.intact::<Arc<Manifest>>(Key::Snapshot(height))?);
            below = height.0.saturating_sub(1);
        }
        manifests.reverse();
        let endorsement =
            |one: &Arc<Manifest>| self.intact(Key::Endorsement(one.height())).transpose();
        Ok(SavedSnapshots {
            endorsements: manifests.iter().filter_map(endorsement).collect::<Result<_, _>>()?,
            refused: self.intact(Key::Refused)?,
            incoming: self.intact(Key::Incoming)?,
            has_leftovers: self.last_height()? > Height(0),
            manifests,
        })
    }

    /// So a start can tell the chunks of a transfer, which may go on, from those of an export.
    fn note_incoming(&self, manifest: &Manifest) -> Result<(), NodeError> {
        let record = Record { key: Key::Incoming.bytes(), value: encode(&manifest.id()).into() };
        let _alone = self.alone();
        self.store.append(&[record]).and_then(|()| self.store.sync()).map_err(NodeError::store)
    }

    fn export(
        &self,
        frozen: FrozenState,
        is_stopping: &dyn Fn() -> bool,
    ) -> Result<TaskDone, NodeError> {
        let FrozenState { mut contents, export, .. } = frozen;
        let mut chunker = Chunker {
            store: &self.store,
            contents: &mut contents,
            is_stopping,
            buffer: Vec::new(),
            failure: None,
        };
        let outcome = export(&mut chunker).and_then(|()| Ok(chunker.finish_chunk()?));
        match (chunker.failure, outcome) {
            (Some(error), _) => {
                Ok(TaskDone::ExportFailed(contents.result.height, error.to_string()))
            }
            _ if contents.chunks.len() >= MAX_CHUNKS || is_stopping() => {
                Ok(TaskDone::Exported(None))
            }
            (None, outcome) => {
                outcome.map(|()| TaskDone::Exported(Some(contents))).map_err(NodeError::application)
            }
        }
    }

    fn certify(
        &self,
        contents: Contents,
        last: Height,
        endorsement: Arc<Endorsement>,
    ) -> Result<Option<Arc<Manifest>>, NodeError> {
        let found = self.certificate(contents.result.height, last).ok().flatten();
        let Some((epoch, certificate)) =
            found.filter(|(_, one)| contents.is_reached_by(&one.header.result))
        else {
            return Ok(None);
        };
        let manifest = Arc::new(Manifest { contents, epoch, certificate });
        self.append(&[(epoch, Stored::Endorsement(endorsement))])?;
        self.persist(epoch, Stored::Snapshot(manifest.clone()))?;
        Ok(Some(manifest))
    }

    /// Damage in its way puts it off until that is repaired, or the cut has moved on.
    fn prune(&self, covered: Height, before: Timestamp, aged: Height) -> Result<Height, NodeError> {
        let recent = self.first_where(aged.next(), covered, |one| one.block.timestamp >= before);
        let Ok(recent) = recent else { return Ok(self.oldest()) };
        let oldest = recent.map_or(covered.next(), |recent| recent.height()).max(self.oldest());
        let height = Height(oldest.0 - 1);
        if height > Height(0) {
            let Ok(commit) = self.noting(Damage::Block(height), self.commit(height)) else {
                return Ok(self.oldest());
            };
            // First the record that they are gone, so that a crash leaves no block half there.
            self.persist(commit.epoch, Stored::Oldest(oldest))?;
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
