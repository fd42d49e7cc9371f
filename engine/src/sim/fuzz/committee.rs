//! The committee that the fuzzers run.

use std::time::Duration;

use crate::sim::setup::Setup;

/// The same four in every epoch, so that an index always names the same key.
pub(super) const MEMBERS: [(usize, u64); 4] = [(0, 1), (1, 1), (2, 1), (3, 1)];

/// A committee that takes snapshots and prunes, so that their messages occur too.
pub(super) fn setup() -> Setup {
    let mut setup = Setup::equal(MEMBERS.len());
    setup.spec.timing.snapshot_interval = Duration::from_secs(4);
    setup.spec.timing.idle_interval = Duration::from_millis(500);
    setup.options.retain = Some(Duration::ZERO);
    setup
}
