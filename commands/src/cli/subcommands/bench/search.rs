//! The search for the highest sustained rate.

use super::error::BenchError;
use crate::cli::support::failure::Result;

const PROBE_SECONDS: u32 = 3;
const LOWEST_RATE: u32 = 1;
/// A search begins at no more than this, so that its first run of large transactions fits on a disk.
const FIRST_BYTES_A_SECOND: u32 = 16 << 20;

/// Where to begin for transactions of `size` bytes, given that the user has asked for `rate`.
pub fn first_rate(rate: u32, size: u32) -> u32 {
    rate.min(FIRST_BYTES_A_SECOND / size)
}

/// Brackets the rate with short runs, to within 5%. Queues can hide an excess for that long, so it
/// then steps down until a run of the full length holds, and gives that run.
///
/// `attempt` takes a rate and seconds, and gives nothing if the rate was not sustained.
pub fn highest_sustained<T>(
    start: u32,
    seconds: u32,
    mut attempt: impl FnMut(u32, u32) -> Result<Option<T>>,
) -> Result<T> {
    let (mut good, mut bad) = (0, u32::MAX);
    let mut rate = start.max(LOWEST_RATE);
    while rate >= LOWEST_RATE && bad - good > (good / 20).max(1) {
        match attempt(rate, seconds.min(PROBE_SECONDS))? {
            Some(_) => good = rate,
            None => bad = rate,
        }
        rate = rate.saturating_mul(2).min(good.midpoint(bad));
    }
    while good >= LOWEST_RATE {
        if let Some(run) = attempt(good, seconds)? {
            return Ok(run);
        }
        good -= (good / 20).max(1);
    }
    Err(BenchError::NothingSustained(LOWEST_RATE).into())
}
