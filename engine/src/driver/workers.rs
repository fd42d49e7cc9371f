//! The threads that block on the disk and on the application.
//!
//! Their queues are bounded by their senders: the replica limits its unsynced commits and its jobs,
//! and every read carries a permit.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::thread::JoinHandle;

use tokio::sync::{OwnedSemaphorePermit, mpsc, oneshot};

use super::lanes::Links;
use crate::archive::{Archive, Entry, Query};
use crate::execution::{Executor, Job};
use crate::outbox::SyncId;
use crate::replica::Input;
use crate::{Application, BlockSummary, Height, Network, NodeError, Store, ValidatorIndex};

/// What the workers have finished, or why one of them failed.
pub(super) type Done = Result<Input, NodeError>;

pub(super) enum Write {
    Entries(Vec<Entry>, Option<SyncId>),
    /// Passes through the writer so that it sees the earlier entries.
    ThenRead(Read),
}

pub(super) enum Read {
    Query(ValidatorIndex, Query, OwnedSemaphorePermit),
    Block(Height, oneshot::Sender<Option<BlockSummary>>, OwnedSemaphorePermit),
}

pub(super) struct Workers {
    writes: Sender<Write>,
    jobs: Sender<Job>,
    stopping: Arc<AtomicBool>,
    threads: Vec<JoinHandle<()>>,
}

impl Workers {
    pub fn start(
        archive: Archive<impl Store>,
        executor: Executor<impl Application>,
        links: Arc<Links<impl Network>>,
        done: &mpsc::UnboundedSender<Done>,
    ) -> Result<Self, NodeError> {
        let ((writes, to_write), (reads, to_read), (jobs, to_run)) =
            (channel(), channel(), channel());
        let stopping = Arc::new(AtomicBool::new(false));
        let archive = Arc::new(archive);
        let threads = vec![
            spawn("rota-write", done, NodeError::store, {
                let archive = archive.clone();
                move |finish| write(&archive, &to_write, &reads, finish)
            })?,
            spawn("rota-read", done, NodeError::store, {
                let archive = archive.clone();
                move |_| to_read.iter().try_for_each(|job| read(&archive, &links, job))
            })?,
            spawn("rota-apply", done, NodeError::application, {
                let (mut executor, stopping) = (executor, stopping.clone());
                move |finish| {
                    for job in to_run.iter().take_while(|_| !stopping.load(Ordering::Relaxed)) {
                        finish(Input::Executed(executor.run(&archive, job)?));
                    }
                    executor.application.flush().map_err(NodeError::application)
                }
            })?,
        ];
        Ok(Self { writes, jobs, stopping, threads })
    }

    /// A worker that is gone has reported why, and the node stops on that.
    pub fn write(&self, write: Write) {
        self.writes.send(write).ok();
    }

    pub fn execute(&self, job: Job) {
        self.jobs.send(job).ok();
    }

    /// Blocks until all three have ended.
    pub fn stop(self) {
        self.stopping.store(true, Ordering::Relaxed);
        drop((self.writes, self.jobs));
        self.threads.into_iter().for_each(|thread| _ = thread.join());
    }
}

fn spawn(
    name: &str,
    done: &mpsc::UnboundedSender<Done>,
    on_panic: fn(String) -> NodeError,
    work: impl FnOnce(&dyn Fn(Input)) -> Result<(), NodeError> + Send + 'static,
) -> Result<JoinHandle<()>, NodeError> {
    let done = done.clone();
    let run = move || {
        let finish = |input| _ = done.send(Ok(input));
        let outcome = catch_unwind(AssertUnwindSafe(|| work(&finish))).unwrap_or_else(|panic| {
            let text = panic.downcast_ref::<&str>().copied();
            let text = text.or_else(|| panic.downcast_ref::<String>().map(String::as_str));
            Err(on_panic(format!("it panicked: {}", text.unwrap_or("no message"))))
        });
        if let Err(error) = outcome {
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
    reads: &Sender<Read>,
    finish: &dyn Fn(Input),
) -> Result<(), NodeError> {
    for first in writes {
        let (mut entries, mut sync, mut queries) = (Vec::new(), None, Vec::new());
        for write in std::iter::once(first).chain(writes.try_iter()) {
            match write {
                Write::Entries(more, id) => {
                    entries.extend(more);
                    sync = sync.max(id);
                }
                Write::ThenRead(query) => queries.push(query),
            }
        }
        if !entries.is_empty() {
            archive.append(&entries)?;
        }
        queries.into_iter().for_each(|query| _ = reads.send(query));
        if let Some(sync) = sync {
            archive.sync()?;
            finish(Input::Synced(sync));
        }
    }
    Ok(())
}

fn read(
    archive: &Archive<impl Store>,
    links: &Links<impl Network>,
    read: Read,
) -> Result<(), NodeError> {
    match read {
        Read::Query(peer, query, _permit) => links.send(peer.into(), &archive.answer(query)?),
        Read::Block(height, reply, _permit) => {
            let summary = archive.require_committed(height)?.summary(&archive.committee);
            reply.send(Some(summary)).ok();
        }
    }
    Ok(())
}
