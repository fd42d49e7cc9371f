//! Runs committed blocks through the application, away from the voting path.

use std::collections::BTreeMap;
use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes};

use crate::archive::{Archive, Committed, Draft, Entry, Naming, Saved};
use crate::snapshot::{Contents, Manifest, chunk_digest};
use crate::types::BatchRef;
use crate::{
    Application, Batch, CommittedBlock, Committee, Context, Digest, Epoch, ExecutionResult, Height,
    NodeError, PublicKey, Store, Timestamp,
};

/// The next thing for the application to do.
#[derive(Clone, Debug)]
pub(crate) enum Job {
    Apply {
        committee: Committee,
        height: Height,
        /// `None` if the application is behind, so that the block waited on disk.
        held: Option<(Committed, Vec<Arc<Batch>>)>,
        /// Whether a snapshot that is due at this block is still of use.
        may_snapshot: bool,
    },
    /// The blocks that it needs are not held, so it starts again from a snapshot.
    Restore(Arc<Manifest>),
}

/// What a job gave.
#[derive(Debug, Default)]
pub(crate) struct Executed {
    pub epoch: Epoch,
    pub result: ExecutionResult,
    /// The earlier result that the block certifies.
    pub certified: ExecutionResult,
    /// The committee that `result` names.
    pub naming: Option<Arc<Naming>>,
    /// This node's batches in the block.
    pub own_batches: Vec<BatchRef>,
    /// By place among the transactions of those batches.
    pub replies: BTreeMap<usize, Bytes>,
    pub snapshot: Option<Draft>,
    pub is_restored: bool,
    /// A snapshot has taken the block's place, so nothing was done and no other field counts.
    pub is_superseded: bool,
}

pub(crate) struct Executor<A> {
    pub application: A,
    key: PublicKey,
    /// The stored naming of the epoch last applied.
    naming: Option<(Epoch, Option<Arc<Naming>>)>,
    /// That of the block last applied.
    timestamp: Timestamp,
}

impl<A: Application> Executor<A> {
    pub fn new(application: A, key: PublicKey) -> Self {
        Self { application, key, naming: None, timestamp: Timestamp(0) }
    }

    /// The result that the application starts from. One that must be restored counts as empty.
    pub fn resume(
        &mut self,
        archive: &Archive<impl Store>,
        saved: &Saved,
    ) -> Result<ExecutionResult, NodeError> {
        (self.naming, self.timestamp) = (None, Timestamp(0));
        let (applied, root) = self.application.last_applied();
        let committed = saved.tree.root().block.height;
        if applied > committed {
            return Err(NodeError::ApplicationAhead { applied, committed });
        }
        if applied == Height(0) || applied.next() < saved.oldest {
            return Ok(ExecutionResult::default());
        }
        let commit = archive.commit(applied)?;
        self.timestamp = commit.state.timestamp;
        let naming =
            self.naming_in(archive, commit.epoch)?.filter(|naming| naming.height <= applied);
        Ok(result(applied, root, naming.as_deref(), commit.state.digest()))
    }

    pub fn run(&mut self, archive: &Archive<impl Store>, job: Job) -> Result<Executed, NodeError> {
        match job {
            Job::Apply { committee, height, held, may_snapshot } => {
                let read = || {
                    archive
                        .committed(height)
                        .and_then(|one| Ok((one.clone(), archive.batches(&one)?)))
                };
                let block = held.map_or_else(read, Ok);
                // Asked afterwards, since a snapshot can be installed during the read.
                if height < archive.oldest() {
                    return Ok(Executed { is_superseded: true, ..Executed::default() });
                }
                let (committed, batches) = block?;
                let mut executed = self.apply(archive, &committee, &committed, batches)?;
                let before = std::mem::replace(&mut self.timestamp, committed.block.timestamp);
                // The chain's own time decides, so that every node picks the same blocks.
                let period = |at: Timestamp| {
                    u128::from(at.0) / committee.spec().timing.snapshot_interval.as_millis()
                };
                if may_snapshot && before > Timestamp(0) && period(before) < period(self.timestamp)
                {
                    executed.snapshot = self.draft(committed, &executed)?;
                }
                Ok(executed)
            }
            Job::Restore(manifest) => self.restore(archive, &manifest.contents),
        }
    }

    fn apply(
        &mut self,
        archive: &Archive<impl Store>,
        committee: &Committee,
        committed: &Committed,
        batches: Vec<Arc<Batch>>,
    ) -> Result<Executed, NodeError> {
        let (epoch, height, payload) =
            (committee.epoch(), committed.height(), &committed.block.payload);
        let me = committee.index_of(&self.key);
        let first = payload.partition_point(|batch| Some(batch.author) < me);
        let end = payload.partition_point(|batch| Some(batch.author) <= me);
        let count = |batches: &[BatchRef]| batches.iter().map(|batch| batch.count as usize).sum();
        let local = count(&payload[..first])..count(&payload[..end]);
        let block = CommittedBlock { summary: committed.summary(committee), batches, local };

        // The naming is synced before the application hears that it won, and so before the
        // application can store the block and never be given it again.
        let mut naming = self.naming_in(archive, epoch)?;
        let is_named = naming.as_ref().is_some_and(|naming| naming.height < height);
        let mut stored = Ok(());
        let mut keep = |spec| {
            if naming.is_none() {
                let new = naming.insert(Arc::new(Naming { height, spec }));
                stored = archive.persist(epoch, Entry::Naming(new.clone()));
            }
            stored.is_ok()
        };
        let applied =
            self.application.apply(&block, &mut Context::new(committee, is_named, &mut keep));
        stored?;
        let applied = applied.map_err(NodeError::application)?;
        self.naming = Some((epoch, naming.clone()));

        let naming = naming.filter(|naming| naming.height <= height);
        let replies = applied.replies.into_iter().filter(|(place, _)| block.local.contains(place));
        Ok(Executed {
            epoch,
            result: result(
                height,
                applied.root,
                naming.as_deref(),
                committed.commit.state.digest(),
            ),
            certified: committed.block.result,
            naming,
            own_batches: payload[first..end].to_vec(),
            replies: replies.map(|(place, reply)| (place - block.local.start, reply)).collect(),
            snapshot: None,
            is_restored: false,
            is_superseded: false,
        })
    }

    fn draft(
        &mut self,
        committed: Committed,
        executed: &Executed,
    ) -> Result<Option<Draft>, NodeError> {
        let Some(snapshots) = self.application.snapshots() else { return Ok(None) };
        let (result, naming) = (executed.result, executed.naming.clone());
        let contents =
            Box::new(Contents { commit: committed.commit, result, naming, chunks: Vec::new() });
        Ok(Some(Draft { contents, export: snapshots.export().map_err(NodeError::application)? }))
    }

    fn restore(
        &mut self,
        archive: &Archive<impl Store>,
        contents: &Contents,
    ) -> Result<Executed, NodeError> {
        let Contents { commit, result, naming, .. } = contents;
        let unable = || {
            NodeError::application("it needs blocks that are pruned, and cannot import a snapshot")
        };
        let mut chunks = Chunks { store: &archive.store, contents, next: 0, rest: Bytes::new() };
        let snapshots = self.application.snapshots().ok_or_else(unable)?;
        snapshots.import(result.height, &mut chunks).map_err(NodeError::application)?;
        let (height, own) = self.application.last_applied();
        if (height, own) != (result.height, result.root) {
            return Err(NodeError::Diverged { height: result.height, own, certified: result.root });
        }
        (self.naming, self.timestamp) = (None, commit.state.timestamp);
        let (epoch, result, naming) = (commit.epoch, *result, naming.clone());
        Ok(Executed { epoch, result, naming, is_restored: true, ..Executed::default() })
    }

    fn naming_in(
        &mut self,
        archive: &Archive<impl Store>,
        epoch: Epoch,
    ) -> Result<Option<Arc<Naming>>, NodeError> {
        match &self.naming {
            Some((known, naming)) if *known == epoch => Ok(naming.clone()),
            _ => Ok(self.naming.insert((epoch, archive.naming(epoch)?)).1.clone()),
        }
    }
}

fn result(height: Height, root: Digest, naming: Option<&Naming>, chain: Digest) -> ExecutionResult {
    ExecutionResult {
        height,
        root,
        next_committee: naming.map(|naming| naming.spec.digest()),
        chain,
    }
}

/// Reads a stored snapshot, one chunk at a time.
struct Chunks<'a, S> {
    store: &'a S,
    contents: &'a Contents,
    next: u32,
    rest: Bytes,
}

impl<S: Store> io::Read for Chunks<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest.is_empty()
            && let Some(digest) = self.contents.chunks.get(self.next as usize)
        {
            let (height, index) = (self.contents.result.height, self.next);
            let chunk = self.store.get_chunk(height, index).map_err(io::Error::other)?;
            let damaged = || {
                io::Error::other(format!("chunk {index} of the snapshot at {height} is damaged"))
            };
            self.rest = chunk.filter(|chunk| chunk_digest(chunk) == *digest).ok_or_else(damaged)?;
            self.next += 1;
        }
        (&mut self.rest).reader().read(buffer)
    }
}
