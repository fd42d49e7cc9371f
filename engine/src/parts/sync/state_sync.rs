//! Whether to fetch a snapshot in place of the blocks, and which.

use std::sync::Arc;
use std::time::Duration;

use super::offers::Offers;
use super::sources::Sources;
use super::transfer::Transfer;
use crate::chain::{Lineage, Manifest, SnapshotId};
use crate::io::Message;
use crate::parts::common::{ChainInfo, Io};
use crate::primitives::Height;

/// For how many view timeouts the blocks must fail to come before a nearer snapshot will do.
const STUCK_TIMEOUTS: u32 = 2;

#[derive(Default)]
pub(super) struct StateSync {
    stage: Stage,
    /// Whether offers have come since they were last considered.
    has_news: bool,
    /// The height at which the node stands behind the committee, and since when.
    behind: Option<(Height, Duration)>,
    last_asked: Option<Duration>,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Fetching(Transfer),
    /// The snapshot at this height is the root now, and waits for its sync.
    Installing(Height),
}

impl StateSync {
    pub fn note_offers(&mut self) {
        self.has_news = true;
    }

    /// The transfer of `snapshot`, if that is under way.
    pub fn transfer(&mut self, snapshot: SnapshotId) -> Option<&mut Transfer> {
        match &mut self.stage {
            Stage::Fetching(transfer) if transfer.id() == snapshot => Some(transfer),
            _ => None,
        }
    }

    pub fn height(&self) -> Option<Height> {
        match &self.stage {
            Stage::Idle => None,
            Stage::Fetching(transfer) => Some(transfer.id().height),
            Stage::Installing(height) => Some(*height),
        }
    }

    pub fn is_installing(&self) -> bool {
        match &self.stage {
            Stage::Idle => false,
            Stage::Fetching(transfer) => transfer.complete().is_some(),
            Stage::Installing(_) => true,
        }
    }

    /// Whether a snapshot is coming, so that the blocks up to it need not.
    pub fn is_expected(&self, offers: &Offers, lineage: &Lineage) -> bool {
        matches!(&self.stage, Stage::Fetching(transfer) if offers.is_vouched(&transfer.id(), lineage))
    }

    /// Begins a transfer if the node is stuck, or a snapshot would spare it `distance` blocks.
    pub fn consider(&mut self, distance: u64, offers: &Offers, chain: ChainInfo<'_>, io: &mut Io) {
        let (height, now, timeout) =
            (chain.tree.root().block.height, io.now(), chain.config.timing.view_timeout);
        let is_behind = !chain.round.has_parent || chain.tree.decided().next().is_some();
        if !is_behind || !matches!(self.stage, Stage::Idle) || !chain.lineage.is_whole() {
            self.behind = None;
            return;
        }
        self.behind.take_if(|(stood_at, _)| *stood_at != height);
        let (_, since) = *self.behind.get_or_insert((height, now));
        let is_stuck = io.clock.is_due(since + timeout * STUCK_TIMEOUTS);
        let is_far = !chain.is_open || chain.highest.qc.block.height.above(height) >= distance;
        if !is_stuck && !is_far {
            return;
        }
        if self.last_asked.is_none_or(|asked| io.clock.is_due(asked + timeout)) {
            self.last_asked = Some(now);
            io.wake_in(timeout);
            io.outbox.send_to(chain.links.all.clone(), Message::GetOffers);
        }
        let lowest = Height(height.0.saturating_add(if is_stuck { 1 } else { distance.max(1) }));
        if std::mem::take(&mut self.has_news)
            && let Some(id) = offers.best(lowest, chain.lineage)
        {
            self.stage = Stage::Fetching(Transfer::new(id, now));
            io.wake_in(Duration::ZERO);
        }
    }

    pub fn is_fetching(&self) -> bool {
        matches!(self.stage, Stage::Fetching(_))
    }

    /// Goes on with the transfer, and gives the snapshot once it is complete and `may_install`.
    pub fn fetch(
        &mut self,
        may_install: bool,
        offers: &Offers,
        sources: &mut Sources,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) -> Option<Arc<Manifest>> {
        let Stage::Fetching(transfer) = &mut self.stage else { return None };
        let id = transfer.id();
        let is_replaced = transfer.complete().is_none()
            && !offers.is_vouched(&id, chain.lineage)
            && offers.best(id.height.next(), chain.lineage).is_some();
        if is_replaced
            || id.height <= chain.tree.root().block.height
            || transfer.has_stalled(chain, io)
        {
            // Its chunks stay, in case it is chosen again.
            (self.stage, self.has_news) = (Stage::Idle, true);
            io.wake_in(Duration::ZERO);
        } else if let Some(manifest) = transfer.complete().filter(|_| may_install).cloned() {
            self.stage = Stage::Installing(id.height);
            return Some(manifest);
        } else {
            transfer.request_parts(offers, sources, chain, io);
        }
        None
    }
}
