//! Times commits and views by what the replica puts out.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use super::metrics::Meters;
use crate::api::Event;
use crate::io::{Output, Stored};
use crate::primitives::{Digest, Epoch, Height, View};

/// Uncommitted blocks beyond these go untimed.
const BLOCKS: usize = 1024;

pub(super) struct Stopwatch {
    meters: Arc<Meters>,
    /// When each uncommitted block with transactions was stored.
    blocks: BTreeMap<(Height, Digest), Duration>,
    is_catching_up: bool,
    view: (Epoch, View),
    /// Since when something has been waiting in that view.
    busy_since: Option<Duration>,
}

impl Stopwatch {
    pub fn new(meters: Arc<Meters>) -> Self {
        let view = (Epoch(0), View(0));
        Self { meters, blocks: BTreeMap::new(), is_catching_up: false, view, busy_since: None }
    }

    pub fn on_output(&mut self, output: &Output, now: Duration) {
        match output {
            Output::Write(items, _) => items.iter().for_each(|(_, item)| self.on_write(item, now)),
            Output::Event(Event::CatchingUp { .. }) => {
                self.is_catching_up = true;
                self.blocks.clear();
            }
            Output::Event(Event::CaughtUp { .. }) => self.is_catching_up = false,
            _ => {}
        }
    }

    fn on_write(&mut self, item: &Stored, now: Duration) {
        match item {
            Stored::Block(block) if !block.payload.is_empty() => {
                self.on_block((block.reference().height, block.reference().id), now);
            }
            Stored::Commit(commit) => {
                self.on_commit((commit.state.block.height, commit.state.block.id), now);
            }
            _ => {}
        }
    }

    fn on_block(&mut self, block: (Height, Digest), now: Duration) {
        if !self.is_catching_up && self.blocks.len() < BLOCKS {
            self.blocks.entry(block).or_insert(now);
        }
    }

    fn on_commit(&mut self, block: (Height, Digest), now: Duration) {
        while let Some(first) = self.blocks.first_entry().filter(|first| first.key().0 <= block.0) {
            let (one, stored) = first.remove_entry();
            if one == block {
                self.meters.commit.record(now - stored);
            }
        }
    }

    /// After each step, which has left the replica in `view`.
    pub fn on_step(&mut self, view: (Epoch, View), has_requests: bool, now: Duration) {
        if std::mem::replace(&mut self.view, view) != view
            && let Some(since) = self.busy_since.take()
        {
            self.meters.view.record(now - since);
        }
        let is_busy = !self.is_catching_up && (has_requests || !self.blocks.is_empty());
        self.busy_since = is_busy.then(|| self.busy_since.unwrap_or(now));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const fn at(seconds: u64) -> Duration {
        Duration::from_secs(seconds)
    }

    #[test]
    fn only_the_committed_block_of_a_height_is_timed() {
        let mut watch = Stopwatch::new(Arc::default());
        let block = |height, id: u8| (Height(height), Digest::of("block", &id));
        watch.on_block(block(1, 0), at(1));
        watch.on_block(block(1, 1), at(3));
        watch.on_block(block(2, 2), at(4));
        watch.on_commit(block(1, 1), at(8));
        let commits = watch.meters.commit.read();
        assert_eq!((commits.count(), commits.sum(), watch.blocks.len()), (1, at(5), 1));
    }

    #[test]
    fn the_rest_of_an_idle_chain_is_no_view_time() {
        let mut watch = Stopwatch::new(Arc::default());
        for (view, has_requests, now) in
            [(1, false, 0), (2, false, 60), (2, true, 100), (2, true, 101), (3, true, 102)]
        {
            watch.on_step((Epoch(0), View(view)), has_requests, at(now));
        }
        let views = watch.meters.view.read();
        assert_eq!((views.count(), views.sum()), (1, at(2)));
    }
}
