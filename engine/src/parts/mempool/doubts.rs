//! X2: an author whose batches had to be fetched waits for reports again, for a time that grows.

use std::time::Duration;

use crate::parts::common::EpochConfig;
use crate::primitives::ValidatorIndex;

/// In view timeouts.
const FIRST: u32 = 16;
const LONGEST: u32 = 4096;

pub(super) struct Doubts {
    view_timeout: Duration,
    /// For each author, when the last doubt ends, and for how many view timeouts it lasted.
    authors: Vec<(Duration, u32)>,
}

impl Doubts {
    pub fn new(config: &EpochConfig) -> Self {
        let authors = vec![(Duration::ZERO, 0); config.committee.size()];
        Self { view_timeout: config.timing.view_timeout, authors }
    }

    pub fn is_doubted(&self, author: ValidatorIndex, now: Duration) -> bool {
        now < self.authors[author.get()].0
    }

    /// A new doubt lasts twice as long as the last, unless the longest has passed since without one.
    pub fn note_fetch(&mut self, author: ValidatorIndex, now: Duration) {
        let (until, timeouts) = &mut self.authors[author.get()];
        if now >= *until {
            let is_forgiven = now - *until >= self.view_timeout * LONGEST;
            *timeouts = if is_forgiven { FIRST } else { (*timeouts * 2).clamp(FIRST, LONGEST) };
        }
        *until = now + self.view_timeout * *timeouts;
    }
}
