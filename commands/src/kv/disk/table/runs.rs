//! The runs of a table, and the threads that merge them.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError, Weak};
use std::{fs, thread};

use super::rows::{self, Row};
use super::run::Run;
use super::span::{self, Span};
use super::{plan, writer};
use crate::kv::disk::damage::Damage;
use crate::kv::disk::directory;
use crate::kv::error::{KvError, at};
use crate::system::Disk;

/// About how much one step of a scrub reads.
pub const SCRUB_STEP_BYTES: u64 = 256 << 10;
/// A checkpoint waits for merges rather than make more runs than this. Each is an open file.
const MOST_RUNS: usize = 14;

pub struct Runs {
    dir: PathBuf,
    damage: Damage,
    list: Mutex<List>,
    merge_ended: Condvar,
    is_cancelling: AtomicBool,
}

struct List {
    /// The oldest first.
    runs: Arc<[Arc<Run>]>,
    /// The number of the next checkpoint.
    next: u64,
    /// As of the last checkpoint.
    live_bytes: u64,
    merging: Vec<Span>,
}

impl Runs {
    pub fn open(dir: &Path, damage: &Damage) -> Result<Arc<Self>, KvError> {
        let mut spans = span::in_use(dir)?;
        let runs = loop {
            let open = |span: &Span| Run::open(dir, *span, damage).map(Arc::new);
            let runs = match span::are_whole(&spans) {
                true => spans.iter().map(open).collect::<Result<Arc<[_]>, _>>(),
                false => Err(KvError::Damaged("one of its files is missing")),
            };
            // Beside a running node, a merge may have replaced files since they were listed.
            let listed = std::mem::replace(&mut spans, span::in_use(dir)?);
            if runs.is_ok() || listed == spans {
                break runs?;
            }
        };
        let next = runs.last().map_or(0, |run| run.span.last + 1);
        Ok(Arc::new(Self {
            dir: dir.into(),
            damage: damage.clone(),
            list: Mutex::new(List { runs, next, live_bytes: 0, merging: Vec::new() }),
            merge_ended: Condvar::new(),
            is_cancelling: AtomicBool::new(false),
        }))
    }

    pub fn tidy(self: &Arc<Self>, live_bytes: u64) -> Result<(), KvError> {
        // The last process may have died between naming a run and syncing that.
        directory::sync(&self.dir).map_err(at(&self.dir))?;
        let in_use = span::in_use(&self.dir)?;
        self.remove(|span| span.is_none_or(|span| !in_use.contains(&span)))?;
        let mut list = self.lock();
        list.live_bytes = live_bytes;
        self.start_merge(&mut list);
        Ok(())
    }

    pub fn current(&self) -> Arc<[Arc<Run>]> {
        self.lock().runs.clone()
    }

    pub fn scrubber(self: &Arc<Self>) -> Scrubber {
        Scrubber(Arc::downgrade(self))
    }

    /// Whether so much was deleted since the last checkpoint that the next would lead to a merge.
    pub fn would_shrink(&self, live_bytes: u64) -> bool {
        let list = self.lock();
        live_bytes < list.live_bytes - list.live_bytes / 16
            && list.runs.iter().map(|run| run.bytes).sum::<u64>() > plan::allowance(live_bytes)
    }

    /// Ends all merges and lets go of all runs. The next run replaces them on disk.
    pub fn forget(&self) {
        self.is_cancelling.store(true, Ordering::Relaxed);
        self.wait_for_merges();
        self.lock().runs = Arc::default();
        self.is_cancelling.store(false, Ordering::Relaxed);
    }

    pub fn wait_for_merges(&self) {
        drop(self.merge_ended.wait_while(self.lock(), |list| !list.merging.is_empty()));
    }

    /// Writes the run of the next checkpoint.
    pub fn add<B: AsRef<[u8]>>(
        self: &Arc<Self>,
        rows: impl Iterator<Item = Result<Row<B>, KvError>>,
        summary: &[u8],
        live_bytes: u64,
    ) -> Result<(), KvError> {
        let is_behind = |list: &mut List| list.runs.len() >= MOST_RUNS && !list.merging.is_empty();
        let list = self.merge_ended.wait_while(self.lock(), is_behind);
        let list = list.unwrap_or_else(PoisonError::into_inner);
        let span =
            Span { first: if list.runs.is_empty() { 0 } else { list.next }, last: list.next };
        drop(list);
        self.write(span, rows, summary)?;
        let mut list = self.lock();
        (list.next, list.live_bytes) = (span.last + 1, live_bytes);
        self.start_merge(&mut list);
        Ok(())
    }

    /// Puts a new run in the place of those that `span` covers.
    fn write<B: AsRef<[u8]>>(
        &self,
        span: Span,
        rows: impl Iterator<Item = Result<Row<B>, KvError>>,
        summary: &[u8],
    ) -> Result<(), KvError> {
        let new = writer::write(&self.dir, span, rows, summary)
            .and_then(|()| Run::open(&self.dir, span, &self.damage).map(Arc::new))
            // It may have its name by now, and a later merge could overlap it in part.
            .inspect_err(|_| _ = fs::remove_file(span.path(&self.dir)))?;
        let mut list = self.lock();
        let mut runs = list.runs.to_vec();
        runs.retain(|run| !span.covers(run.span));
        runs.insert(runs.partition_point(|run| run.span.first < span.first), new);
        list.runs = runs.into();
        drop(list);
        self.remove(|other| other.is_some_and(|other| other != span && span.covers(other)))
    }

    fn remove(&self, is_unused: impl Fn(Option<Span>) -> bool) -> Result<(), KvError> {
        let mut unused = span::files(&self.dir)?.into_iter().filter(|(_, span)| is_unused(*span));
        unused.try_for_each(|(path, _)| fs::remove_file(&path).map_err(at(&path)))
    }

    /// A long merge does not keep newer runs from being merged beside it.
    fn start_merge(self: &Arc<Self>, list: &mut List) {
        let is_taken = |run: &Arc<Run>| list.merging.iter().any(|span| span.covers(run.span));
        let free = list.runs.iter().rposition(is_taken).map_or(0, |taken| taken + 1);
        let sizes: Vec<_> = list.runs.iter().map(|run| run.bytes).collect();
        let room = Disk::of(&self.dir).map_or(u64::MAX, |disk| plan::room(&disk, sizes.len()));
        let Some(first) = plan::first_to_merge(&sizes, free, list.live_bytes, room) else { return };
        let (runs, inputs) = (self.clone(), list.runs[first..].to_vec());
        let span = Span { first: inputs[0].span.first, last: inputs[inputs.len() - 1].span.last };
        let merge = move || {
            let outcome = runs.damage.guard(|| runs.merge(span, inputs));
            let mut list = runs.lock();
            list.merging.retain(|other| *other != span);
            match outcome {
                Ok(()) => runs.start_merge(&mut list),
                // Whoever owns the store acts on both.
                Err(KvError::Closed | KvError::Damaged(_)) => {}
                Err(error) => runs.log_failure(&error),
            }
            runs.merge_ended.notify_all();
        };
        match thread::Builder::new().name("rota-merge".into()).spawn(merge) {
            Ok(_) => list.merging.push(span),
            Err(error) => self.log_failure(&error),
        }
    }

    fn merge(&self, span: Span, inputs: Vec<Arc<Run>>) -> Result<(), KvError> {
        let summary = inputs[inputs.len() - 1].summary()?;
        let rows = rows::merge(inputs.iter().map(|run| run.clone().rows(&[])));
        let is_cancelled = || self.is_cancelling.load(Ordering::Relaxed);
        self.write(
            span,
            rows.map(|row| if is_cancelled() { Err(KvError::Closed) } else { row }),
            &summary,
        )
    }

    fn log_failure(&self, error: &dyn std::error::Error) {
        tracing::warn!(
            event = "state_merge_failed",
            dir = %self.dir.display(),
            "cannot merge the key-value store's files, and will try after its next checkpoint: {error}"
        );
    }

    fn lock(&self) -> MutexGuard<'_, List> {
        self.list.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

/// Checks a table's files from end to end. It does not keep them open.
#[derive(Clone)]
pub struct Scrubber(Weak<Runs>);

impl Scrubber {
    /// Checks one step from `start`, which is 0 or what the last step gave. Gives `None` at the end
    /// of the last file, or once the table is closed.
    pub fn step(&self, start: u64) -> Result<Option<u64>, KvError> {
        let mut before = 0;
        for run in self.0.upgrade().map(|runs| runs.current()).unwrap_or_default().iter() {
            let mut offset = start - before;
            if offset < run.bytes {
                let end = run.bytes.min(offset + SCRUB_STEP_BYTES);
                while offset < end {
                    offset = run.check(offset)?;
                }
                return Ok(Some(before + offset));
            }
            before += run.bytes;
        }
        Ok(None)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_run_that_fails_once_it_has_its_name_does_not_stay() {
        let dir = tempfile::tempdir().unwrap();
        let runs = Runs::open(dir.path(), &Damage::default()).unwrap();
        let span = Span { first: 0, last: 1 };
        // Another file takes the draft's place, so the run cannot be opened.
        let swap = std::iter::from_fn(|| {
            let draft = span.path(dir.path()).with_extension("new");
            fs::remove_file(&draft).and_then(|()| fs::write(&draft, "")).unwrap();
            None::<Result<Row, _>>
        });
        assert!(runs.write(span, swap, b"summary").is_err());
        assert_eq!(span::in_use(dir.path()).unwrap(), []);
    }
}
