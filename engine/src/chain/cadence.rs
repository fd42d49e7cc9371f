//! After which blocks a snapshot is taken.

use std::time::Duration;

use crate::primitives::{Height, Timestamp};

/// Chain time is counted in ticks of just under a millisecond, so that an hour is a power of two.
const HOUR_RANK: u32 = 22;
const HOUR_MILLIS: u128 = 3_600_000;

/// K1: every cadence is a power of two, so a slower one picks only blocks that a faster one picks too.
/// Nodes thus have snapshots in common whatever their settings are.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Cadence {
    /// A period has two to this power of ticks.
    rank: u32,
    /// While chain time stands still, a period has two to this power of blocks.
    stride: Option<u32>,
    /// How often both are doubled.
    pub backoff: u32,
}

impl Cadence {
    /// The longest period within `interval`, or within that many `blocks` while time stands still.
    pub fn new(interval: Duration, blocks: Option<u64>, backoff: u32) -> Self {
        let rank = ticks(interval.as_millis()).max(1).ilog2();
        Self { rank, stride: blocks.map(|blocks| blocks.max(1).ilog2()), backoff }
    }

    /// Whether the block at `height` is the first of a period. `before` is its parent's timestamp.
    pub fn is_due(self, before: Timestamp, timestamp: Timestamp, height: Height) -> bool {
        if before == timestamp {
            return self
                .stride
                .is_some_and(|stride| height.0.trailing_zeros() >= stride + self.backoff);
        }
        let period = |at: Timestamp| ticks(at.0.into()).unbounded_shr(self.rank + self.backoff);
        before > Timestamp(0) && period(before) < period(timestamp)
    }
}

fn ticks(millis: u128) -> u128 {
    (millis << HOUR_RANK) / HOUR_MILLIS
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The seconds of a day at which a period begins.
    fn starts(interval: u64, backoff: u32) -> Vec<u64> {
        let cadence = Cadence::new(Duration::from_secs(interval), None, backoff);
        let at = |second: u64| Timestamp(second * 1000);
        (1..=86_400).filter(|one| cadence.is_due(at(one - 1), at(*one), Height(*one))).collect()
    }

    #[test]
    fn a_slower_cadence_picks_only_blocks_that_a_faster_one_picks() {
        assert!(starts(3600, 0).into_iter().eq((1..=24).map(|hour| hour * 3600)));
        assert_eq!([starts(7199, 0), starts(900, 2)], [starts(3600, 0), starts(3600, 0)]);
        for [fast, slow] in [[7, 11], [100, 3599], [3601, 50_000]] {
            let (fast, slow) = (starts(fast, 0), starts(slow, 0));
            assert!(!slow.is_empty() && slow.iter().all(|start| fast.contains(start)));
        }
    }

    #[test]
    fn heights_count_only_while_time_stands_still() {
        let due = |blocks, backoff, later: u64| -> Vec<_> {
            let cadence = Cadence::new(Duration::from_secs(3600), blocks, backoff);
            (1..40)
                .filter(|one| cadence.is_due(Timestamp(5), Timestamp(5 + later), Height(*one)))
                .collect()
        };
        assert_eq!([due(Some(31), 0, 0), due(Some(31), 1, 0)], [vec![16, 32], vec![32]]);
        assert!(due(Some(31), 0, 1).is_empty() && due(None, 0, 0).is_empty());
    }
}
