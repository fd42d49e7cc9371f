//! Tells loss that sending causes from loss that a path has anyway.

/// How many packets a verdict of "nothing unusual" takes.
const BATCH_PACKETS: f64 = 200.0;
const AVERAGED_PACKETS: f64 = 3000.0;
/// Loss above this share is never taken for the path's own.
const MOST_BACKGROUND: f64 = 0.1;
/// Assumed until more is known, so that a lossy path does not end the first ramp.
const FIRST_BACKGROUND: f64 = 0.03;
/// The share above the background that is borne where no queue is seen.
const TOLERANCE: f64 = 0.02;
/// A cut after which loss is this many times lower has shown that sending caused it.
const CURE: f64 = 3.0;

pub(super) struct LossFilter {
    /// The share of packets that is usually lost.
    background: f64,
    /// The share that has been lost lately, whatever the cause.
    average: f64,
    /// In packets, since the last verdict.
    delivered: f64,
    lost: f64,
    /// How many verdicts in a row have found an excess.
    excesses: u32,
    /// The share that the last verdict found, if that was an excess with no queue in sight.
    unqueued_excess: Option<f64>,
}

impl LossFilter {
    pub fn new() -> Self {
        Self {
            background: FIRST_BACKGROUND,
            average: 0.0,
            delivered: 0.0,
            lost: 0.0,
            excesses: 0,
            unqueued_excess: None,
        }
    }

    pub fn count(&mut self, delivered: f64, lost: f64) {
        self.delivered += delivered;
        self.lost += lost;
        self.average +=
            (lost - self.average * (delivered + lost)) / AVERAGED_PACKETS.max(delivered + lost);
    }

    pub fn average(&self) -> f64 {
        self.average
    }

    /// The share that was lost, if it is more than chance and the background explain.
    pub fn excess(&mut self, behind_a_queue: bool) -> Option<f64> {
        let total = self.delivered + self.lost;
        let expected = self.background * total;
        let mut explained = expected + 3.0 * expected.sqrt();
        if !behind_a_queue {
            explained += expected / 2.0 + TOLERANCE * total + 2.0;
        }
        let excess = (self.lost > explained).then(|| self.lost / total);
        if excess.is_some() || total >= BATCH_PACKETS {
            self.excesses = if excess.is_some() { self.excesses.saturating_add(1) } else { 0 };
            let share = (self.lost.min(explained) / total).min(MOST_BACKGROUND);
            let weight = match self.excesses {
                0 if share < self.background => 1.0 / 3.0,
                0 => 1.0 / 32.0,
                // Loss that outlasts the cuts is not their fault, unless a queue overflows.
                3.. if !behind_a_queue => 1.0,
                _ => 0.0,
            };
            self.background += weight * (share - self.background);
            // A queue that is too short to be seen overflows at every turn, and a little even after
            // a cut. If that counted as the path's own loss, each turn would bear more than the last.
            let before =
                std::mem::replace(&mut self.unqueued_excess, excess.filter(|_| !behind_a_queue));
            if excess.is_none() && before.is_some_and(|before| before >= CURE * self.lost / total) {
                self.background /= 2.0;
            }
            (self.delivered, self.lost) = (0.0, 0.0);
        }
        excess
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn after(lost_of_1000: f64, behind_a_queue: bool, filter: &mut LossFilter) -> Option<f64> {
        filter.count(1000.0 - lost_of_1000, lost_of_1000);
        filter.excess(behind_a_queue)
    }

    #[test]
    fn steady_loss_is_borne_and_a_rise_is_not() {
        let filter = &mut LossFilter::new();
        assert!((0..20).all(|_| after(50.0, false, filter).is_none()));
        assert_eq!(after(50.0, true, filter), None);
        assert_eq!(after(150.0, false, filter), Some(0.15));
        assert!((0..20).all(|_| after(250.0, false, filter).is_some()));
    }

    #[test]
    fn loss_that_each_cut_cures_is_not_learnt_as_the_paths_own() {
        let filter = &mut LossFilter::new();
        for _ in 0..20 {
            assert!(after(190.0, false, filter).is_some());
            assert_eq!(after(25.0, false, filter), None);
        }
        assert_eq!(after(60.0, false, filter), Some(0.06));
    }

    #[test]
    fn on_a_clean_path_one_loss_behind_a_queue_is_congestion() {
        let filter = &mut LossFilter::new();
        assert!((0..30).all(|_| after(0.0, false, filter).is_none()));
        assert_eq!(after(1.0, true, filter), Some(0.001));
        assert_eq!(after(1.0, false, filter), None);
    }
}
