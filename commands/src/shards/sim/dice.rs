//! The simulator's randomness.

use crate::Digest;

/// Random numbers that a seed decides.
#[derive(Clone, Debug)]
pub struct Dice(Digest);

impl Dice {
    /// The same seed gives the same numbers.
    pub fn new(seed: u64) -> Self {
        Self(Digest::of("rota shards dice", &seed))
    }

    /// One of the numbers below `limit`, or 0 if there is none.
    pub fn below(&mut self, limit: usize) -> usize {
        self.0 = Digest::of("rota shards dice", &self.0);
        let [a, b, c, d, e, f, g, h, ..] = self.0.0;
        (u64::from_le_bytes([a, b, c, d, e, f, g, h]) % limit.max(1) as u64) as usize
    }

    /// True with this `probability`.
    pub fn chance(&mut self, probability: f32) -> bool {
        probability > 0.0 && (self.below(1 << 20) as f32) < probability * (1 << 20) as f32
    }
}
