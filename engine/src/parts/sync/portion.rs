//! F3: how many bytes of batches to ask one peer for at once.
//!
//! An answer is of use only once it is whole. On a thin link a large one would hold up every commit for many
//! seconds, while the links to the other peers stand idle.

use std::time::Duration;

use crate::io::ANSWER_BYTES;

const LEAST_BYTES: usize = 16 << 10;

pub(super) struct Portion {
    bytes: usize,
    /// The time of the quickest answer, which stands for the round trip.
    quickest: Duration,
}

impl Default for Portion {
    fn default() -> Self {
        Self { bytes: 2 * LEAST_BYTES, quickest: Duration::MAX }
    }
}

impl Portion {
    pub fn bytes(&self) -> usize {
        self.bytes
    }

    /// An answer of `bytes` has taken `time`, and one should take a round trip and a `period`. A small answer
    /// that comes in time says little of the link, so only a slow one makes the portion smaller.
    pub fn note_answer(&mut self, bytes: usize, time: Duration, period: Duration) {
        self.quickest = self.quickest.min(time);
        let aim = self.quickest + period;
        let fitting = (bytes as f64 * aim.div_duration_f64(time)) as usize;
        let bytes = if time > aim { self.bytes.min(fitting) } else { self.bytes.max(fitting) };
        self.bytes = bytes.clamp(LEAST_BYTES, ANSWER_BYTES);
    }

    /// An answer has come after its request expired. A request stays open while its answer is arriving, so
    /// the link is more likely long than thin.
    pub fn note_overdue(&mut self, bytes: usize) {
        self.bytes = (2 * bytes).clamp(self.bytes, ANSWER_BYTES.min(2 * self.bytes));
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The portion after each answer of so many bytes and milliseconds.
    fn after<const N: usize>(answers: [(usize, u64); N]) -> [usize; N] {
        let mut portion = Portion::default();
        answers.map(|(bytes, millis)| {
            portion.note_answer(bytes, Duration::from_millis(millis), Duration::from_secs(1));
            portion.bytes()
        })
    }

    #[test]
    fn it_follows_what_arrives_in_time_and_small_answers_do_not_shrink_it() {
        let answers = [(32_000, 250), (100, 250), (160_000, 5000), (40_000, 60_000), (16_000, 0)];
        assert_eq!(after(answers), [160_000, 160_000, 40_000, LEAST_BYTES, ANSWER_BYTES]);
    }

    #[test]
    fn it_grows_over_a_long_link() {
        assert_eq!(after([(32_000, 1000), (64_000, 1000)]), [64_000, 128_000]);
        let mut portion = Portion::default();
        let sizes = [100, 20_000, ANSWER_BYTES].map(|bytes| {
            portion.note_overdue(bytes);
            portion.bytes()
        });
        assert_eq!(sizes, [2 * LEAST_BYTES, 40_000, 80_000]);
    }
}
