//! When to seal a batch.

use std::time::Duration;

use super::payload::is_light;
use super::pool::Pool;
use super::submissions::Submissions;
use crate::api::NodeError;
use crate::chain::Tree;
use crate::parts::common::{EpochConfig, Io, Notary};
use crate::primitives::ValidatorIndex;
use crate::types::BatchRef;

/// Batches are sealed by demand: a part-filled one only while fewer than this many wait for a
/// block to name them. So a lone transaction leaves at once, and batches grow with the load.
const UNNAMED_BATCHES: usize = 2;
/// Over long links batches wait long to be named, and transactions would wait behind them. So a
/// committee may seal up to this many more in a view timeout.
const PACED_BATCHES: u32 = 400;
/// A small committee can afford more while its authors are light: this many each.
const LIGHT_BATCHES: u32 = 100;
/// In a large one each batch costs many packets. One waits for a block, and this many more are paced.
const LARGE_COMMITTEE_BATCHES: u32 = 4;
/// P14: in a large committee that is near, a batch waits for the last for up to this many view timeouts.
const NEAR_TIMEOUTS: u32 = 2;
/// The pause grows by its own length for every this many that wait, so that a full link or a
/// timeout gets few large batches and not many small ones.
const BATCHES_PER_PAUSE: u32 = 8;

pub(super) struct Batcher {
    most_unnamed: usize,
    pace: Duration,
    light_pace: Duration,
    /// P14: in a large committee that is near, batches cost more than blocks. A light author then waits
    /// until its last one is committed, or for this long.
    near_pace: Option<Duration>,
    /// The size of one's own batches that wait for their sync.
    unsynced_bytes: usize,
    last_sealed: Duration,
}

impl Batcher {
    pub fn new(config: &EpochConfig) -> Self {
        let timeout = config.timing.view_timeout;
        let pace = timeout * config.committee.size().max(8) as u32 / PACED_BATCHES;
        let (most_unnamed, pace, light_pace) = match config.is_large() {
            true => (1, pace, pace.max(timeout / LARGE_COMMITTEE_BATCHES)),
            false => (UNNAMED_BATCHES, pace, timeout / LIGHT_BATCHES),
        };
        let near_pace = config.is_large().then_some(timeout * NEAR_TIMEOUTS);
        Self {
            most_unnamed,
            pace,
            light_pace,
            near_pace,
            unsynced_bytes: 0,
            last_sealed: Duration::ZERO,
        }
    }

    pub fn seal(
        &mut self,
        (me, is_near): (ValidatorIndex, bool),
        submissions: &mut Submissions,
        (pool, needs): (&Pool, impl Fn() -> usize),
        (notary, tree): (&mut Notary, &Tree),
        io: &mut Io,
    ) -> Result<(), NodeError> {
        let [unordered, unnamed] =
            [&**tree.root(), tree.top()].map(|state| state.next_batches[me.get()]);
        let near_pace = self.near_pace.filter(|_| is_near && is_light(pool, me));
        while submissions.has_unsealed()
            && pool.may_author(me, notary.next_batch(), self.unsynced_bytes, &needs)
            && (submissions.has_full_batch()
                || match near_pace {
                    Some(pace) => {
                        submissions.sealed_from(unordered) == 0
                            || io.clock.is_due(self.last_sealed + pace)
                    }
                    None => {
                        self.is_wanted(submissions.sealed_from(unnamed), is_light(pool, me), io)
                    }
                })
        {
            let transactions = submissions.next_batch();
            let batch = notary.seal(me, transactions.clone(), unordered, &mut io.outbox)?;
            self.unsynced_bytes += batch.footprint();
            self.last_sealed = io.now();
            submissions.note_sealed(batch, transactions);
        }
        Ok(())
    }

    pub fn unsynced_bytes(&self) -> usize {
        self.unsynced_bytes
    }

    pub fn note_synced(&mut self, batch: &BatchRef) {
        let rest = self.unsynced_bytes.checked_sub(batch.footprint());
        self.unsynced_bytes = rest.expect("only a batch that was sealed here is synced");
    }

    /// Whether leaders have a use for a part-filled batch, while they have yet to name `unnamed`.
    fn is_wanted(&self, unnamed: usize, is_light: bool, io: &mut Io) -> bool {
        let pace = if is_light { self.light_pace } else { self.pace };
        let pause = pace * (unnamed as u32 / BATCHES_PER_PAUSE).max(1);
        self.unsynced_bytes == 0
            && (unnamed < self.most_unnamed || io.clock.is_due(self.last_sealed + pause))
    }
}
