//! When to drop old blocks.

use std::time::Duration;

use crate::api::Event;
use crate::chain::ChainState;
use crate::io::{Output, Task};
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::{Height, Timestamp};

const LONGEST_INTERVAL: Duration = Duration::from_secs(60);

pub(super) struct Pruning {
    retain: Option<Duration>,
    /// The first block that is still held.
    pub oldest: Height,
    /// When to prune next. `None` while that goes on.
    next: Option<Duration>,
    /// Blocks up to here have been held for `retain`, whatever their timestamps say.
    aged: Height,
    /// The last block at some moment, which becomes `aged` in its turn.
    ageing: Option<(Height, Duration)>,
}

impl Pruning {
    pub fn new(retain: Option<Duration>, oldest: Height) -> Self {
        Self { retain, oldest, next: Some(Duration::ZERO), aged: Height(0), ageing: None }
    }

    pub fn is_idle(&self) -> bool {
        self.next.is_some()
    }

    /// No block above `covered` may go.
    pub fn step(
        &mut self,
        covered: Height,
        durable: &ChainState,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) {
        let Some(retain) = self.retain else { return };
        if !self.next.is_some_and(|next| io.clock.is_due(next)) {
            return;
        }
        if let Some((height, _)) = self.ageing.take_if(|(_, at)| io.now() - *at > retain) {
            self.aged = height;
        }
        self.ageing.get_or_insert((durable.block.height, io.now()));
        let retain = retain.as_millis().try_into().unwrap_or(u64::MAX);
        let before = Timestamp(durable.timestamp.0.saturating_sub(retain));
        let has_work = covered >= self.oldest;
        self.next = (!has_work).then(|| io.now() + chain.config.timing.view_timeout);
        if has_work {
            io.outbox.push(Output::Task(Task::Prune { covered, before, aged: self.aged }));
        }
    }

    pub fn on_pruned(&mut self, oldest: Height, chain: ChainInfo<'_>, io: &mut Io) {
        assert!(self.next.is_none(), "only a prune that was asked for ends");
        if oldest > self.oldest {
            self.oldest = oldest;
            io.outbox.event(Event::Pruned { oldest });
        }
        let interval = (self.retain.unwrap_or_default() / 4).min(LONGEST_INTERVAL);
        self.next = Some(io.now() + interval.max(chain.config.timing.view_timeout));
    }
}
