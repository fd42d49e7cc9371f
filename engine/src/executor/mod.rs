//! Runs committed blocks through the application, away from the voting path.

mod answers;
mod guests;
mod screen;

use std::io;
use std::sync::Arc;

use answers::Answers;
pub(crate) use answers::Watched;
use bytes::{Buf, Bytes};
use guests::Guests;
pub(crate) use screen::Screen;

use crate::api::{Application, CommittedBlock, Context, NodeError, Peer, Policy, Store};
use crate::archive::{Archive, NextCommittees};
use crate::chain::{Cadence, Committed, Contents, NextCommittee};
use crate::committee::{Committee, Terms};
use crate::io::{Damage, Executed, FrozenState, Job, MAX_DAMAGE, Stored};
use crate::primitives::{Digest, Epoch, Height, PublicKey, Timestamp};
use crate::replica::Saved;
use crate::types::{Batch, Command, ExecutionResult};

pub(crate) struct Executor<A> {
    pub application: A,
    pub watched: Watched,
    pub policy: Option<Arc<dyn Policy>>,
    key: PublicKey,
    /// Those of the epoch last applied.
    next_committees: Option<NextCommittees>,
    /// That epoch's own, as the application sees it.
    shown: Option<Committee>,
    /// That of the block last applied.
    timestamp: Timestamp,
    /// The height of the last job that was done.
    applied: Height,
    guests: Guests,
}

impl<A: Application> Executor<A> {
    pub fn new(application: A, key: PublicKey) -> Self {
        Self {
            application,
            watched: Watched::default(),
            policy: None,
            key,
            next_committees: None,
            shown: None,
            timestamp: Timestamp(0),
            applied: Height(0),
            guests: Guests::default(),
        }
    }

    /// The result that the application starts from. One that must be restored counts as empty.
    pub fn resume(
        &mut self,
        archive: &Archive<impl Store>,
        saved: &Saved,
    ) -> Result<ExecutionResult, NodeError> {
        (self.next_committees, self.timestamp, self.applied) = (None, Timestamp(0), Height(0));
        let (applied, root) = self.application.last_applied();
        let committed = saved.tree.root().block.height;
        self.guests = Guests::new(committed);
        if applied > committed {
            return Err(NodeError::ApplicationAhead { applied, committed });
        }
        let mut snapshots = saved.snapshots.manifests.iter().map(|one| one.contents.result);
        let is_badly_imported = saved.oldest > Height(1)
            && snapshots.any(|result| result.height == applied && result.root != root);
        if applied == Height(0) || applied.next() < saved.oldest || is_badly_imported {
            return Ok(ExecutionResult::default());
        }
        self.applied = applied;
        // R6: the next block needs nothing of this commit.
        let Some(commit) = archive.intact_commit(applied)? else {
            return Ok(ExecutionResult::unknown(applied));
        };
        self.timestamp = commit.state.timestamp;
        let next_committee =
            of_epoch(&mut self.next_committees, archive, commit.epoch)?.at(applied);
        Ok(result(applied, root, next_committee.as_deref(), commit.state.digest()))
    }

    /// Whom the application admits, if that has changed since the last call or the last job.
    pub fn peers(&mut self) -> Option<Vec<Peer>> {
        self.guests.follow(self.applied, self.application.peers())
    }

    pub fn run(&mut self, archive: &Archive<impl Store>, job: Job) -> Result<Executed, NodeError> {
        let executed = self.do_job(archive, job)?;
        Ok(Executed { peers: self.peers(), ..executed })
    }

    fn do_job(&mut self, archive: &Archive<impl Store>, job: Job) -> Result<Executed, NodeError> {
        match job {
            Job::Apply { committee, height, held, cadence } => {
                let read = || {
                    archive
                        .committed(height)
                        .and_then(|one| Ok((one.clone(), archive.batches(&one)?)))
                };
                let block = held.map_or_else(read, Ok);
                // Asked afterwards, since a snapshot can be installed during the read.
                if height < archive.oldest() || height > self.applied.next() {
                    return Ok(Executed { is_superseded: true, ..Executed::default() });
                }
                let Ok((committed, batches)) = block else {
                    return Ok(Executed::blocked(Damage::Block(height)));
                };
                self.applied = height;
                let mut executed = self.apply(archive, &committee, &committed, batches)?;
                let before = std::mem::replace(&mut self.timestamp, committed.block.timestamp);
                if let Some(cadence) =
                    cadence.filter(|one| one.is_due(before, self.timestamp, height))
                {
                    executed.snapshot = self.freeze(committed, &executed, cadence)?;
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
        let (epoch, height) = (committee.epoch(), committed.height());
        let answers =
            Answers::new(&batches, (committee, &self.key), self.policy.as_deref(), &self.watched);
        let local = answers.local(&batches);
        let block = CommittedBlock { summary: committed.summary(committee), batches, local };
        let late_evidence = archive.late_evidence(&committed.block)?;

        let shown = self.shown.take().filter(|shown| shown.epoch() == epoch);
        let shown = self.shown.insert(shown.map_or_else(|| archive.stated_committee(epoch), Ok)?);

        let named = of_epoch(&mut self.next_committees, archive, epoch)?;
        let before = named.at(committed.block.parent().height);
        let is_named = before.as_ref().is_some_and(|next| !next.waits_in(&committed.block));
        // The next committee is synced before the application hears that it won, and so before the
        // application can store the block and never be given it again.
        let (mut next_committee, mut stored) = (before, Ok(()));
        let mut keep = |spec| {
            let first = next_committee.as_ref().map_or(height, |next| next.height);
            next_committee = Some(Arc::new(NextCommittee::new(first, committee.fill_in(spec))));
            stored = named.set(archive, height, next_committee.clone());
            stored.is_ok()
        };
        let mut context = Context::new(shown, is_named, &mut keep);
        (context.format, context.late_evidence) = (committed.block.format, late_evidence);
        let applied = self.application.apply(&block, &mut context);
        stored?;
        let applied = applied.map_err(NodeError::application)?;
        // An earlier run may have named a committee in this block.
        named.set(archive, height, next_committee.clone())?;
        check_handover(committed, named, archive.oldest())?;

        Ok(Executed {
            epoch,
            result: result(
                height,
                applied.root,
                next_committee.as_deref(),
                committed.commit.state.digest(),
            ),
            certified: committed.block.result,
            next_committee,
            ..answers.give(&block, applied.replies)
        })
    }

    fn freeze(
        &mut self,
        committed: Committed,
        executed: &Executed,
        cadence: Cadence,
    ) -> Result<Option<FrozenState>, NodeError> {
        let Some(snapshots) = self.application.snapshots() else { return Ok(None) };
        let next = executed.next_committee.as_ref();
        let contents = Box::new(Contents {
            commit: committed.commit,
            result: executed.result,
            next_committee: next.map(|one| NextCommittee::new(one.height, one.spec.clone()).into()),
            chunks: Vec::new(),
        });
        Ok(Some(FrozenState {
            contents,
            cadence,
            export: snapshots.export().map_err(NodeError::application)?,
        }))
    }

    fn restore(
        &mut self,
        archive: &Archive<impl Store>,
        contents: &Contents,
    ) -> Result<Executed, NodeError> {
        let Contents { commit, result, next_committee, .. } = contents;
        let unable = || {
            NodeError::application("it needs blocks that are pruned, and cannot import a snapshot")
        };
        let snapshots = self.application.snapshots().ok_or_else(unable)?;
        // An import that fails stops the node, so it begins only with every chunk intact.
        let all = 0..contents.chunks.len() as u32;
        let damaged = all.filter(|index| archive.chunk(contents, *index).is_err()).take(MAX_DAMAGE);
        if let Some(index) = damaged.max() {
            return Ok(Executed::blocked(Damage::Chunk(result.height, index)));
        }
        let named = of_epoch(&mut self.next_committees, archive, commit.epoch)?;
        let next_committee =
            next_committee.as_ref().map(|next| next.borrowed(named.at(result.height)));
        named.set(archive, result.height, next_committee.clone())?;
        let mut chunks = Chunks { archive, contents, next: 0, rest: Bytes::new() };
        let imported = snapshots.import(result.height, &mut chunks).map_err(NodeError::application);
        let height = result.height;
        let checked = imported.and_then(|()| match self.application.last_applied() {
            reached if reached == (height, result.root) => Ok(()),
            (_, own) => Err(NodeError::Diverged { height, own, certified: result.root }),
        });
        if checked.is_err() {
            // R3: the next start asks the peers for another.
            archive.persist(commit.epoch, Stored::Refused(contents.id()))?;
        }
        checked?;
        (self.timestamp, self.applied) = (commit.state.timestamp, height);
        let (epoch, result, restored) = (commit.epoch, *result, Some(commit.clone()));
        Ok(Executed { epoch, result, next_committee, restored, ..Executed::default() })
    }
}

/// The next committees of `epoch`, which are read once into `cache`.
fn of_epoch<'a>(
    cache: &'a mut Option<NextCommittees>,
    archive: &Archive<impl Store>,
    epoch: Epoch,
) -> Result<&'a mut NextCommittees, NodeError> {
    let known = cache.take().filter(|named| named.epoch() == epoch);
    Ok(cache.insert(known.map_or_else(|| archive.next_committees(epoch), Ok)?))
}

/// X3: a node stops if the chain hands over to a committee that its application never named. Names,
/// addresses and timeouts may differ. A node that lacks the start of the epoch cannot tell.
fn check_handover(
    Committed { commit, block }: &Committed,
    named: &NextCommittees,
    oldest: Height,
) -> Result<(), NodeError> {
    let next = block.commands.last().and_then(Command::next_committee);
    let id = next.filter(|_| oldest <= commit.state.start.next()).map(|spec| Terms::of(spec).id());
    match id.filter(|id| !named.has_named(*id, block.height())) {
        Some(id) => Err(NodeError::application(format!(
            "block {} hands over to the committee {id}, which it has not named on this node",
            block.height()
        ))),
        None => Ok(()),
    }
}

fn result(
    height: Height,
    root: Digest,
    next_committee: Option<&NextCommittee>,
    chain: Digest,
) -> ExecutionResult {
    ExecutionResult {
        height,
        root,
        next_committee: next_committee.map(|next_committee| next_committee.spec.digest()),
        chain,
    }
}

/// Reads a stored snapshot, one chunk at a time.
struct Chunks<'a, S> {
    archive: &'a Archive<S>,
    contents: &'a Contents,
    next: u32,
    rest: Bytes,
}

impl<S: Store> io::Read for Chunks<'_, S> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        if self.rest.is_empty() && (self.next as usize) < self.contents.chunks.len() {
            self.rest = self.archive.chunk(self.contents, self.next).map_err(io::Error::other)?;
            self.next += 1;
        }
        (&mut self.rest).reader().read(buffer)
    }
}
