//! How often this node takes a snapshot.

use std::time::Duration;

use crate::api::Event;
use crate::chain::{Cadence, ChainState};
use crate::io::FrozenState;
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::{Height, Timestamp};

/// Chain time stands still once this many blocks in a row have the same timestamp.
const STILL_BLOCKS: u64 = 8;
/// A period is at least half this many times as long as the last export. So a node is free at each
/// block of its cadence, and takes every snapshot that a slower node does.
const EXPORTS_PER_INTERVAL: u32 = 4;
const TELLING_BACKOFF: u32 = 3;
const WARNING_INTERVAL: Duration = Duration::from_secs(10);

#[derive(Default)]
pub(super) struct Schedule {
    /// Each snapshot that comes to nothing halves the cadence, until the nodes meet at the same block.
    backoff: u32,
    /// The last timestamp, and the first block that was seen with it.
    time: (Timestamp, Height),
    /// The last block when time last moved or a snapshot was last due, and that moment.
    mark: (Height, Duration),
    height: Height,
    /// The block after which a snapshot was last due.
    last_due: Height,
    export_began: Duration,
    export_time: Duration,
    last_warning: Option<Duration>,
}

impl Schedule {
    pub fn cadence(&self, interval: Duration, now: Duration) -> Cadence {
        let interval = interval.max(self.export_time * EXPORTS_PER_INTERVAL);
        let (blocks, elapsed) = (self.height.above(self.mark.0), now - self.mark.1);
        let blocks = (self.stands_still() && elapsed > interval / 2).then(|| {
            (u128::from(blocks) * interval.as_nanos() / elapsed.as_nanos())
                .try_into()
                .unwrap_or(u64::MAX)
        });
        Cadence::new(interval, blocks, self.backoff)
    }

    /// At every step.
    pub fn watch(&mut self, durable: &ChainState, chain: ChainInfo<'_>, io: &mut Io) {
        self.height = durable.block.height;
        if durable.timestamp != self.time.0 {
            (self.time, self.mark) = ((durable.timestamp, self.height), (self.height, io.now()));
        }
        let by = Duration::from_millis(durable.timestamp.0.saturating_sub(io.clock.now.wall.0));
        if self.stands_still()
            && by > chain.config.timing.max_clock_drift
            && self.last_warning.is_none_or(|at| io.now() >= at + WARNING_INTERVAL)
        {
            self.last_warning = Some(io.now());
            io.outbox.event(Event::ChainTimeAhead { by });
        }
    }

    /// K1: a snapshot came due. `is_early` if the last one was neither kept nor dropped by then.
    pub fn on_due(&mut self, frozen: &FrozenState, is_early: bool, now: Duration) {
        (self.mark, self.last_due) = ((self.height, now), frozen.contents.result.height);
        if is_early {
            self.backoff = self.backoff.max(frozen.cadence.backoff + 1);
        }
    }

    pub fn on_export_begun(&mut self, now: Duration) {
        self.export_began = now;
    }

    pub fn on_exported(&mut self, now: Duration) {
        self.export_time = now - self.export_began;
    }

    /// The others have met at `height`. If this node was not there although it has long been slowing
    /// down, more of that does not help. A reset any sooner could keep it out of step with them.
    pub fn on_endorsed(&mut self, height: Height) {
        if height > self.last_due && self.keeps_failing() {
            self.reset_backoff();
        }
    }

    /// Whether so many in a row have come to nothing that chance does not explain it.
    pub fn keeps_failing(&self) -> bool {
        self.backoff >= TELLING_BACKOFF
    }

    /// This node has come to hold an endorsed snapshot.
    pub fn reset_backoff(&mut self) {
        self.backoff = 0;
    }

    fn stands_still(&self) -> bool {
        self.height.above(self.time.1) >= STILL_BLOCKS
    }
}
