//! R4: reads the store through, slowly and for ever, to find damage while peers still have good copies.

use std::sync::Arc;
use std::time::Duration;

use crate::chain::Manifest;
use crate::io::{Output, Task};
use crate::parts::common::Io;
use crate::primitives::Height;

/// A start has enough to read.
const FIRST_REST: Duration = Duration::from_secs(30);
const REST: Duration = Duration::from_secs(600);
/// Between two steps, each of about 1 MiB.
const PAUSE: Duration = Duration::from_secs(1);

pub(super) struct Scrub {
    place: Place,
    /// When the next step is due. `None` while one runs.
    due: Option<Duration>,
}

#[derive(Clone, Copy)]
enum Place {
    /// The chunks from this one on, by their snapshots' heights.
    Chunks(Height, u32),
    Blocks {
        next: Height,
        last: Height,
    },
}

const START: Place = Place::Chunks(Height(0), 0);

impl Scrub {
    pub fn new(now: Duration) -> Self {
        Self { place: START, due: Some(now + FIRST_REST) }
    }

    /// `snapshots` are oldest first, and `durable` is the last block in the store.
    pub fn step(&mut self, snapshots: &[&Arc<Manifest>], durable: Height, io: &mut Io) {
        if self.due.is_some_and(|due| io.clock.is_due(due)) {
            let task = self.next_task(snapshots, durable);
            self.due = task.is_none().then(|| io.wake_in(REST));
            task.into_iter().for_each(|task| io.outbox.push(Output::Task(task)));
        }
    }

    /// A step is done. One that read blocks tells which is the next.
    pub fn on_done(&mut self, reached: Option<Height>, io: &Io) {
        assert!(
            self.due.replace(io.now() + PAUSE).is_none(),
            "only a step that was asked for ends"
        );
        if let (Place::Blocks { next, .. }, Some(reached)) = (&mut self.place, reached) {
            *next = reached;
        }
    }

    fn next_task(&mut self, snapshots: &[&Arc<Manifest>], durable: Height) -> Option<Task> {
        if let Place::Chunks(height, index) = self.place {
            for manifest in snapshots.iter().copied().filter(|one| one.height() >= height) {
                let index = if manifest.height() == height { index } else { 0 };
                if (index as usize) < manifest.contents.chunks.len() {
                    self.place = Place::Chunks(manifest.height(), index + 1);
                    return Some(Task::ScrubChunk(manifest.clone(), index));
                }
            }
            self.place = Place::Blocks { next: Height(1), last: durable };
        }
        match self.place {
            Place::Blocks { next, last } if next <= last => {
                Some(Task::ScrubBlocks(next.0..=last.0))
            }
            _ => {
                self.place = START;
                None
            }
        }
    }
}
