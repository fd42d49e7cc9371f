//! Whether the blocks that a node lacks are coming.

use std::time::Duration;

use super::offers::Offers;
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::Height;

/// For how many view timeouts the next block must fail to come before a nearer snapshot will do.
const STUCK_TIMEOUTS: u32 = 2;
/// If every linked peer has pruned it, this part of one leaves time for further links to come up.
const GONE_DIVISOR: u32 = 2;
/// Where honest peers have pruned the blocks, the gap must narrow by this many
const PACE_BLOCKS: u64 = 256;
/// in this many view timeouts. Otherwise a faulty peer could hold a node with a trickle of them.
const PACE_TIMEOUTS: u32 = 4;
/// A node that trails by fewer blocks than this is only waiting for messages that are under way.
const NEAR_BLOCKS: u64 = 8;

/// How a node that is behind the committee is getting on.
pub(super) struct Lag {
    /// The height at which it stands, and since when.
    stand: (Height, Duration),
    /// Its height and the highest certified one at some moment, by which the pace is judged.
    window: (Height, Height, Duration),
    was_slow: bool,
}

impl Lag {
    pub fn new(chain: ChainInfo<'_>, now: Duration) -> Self {
        let (height, target) = chain.heights();
        Self { stand: (height, now), window: (height, target, now), was_slow: false }
    }

    /// K5, at every step: whether it is no use waiting for the blocks.
    pub fn is_stuck(&mut self, offers: &Offers, chain: ChainInfo<'_>, io: &mut Io) -> bool {
        let ((height, target), timeout) = (chain.heights(), chain.config.timing.view_timeout);
        if self.stand.0 != height {
            self.stand = (height, io.now());
        }
        let (then, earlier_target, since) = self.window;
        if io.clock.is_due(since + timeout * PACE_TIMEOUTS) {
            let gain = earlier_target.above(then).saturating_sub(target.above(height));
            // A chain that stands still may be waiting for this validator's vote.
            let is_awaited = chain.is_signing && target == earlier_target;
            (self.was_slow, self.window) =
                (gain < PACE_BLOCKS || is_awaited, (height, target, io.now()));
        }
        let is_pruned = offers.is_pruned(height.next(), chain.lineage);
        let is_gone = is_pruned
            && chain.links.all.iter().all(|peer| offers.is_pruned_by(peer, height.next()));
        let patience = if is_gone { timeout / GONE_DIVISOR } else { timeout * STUCK_TIMEOUTS };
        io.clock.is_due(self.stand.1 + patience) || (self.was_slow && is_pruned)
    }

    /// Whether what the peers hold may soon matter.
    pub fn is_slow(&self, chain: ChainInfo<'_>) -> bool {
        let (height, target) = chain.heights();
        self.was_slow && target.above(height) >= NEAR_BLOCKS
    }
}
