//! P11: whether an early proposal saves time.
//!
//! It takes a proposal's sync and trip out of each turn, but closes its block a turn sooner. That is a
//! loss where most of a turn goes on processing votes or payload.

use std::collections::VecDeque;
use std::time::Duration;

const REMEMBERED_VOTES: usize = 32;

#[derive(Default)]
pub(super) struct Tempo {
    /// When the vote was signed that is not released yet.
    voted_at: Option<Duration>,
    /// How long the last votes waited for their sync and signature.
    waits: VecDeque<Duration>,
}

impl Tempo {
    pub fn on_vote(&mut self, now: Duration) {
        self.voted_at.get_or_insert(now);
    }

    pub fn on_release(&mut self, now: Duration) {
        if let Some(voted_at) = self.voted_at.take() {
            self.waits.truncate(REMEMBERED_VOTES - 1);
            self.waits.push_front(now - voted_at);
        }
    }

    /// `distance` is the shortest round trip to a quorum. Like the shortest wait, it leaves out queues.
    pub fn favours_early(&self, median_turn: Duration, distance: Option<Duration>) -> bool {
        let least = self.waits.iter().min().zip(distance);
        // With ordinary proposals, a turn that only waits lasts two syncs and a round trip.
        least.is_none_or(|(wait, distance)| median_turn <= (*wait * 2 + distance) * 3 / 2)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_far_quorum_or_a_slow_disk_favours_early_proposals_and_a_busy_processor_does_not() {
        let favours = |waits: [u64; 2], turn, distance| {
            let (mut tempo, ms) = (Tempo::default(), Duration::from_millis);
            for (start, wait) in [0, 1000].into_iter().zip(waits) {
                tempo.on_vote(ms(start));
                tempo.on_release(ms(start + wait));
            }
            tempo.favours_early(ms(turn), Some(ms(distance)))
        };
        assert!(favours([1, 1], 102, 100));
        assert!(favours([10, 12], 22, 1));
        assert!(!favours([1, 20], 60, 2));
    }
}
