//! X6: whether blocks have outrun the execution of a quorum.

use std::collections::VecDeque;
use std::time::Duration;

use crate::parts::common::Io;
use crate::primitives::Height;

/// So many decided blocks may wait for a quorum's execution for any time,
const WAITING_BLOCKS: u64 = 2;
/// and any number for this part of a view timeout.
const PATIENCE_DIVISOR: u32 = 8;
const REMEMBERED: usize = 1024;

#[derive(Default)]
pub(super) struct Pace {
    /// The heights that were decided and not known to be executed, each with when that was seen.
    decided: VecDeque<(Height, Duration)>,
}

impl Pace {
    /// `executed` gives the height that a quorum has reached, which is at least the `certified` one. An
    /// early proposal comes one decision sooner than another.
    pub fn is_outrun(
        &mut self,
        (certified, decided): (Height, Height),
        executed: impl FnOnce() -> Height,
        is_early: bool,
        view_timeout: Duration,
        io: &mut Io,
    ) -> bool {
        let is_new = self.decided.back().is_none_or(|(last, _)| *last < decided);
        if is_new && self.decided.len() < REMEMBERED {
            self.decided.push_back((decided, io.now()));
        }
        let mut waits_above = |height: Height| {
            while self.decided.pop_front_if(|(oldest, _)| *oldest <= height).is_some() {}
            let is_old = |(_, since): &(_, Duration)| {
                io.clock.is_due(*since + view_timeout / PATIENCE_DIVISOR)
            };
            decided.above(height) + u64::from(is_early) > WAITING_BLOCKS
                && self.decided.front().is_some_and(is_old)
        };
        waits_above(certified) && waits_above(executed())
    }
}
