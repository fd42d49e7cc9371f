//! The threads that block on the disk and on the application.
//!
//! Their queues are bounded by their senders: the replica limits its unsynced commits, its jobs and
//! its tasks, and every read carries a permit.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;
use std::time::Instant;

use tokio::runtime::Handle;
use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot, watch};

use super::allocator::keep_freed_buffers;
use super::lanes;
use super::metrics::{Meters, Recorder};
use crate::api::{Application, Network, NodeError, Store};
use crate::archive::Archive;
use crate::chain::{BlockSummary, Committed, Incident, Proof, TransactionProof};
use crate::executor::Executor;
use crate::io::{Input, Job, Prover, Query, Stored, SyncId, Task};
use crate::primitives::{Epoch, Height, PublicKey};
use crate::types::{Batch, BatchRef};

/// What the workers have finished, or why one of them failed.
pub(super) type Done = Result<Input, NodeError>;
pub(super) type Reply<T> = oneshot::Sender<Result<T, NodeError>>;

pub(super) enum Write {
    Items(Vec<(Epoch, Stored)>, Option<SyncId>),
    /// Passes through the writer so that it sees the earlier items.
    ThenRead(Read, OwnedSemaphorePermit),
    /// Passes through the writer so that it waits for the earlier syncs.
    ThenExecute(Job),
}

pub(super) enum Read {
    Query(PublicKey, Epoch, Query),
    Lookup(Prover, Lookup),
}

/// What a handle can ask of the store. The epochs are those from which a proof is to start.
pub(super) enum Lookup {
    Block(Height, Reply<Option<BlockSummary>>),
    CommitProof(Height, Epoch, Reply<Option<Proof>>),
    ResultProof(Height, Epoch, Reply<Option<Proof>>),
    History(Height, usize, Reply<Vec<Incident>>),
    /// The blocks from the first height on, up to the second at most.
    Blocks(Height, Height, Reply<Run>),
    /// Some batches of the block at that height.
    Batches(Epoch, Height, Vec<BatchRef>, Reply<Vec<Arc<Batch>>>),
    /// For the transaction at a place in the block at that height.
    TransactionProof(Height, u64, Epoch, Reply<Option<TransactionProof>>),
}

/// Some committed blocks in a row, and the means to wait for more.
pub(super) struct Run {
    pub blocks: Vec<(BlockSummary, Committed)>,
    /// The last committed block at the time.
    pub last: Height,
    /// The last commit that the store has been given since the start.
    pub commits: watch::Receiver<Height>,
}

pub(super) struct Workers {
    writes: Sender<Write>,
    /// Batches for which nothing waits. They go with the next write, and so cost the disk no turn.
    unhurried: Vec<(Epoch, Stored)>,
    tasks: Sender<Task>,
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(
        archive: Archive<impl Store>,
        mut executor: Executor<impl Application>,
        network: Arc<impl Network>,
        meters: &Arc<Meters>,
        done: &mpsc::UnboundedSender<Done>,
    ) -> Result<Self, NodeError> {
        keep_freed_buffers();
        let ((writes, to_write), (reads, to_read)) = (channel(), channel());
        let ((jobs, to_run), (tasks, to_do)) = (channel(), channel());
        let stopping = Arc::new(AtomicBool::new(false));
        let archive = Arc::new(archive);
        let (written, commits) = watch::channel(Height(0));
        let shared = || {
            let stopping = stopping.clone();
            (archive.clone(), move || stopping.load(Ordering::Relaxed))
        };
        let threads = vec![
            spawn("rota-write", done, NodeError::store, {
                let (archive, meters) = (archive.clone(), meters.clone());
                move |finish| {
                    write(&archive, &to_write, (&reads, &jobs), &written, &meters.sync, finish)
                }
            })?,
            spawn("rota-read", done, NodeError::store, {
                let archive = archive.clone();
                move |finish| {
                    for (job, _permit) in to_read {
                        read(&archive, &*network, &commits, job);
                        report_damage(&archive, finish);
                    }
                    Ok(())
                }
            })?,
            spawn("rota-apply", done, NodeError::application, {
                let ((archive, is_stopping), meters) = (shared(), meters.clone());
                move |finish| {
                    for job in to_run.iter().take_while(|_| !is_stopping()) {
                        let (start, is_block) = (Instant::now(), matches!(job, Job::Apply { .. }));
                        let executed = executor.run(&archive, job)?;
                        if is_block && !executed.is_superseded && executed.blocked_by.is_none() {
                            meters.apply.record(start.elapsed());
                        }
                        finish(Input::Executed(Box::new(executed)));
                        report_damage(&archive, finish);
                    }
                    executor.application.flush().map_err(NodeError::application)
                }
            })?,
            spawn("rota-snapshots", done, NodeError::application, {
                let (archive, is_stopping) = shared();
                move |finish| {
                    for task in to_do.iter().take_while(|_| !is_stopping()) {
                        finish(Input::TaskDone(archive.do_task(task, &is_stopping)?));
                        report_damage(&archive, finish);
                    }
                    Ok(())
                }
            })?,
        ];
        Ok(Self { writes, unhurried: Vec::new(), tasks, stopping, threads })
    }

    /// A worker that is gone has reported why, and the node stops on that.
    pub fn write(&mut self, write: Write) {
        let is_batch = |(_, item): &(_, Stored)| matches!(item, Stored::Batch(_));
        match write {
            Write::Items(items, None) if items.iter().all(is_batch) => self.unhurried.extend(items),
            Write::Items(items, sync) => {
                self.unhurried.extend(items);
                self.writes.send(Write::Items(std::mem::take(&mut self.unhurried), sync)).ok();
            }
            job @ Write::ThenExecute(_) => _ = self.writes.send(job),
            read @ Write::ThenRead(..) => {
                self.flush();
                self.writes.send(read).ok();
            }
        }
    }

    fn flush(&mut self) {
        if !self.unhurried.is_empty() {
            self.writes.send(Write::Items(std::mem::take(&mut self.unhurried), None)).ok();
        }
    }

    pub fn assign(&self, task: Task) {
        self.tasks.send(task).ok();
    }

    /// Blocks until they have all ended.
    pub fn stop(mut self) {
        self.flush();
        self.stopping.store(true, Ordering::Relaxed);
        drop((self.writes, self.tasks));
        self.threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

fn spawn(
    name: &str,
    done: &mpsc::UnboundedSender<Done>,
    on_panic: fn(String) -> NodeError,
    work: impl FnOnce(&dyn Fn(Input)) -> Result<(), NodeError> + Send + 'static,
) -> Result<JoinHandle<()>, NodeError> {
    let (done, runtime) = (done.clone(), Handle::current());
    let run = move || {
        // So that an application can spawn tasks, and block on its own futures.
        let _context = runtime.enter();
        let finish = |input| _ = done.send(Ok(input));
        if let Err(error) = NodeError::catching(on_panic, || work(&finish)) {
            done.send(Err(error)).ok();
        }
    };
    let thread = std::thread::Builder::new().name(name.into()).spawn(run);
    thread.map_err(|error| NodeError::Internal(format!("cannot start a thread: {error}")))
}

/// Whatever queued up during one sync shares the next.
fn write(
    archive: &Archive<impl Store>,
    writes: &Receiver<Write>,
    (reads, jobs): (&Sender<(Read, OwnedSemaphorePermit)>, &Sender<Job>),
    commits: &watch::Sender<Height>,
    syncs: &Recorder,
    finish: &dyn Fn(Input),
) -> Result<(), NodeError> {
    for first in writes {
        let (mut items, mut sync) = (Vec::new(), None);
        let (mut queries, mut waiting) = (Vec::new(), Vec::new());
        for write in std::iter::once(first).chain(writes.try_iter()) {
            match write {
                Write::Items(more, id) => {
                    items.extend(more);
                    sync = sync.max(id);
                }
                Write::ThenRead(query, permit) => queries.push((query, permit)),
                Write::ThenExecute(job) if sync.is_none() => _ = jobs.send(job),
                Write::ThenExecute(job) => waiting.push(job),
            }
        }
        let start = Instant::now();
        if !items.is_empty() {
            archive.append(&items)?;
        }
        let committed = items.iter().filter_map(|(_, item)| match item {
            Stored::Commit(commit) => Some(commit.state.block.height),
            _ => None,
        });
        if let Some(height) = committed.max() {
            commits.send_replace(height);
        }
        queries.into_iter().for_each(|query| _ = reads.send(query));
        if let Some(sync) = sync {
            archive.sync()?;
            syncs.record(start.elapsed());
            finish(Input::Synced(sync));
        }
        waiting.into_iter().for_each(|job| _ = jobs.send(job));
    }
    Ok(())
}

/// A read that fails is the asker's concern, and the node repairs what it met.
fn read(
    archive: &Archive<impl Store>,
    network: &impl Network,
    commits: &watch::Receiver<Height>,
    read: Read,
) {
    let (prover, lookup) = match read {
        Read::Query(peer, epoch, query) => {
            return lanes::send(network, &[peer], epoch, &archive.answer(epoch, query));
        }
        Read::Lookup(prover, lookup) => (prover, lookup),
    };
    match lookup {
        Lookup::Block(height, reply) => {
            let block =
                (Height(1)..=prover.height).contains(&height).then(|| archive.committed(height));
            let committee = prover.lineage.committee_at(height);
            _ = reply
                .send(block.transpose().map(|block| block.map(|block| block.summary(committee))));
        }
        Lookup::CommitProof(height, since, reply) => {
            _ = reply.send(archive.commit_proof(&prover, height, since));
        }
        Lookup::ResultProof(height, since, reply) => {
            _ = reply.send(archive.result_proof(&prover, height, since));
        }
        Lookup::History(from, limit, reply) => _ = reply.send(archive.history(from, limit)),
        Lookup::Blocks(first, up_to, reply) => {
            let summary = |one: &Committed| one.summary(prover.lineage.committee_at(one.height()));
            let run = archive.run_of_blocks(first, up_to.min(prover.height)).map(|run| Run {
                blocks: run.into_iter().map(|one| (summary(&one), one)).collect(),
                last: prover.height,
                commits: commits.clone(),
            });
            _ = reply.send(run);
        }
        Lookup::Batches(epoch, height, batches, reply) => {
            _ = reply
                .send(batches.iter().map(|one| archive.batch_of(epoch, height, one)).collect());
        }
        Lookup::TransactionProof(height, place, since, reply) => {
            _ = reply.send(archive.transaction_proof(&prover, height, place, since));
        }
    }
}

fn report_damage(archive: &Archive<impl Store>, finish: &dyn Fn(Input)) {
    archive.take_damage().into_iter().map(Input::Damaged).for_each(finish);
}

#[cfg(test)]
mod tests {
    use std::cell::Cell;

    use super::*;
    use crate::sim::Disk;
    use crate::tests::fixture::{Fixture, ME};

    #[test]
    fn a_job_waits_for_the_syncs_before_it_and_for_no_later_one() {
        let committee = Fixture::new(ME).committee().clone();
        let job =
            |height| Job::Apply { committee: committee.clone(), height, held: None, cadence: None };
        let [first, second] = [1, 2].map(|height| Write::ThenExecute(job(Height(height))));
        let ((writes, to_write), (jobs, to_run)) = (channel(), channel());
        for write in [first, Write::Items(Vec::new(), Some(0)), second] {
            writes.send(write).unwrap();
        }
        drop(writes);
        let given_early = Cell::new(0);
        let on_synced = |_| given_early.set(to_run.try_iter().count());
        let (archive, commits) = (Archive::new(Disk::default()), watch::Sender::new(Height(0)));
        let queues = (&channel().0, &jobs);
        write(&archive, &to_write, queues, &commits, &Meters::default().sync, &on_synced).unwrap();
        assert_eq!((given_early.get(), to_run.try_iter().count()), (1, 1));
    }
}
