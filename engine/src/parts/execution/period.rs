//! K1, P8: a snapshot follows the first block of a period, so an idle chain has to make that block.

use crate::chain::Cadence;
use crate::primitives::{Height, Timestamp};

#[derive(Default)]
pub(super) struct Period {
    /// Whether a block with content has been committed since the first of this period, or that one's
    /// snapshot was passed over.
    has_content: bool,
    /// Only one snapshot makes up for another after each content, or a short period would never let the
    /// chain rest.
    may_make_up: bool,
    /// The last committed block's timestamp, and this node's clock when it was committed.
    timestamp: Timestamp,
    seen: Timestamp,
}

impl Period {
    pub fn on_commit(
        &mut self,
        (timestamp, has_content): (Timestamp, bool),
        cadence: Option<Cadence>,
        wall: Timestamp,
    ) {
        self.has_content |= has_content;
        self.may_make_up |= has_content;
        self.has_content &= !begins(cadence, self.timestamp, timestamp);
        (self.timestamp, self.seen) = (timestamp, wall);
    }

    pub fn on_snapshot_passed_over(&mut self) {
        self.has_content |= std::mem::take(&mut self.may_make_up);
    }

    /// Whether the next period's first block has yet to be made or committed, on a chain that has
    /// reached `latest`. A clock that is ahead of the chain's asks once in a period, and not all along.
    pub fn needs_block(
        &self,
        cadence: Option<Cadence>,
        latest: Timestamp,
        wall: Timestamp,
    ) -> bool {
        self.has_content
            && (begins(cadence, self.timestamp, latest)
                || begins(cadence, latest.max(self.seen), wall))
    }
}

fn begins(cadence: Option<Cadence>, before: Timestamp, then: Timestamp) -> bool {
    before < then && cadence.is_some_and(|cadence| cadence.is_due(before, then, Height(0)))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn only_one_snapshot_makes_up_for_those_that_were_passed_over() {
        let cadence = Some(Cadence::new(Duration::from_secs(1), None, 0));
        let at = |period: u64| Timestamp(10_000 * period);
        let mut period = Period::default();
        let asks_for_more =
            [(1, true), (2, false), (3, false), (4, true)].map(|(now, has_content)| {
                period.on_commit((at(now), has_content), cadence, at(now));
                period.on_snapshot_passed_over();
                period.needs_block(cadence, at(now), at(now + 1))
            });
        assert_eq!(asks_for_more, [true, false, false, true]);
    }
}
