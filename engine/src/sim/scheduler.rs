//! The virtual clock, and all that is due on it.

use std::collections::{BTreeMap, VecDeque};
use std::sync::Arc;
use std::time::Duration;

use crate::io::{Input, Job, SyncId, Task};
use crate::primitives::{Epoch, Members};
use crate::types::Block;

/// Something that will happen to one host, unless it crashes first.
pub(super) enum Action {
    Input(Input),
    Step,
    /// A sync ends, which covers this many of the disk's records.
    Synced(SyncId, usize),
    Apply(Job),
    Task(Task),
    /// A faulty leader proposes what it has kept back.
    PassOver(Members, Epoch, Arc<Block>),
    /// Its uplink has sent more. This happens whatever state the host is in.
    Transmit,
}

pub(super) struct Scheduled {
    pub host: usize,
    /// Which of the host's runs it is meant for.
    pub boot: u32,
    pub action: Action,
}

/// Things that are due at the same moment happen in the order in which they were added.
#[derive(Default)]
pub(super) struct Scheduler {
    pub now: Duration,
    present: VecDeque<Box<Scheduled>>,
    future: BTreeMap<(u64, u64), Box<Scheduled>>,
    added: u64,
}

impl Scheduler {
    pub fn add(&mut self, at: Duration, due: Scheduled) {
        self.added += 1;
        if at <= self.now {
            self.present.push_back(Box::new(due));
        } else {
            let nanos = u64::try_from(at.as_nanos()).unwrap_or(u64::MAX);
            self.future.insert((nanos, self.added), Box::new(due));
        }
    }

    /// Moves the clock to the next thing due by `end` and gives it, or else moves it to `end`.
    pub fn next(&mut self, end: Duration) -> Option<Scheduled> {
        if self.present.is_empty() {
            let next = self.future.first_key_value().map(|((nanos, _), _)| *nanos);
            self.now = next.map_or(end, |nanos| Duration::from_nanos(nanos).min(end)).max(self.now);
            let now = self.now.as_nanos();
            while let Some(due) = self.future.first_entry().filter(|due| now == due.key().0.into())
            {
                self.present.push_back(due.remove());
            }
        }
        self.present.pop_front().map(|due| *due)
    }
}
