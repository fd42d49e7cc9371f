//! The thread that opens, checks, fills and rebuilds the sled tree. Only a start waits for it, and
//! briefly: the key lists answer for whatever the tree does not cover.

use std::fs::{self, File};
use std::io::ErrorKind;
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::mpsc::{Receiver, Sender, channel};
use std::sync::{Arc, Mutex, PoisonError};
use std::thread;
use std::time::Duration;

use super::layers::Index;
use super::ranges::{Failure, Ranges};
use super::tree::{Digest, Progress, Tree, TreeError};
use crate::error::{Context, Result};

/// How long closing the store waits for sled, which cannot be interrupted.
const PATIENCE: Duration = Duration::from_secs(10);

/// How long a start waits for sled to be checked. Until it is, each search reads every key list, so
/// on a long history the wait is the quicker way.
const OPENING_WAIT: Duration = Duration::from_millis(250);

#[cfg(target_os = "linux")]
const NICENESS: i32 = 10;

/// Stops the thread when dropped.
pub struct Indexer {
    index: Arc<Index>,
    stop: Arc<AtomicBool>,
    /// Disconnects when the thread ends.
    ended: Mutex<Receiver<()>>,
}

impl Indexer {
    pub fn start(index: Arc<Index>, woken: Receiver<()>) -> Result<Self> {
        let stop = Arc::new(AtomicBool::new(false));
        let (running, ended) = channel();
        let (opening, opened) = channel();
        let worker = Worker { index: index.clone(), stop: stop.clone(), held: None };
        let span = tracing::Span::current();
        thread::Builder::new()
            .name("rota-index".into())
            .spawn(move || {
                span.in_scope(|| worker.run(opening, &woken));
                drop(running);
            })
            .on("start a thread for", &index.dir)?;
        let _ = opened.recv_timeout(OPENING_WAIT);
        Ok(Self { index, stop, ended: Mutex::new(ended) })
    }
}

impl Drop for Indexer {
    fn drop(&mut self) {
        self.stop.store(true, Ordering::SeqCst);
        self.index.wake();
        let _ = self.ended.get_mut().unwrap_or_else(PoisonError::into_inner).recv_timeout(PATIENCE);
    }
}

struct Worker {
    index: Arc<Index>,
    stop: Arc<AtomicBool>,
    /// The tree that readers were given.
    held: Option<(Tree, Digest, Progress)>,
}

impl Worker {
    fn run(mut self, opening: Sender<()>, woken: &Receiver<()>) {
        match self.reopen() {
            Ok(()) => {}
            Err(error) => tracing::warn!(
                event = "index_rebuilding", dir = ?self.index.dir, reason = ?error.to_string(),
                "the index cannot be used, and is built again from the journal"
            ),
        }
        drop(opening);
        // On a busy machine it would take turns with the votes. Linux gives each thread its own priority.
        #[cfg(target_os = "linux")]
        rustix::process::nice(NICENESS).ok();
        while !self.stopping() {
            // After a failure the next try waits for the next seal, so a full disk causes no spin.
            match self.catch_up() {
                Ok(()) => {}
                Err(Failure::Tree(error)) => self.index.withdraw_tree(&error),
                Err(Failure::Journal(error)) => {
                    tracing::error!(event = "index_stalled", %error, "the index cannot be brought up to date")
                }
            }
            if self.stopping() || woken.recv().is_err() {
                break;
            }
        }
        let _closed_outside_the_lock = self.index.write().tree.take();
    }

    fn stopping(&self) -> bool {
        self.stop.load(Ordering::SeqCst)
    }

    /// Takes up the tree on disk, if there is one and it proves complete.
    fn reopen(&mut self) -> std::result::Result<(), TreeError> {
        let dir = self.index.dir.join("sled");
        if !dir.exists() {
            return Ok(());
        }
        // If the files make sled hang or abort the process, they get no second chance.
        let attempt = dir.join("opening");
        match File::create_new(&attempt) {
            Err(error) if error.kind() == ErrorKind::AlreadyExists => {
                return Err(TreeError::Abandoned);
            }
            other => other?,
        };
        let tree = Tree::open(&dir)?;
        let checked = tree.check(|| self.stopping())?;
        fs::remove_file(&attempt)?;
        let Some((progress, digest)) = checked else { return Ok(()) };
        let (first, active) = (self.index.first(), self.index.active());
        if progress.segment < first {
            // All that it covers has been pruned.
            return Ok(());
        }
        if progress.first > first
            || progress.segment >= active
            || self.index.lists.seal_id(progress.segment).ok() != Some(progress.seal_id)
        {
            return Err(TreeError::Foreign);
        }
        self.publish(tree, digest, progress);
        Ok(())
    }

    fn start_afresh(&mut self) -> std::result::Result<(), TreeError> {
        self.held = None;
        let dir = self.index.dir.join("sled");
        if dir.exists() {
            fs::remove_dir_all(&dir)?;
        }
        self.publish(Tree::open(&dir)?, Digest::default(), Progress::default());
        Ok(())
    }

    fn publish(&mut self, tree: Tree, digest: Digest, progress: Progress) {
        let mut layers = self.index.write();
        (layers.tree, layers.listed) = (Some(tree.clone()), layers.first.max(progress.segment + 1));
        self.held = Some((tree, digest, progress));
    }

    fn catch_up(&mut self) -> std::result::Result<(), Failure> {
        while !self.stopping() {
            self.index.settle().map_err(Failure::Journal)?;
            let layers = self.index.read();
            let (first, segment, has_tree) = (layers.first, layers.listed, layers.tree.is_some());
            let behind = segment < layers.active;
            drop(layers);
            if has_tree {
                self.sweep(first)?;
            }
            if !behind {
                break;
            } else if !has_tree {
                self.start_afresh()?;
                continue;
            }
            match self.add(segment, first) {
                // Pruning took away a segment that it was reading.
                Err(Failure::Journal(_)) if self.index.first() != first => {}
                other => other?,
            }
        }
        Ok(())
    }

    /// Removes the ranges of pruned segments. The range before each grows over it, which is
    /// harmless: a key there in that newer segment would have had a range of its own.
    fn sweep(&mut self, first: u64) -> std::result::Result<(), TreeError> {
        let (tree, digest, progress) = self.held.as_mut().expect("a published tree is held");
        if progress.first < first {
            progress.first = first;
            let pruned = tree.read().older_than(first)?;
            tree.change(pruned.into_iter().map(|key| (key, None)), *progress, digest)?;
        }
        Ok(())
    }

    fn add(&mut self, segment: u64, first: u64) -> std::result::Result<(), Failure> {
        let seal_id = self.index.lists.seal_id(segment).map_err(Failure::Journal)?;
        let (tree, digest, progress) = self.held.as_mut().expect("a published tree is held");
        let starts = Ranges { tree: tree.read(), lists: &self.index.lists, first }
            .additions(segment, || self.stop.load(Ordering::SeqCst))?;
        let Some(starts) = starts else { return Ok(()) };
        *progress = Progress { first, segment, seal_id };
        tree.change(starts.into_iter().map(|(key, at)| (key, Some(at))), *progress, digest)?;
        let mut layers = self.index.write();
        // A reader may have withdrawn the tree meanwhile.
        if layers.tree.is_some() {
            layers.listed = layers.first.max(segment + 1);
        }
        Ok(())
    }
}
