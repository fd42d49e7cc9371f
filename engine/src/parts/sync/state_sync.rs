//! Whether to fetch a snapshot in place of the blocks, and which.

use std::sync::Arc;
use std::time::Duration;

use super::lag::Lag;
use super::offers::Offers;
use super::sources::Sources;
use super::transfer::Transfer;
use crate::chain::{Lineage, Manifest, SnapshotId};
use crate::io::Message;
use crate::parts::common::{ChainInfo, Io, Need};
use crate::primitives::Height;

/// How often the holders of a snapshot are told that it is still needed.
const LEASE_INTERVAL: Duration = Duration::from_secs(1);

#[derive(Default)]
pub(super) struct StateSync {
    stage: Stage,
    need: Option<Need>,
    /// Whether offers have come since they were last considered.
    has_news: bool,
    lag: Option<Lag>,
    last_asked: Option<Duration>,
    /// Those whose holders did not give them. They wait until the others have been tried.
    failed: Vec<SnapshotId>,
    /// The snapshot from which the node is still catching up.
    base: Option<SnapshotId>,
    next_lease: Duration,
}

#[derive(Default)]
enum Stage {
    #[default]
    Idle,
    Fetching(Transfer),
    /// This snapshot waits for its sync.
    Installing(SnapshotId),
}

impl StateSync {
    pub fn note_offers(&mut self) {
        self.has_news = true;
    }

    pub fn set_need(&mut self, need: Option<Need>, io: &mut Io) {
        if std::mem::replace(&mut self.need, need) != need {
            self.has_news = true;
            io.wake_in(Duration::ZERO);
        }
    }

    /// The transfer of `snapshot`, if that is under way.
    pub fn transfer(&mut self, snapshot: SnapshotId) -> Option<&mut Transfer> {
        match &mut self.stage {
            Stage::Fetching(transfer) if transfer.id() == snapshot => Some(transfer),
            _ => None,
        }
    }

    pub fn is_fetching(&self) -> bool {
        matches!(self.stage, Stage::Fetching(_))
    }

    pub fn is_installing(&self) -> bool {
        match &self.stage {
            Stage::Idle => false,
            Stage::Fetching(transfer) => transfer.complete().is_some(),
            Stage::Installing(_) => true,
        }
    }

    /// Whether a snapshot is sure to come, so that the blocks up to it need not.
    pub fn is_expected(&self, offers: &Offers, lineage: &Lineage) -> bool {
        self.need.is_none()
            && matches!(&self.stage, Stage::Fetching(one) if offers.has_honest_holder(&one.id(), lineage))
    }

    /// K5: begins a transfer if the node is stuck, a snapshot would spare it `distance` blocks, or its
    /// application needs one.
    pub fn consider(&mut self, distance: u64, offers: &Offers, chain: ChainInfo<'_>, io: &mut Io) {
        if !matches!(self.stage, Stage::Idle) || !chain.lineage.is_whole() {
            self.lag = None;
            return;
        }
        let ahead = self.lowest_ahead(distance, offers, chain, io);
        let lowest = ahead.into_iter().chain(self.need.map(|need| need.lowest)).min();
        if lowest.is_none() && !self.lag.as_ref().is_some_and(|lag| lag.is_slow(chain)) {
            return;
        }
        let timeout = chain.config.timing.view_timeout;
        if self.last_asked.is_none_or(|asked| io.clock.is_due(asked + timeout)) {
            self.last_asked = Some(io.now());
            io.wake_in(timeout);
            io.outbox.send_to(chain.links.all.clone(), Message::GetOffers);
        }
        if let Some(lowest) = lowest
            && std::mem::take(&mut self.has_news)
            && let Some(id) = self.choose(lowest, offers, chain.lineage)
        {
            (self.stage, self.lag) = (Stage::Fetching(Transfer::new(id, io.now())), None);
            self.next_lease = io.wake_in(Duration::ZERO);
        }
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
            && offers.holders(id).next().is_none()
            && offers.best(|other| other.height > id.height, chain.lineage).is_some();
        let is_of_use = id.height > chain.tree.root().block.height
            || self.need.is_some_and(|need| id.height >= need.lowest);
        transfer.drop_expired(sources, chain, io);
        let has_stalled = transfer.has_stalled(offers, chain, io);
        if is_replaced || !is_of_use || has_stalled {
            // Its chunks stay, in case it is chosen again.
            self.failed.extend(has_stalled.then_some(id));
            (self.stage, self.has_news) = (Stage::Idle, true);
            io.wake_in(Duration::ZERO);
        } else if let Some(manifest) = transfer.complete().filter(|_| may_install).cloned() {
            self.stage = Stage::Installing(id);
            return Some(manifest);
        } else {
            transfer.request_parts(offers, sources, chain, io);
        }
        None
    }

    /// The snapshot that was given out is safe on disk.
    pub fn on_installed(&mut self) {
        let Stage::Installing(id) = self.stage else {
            unreachable!("only a snapshot that was given out is installed")
        };
        *self = Self { base: Some(id), ..Self::default() };
    }

    /// K7: has the holders keep the snapshot and the blocks after it, until this node has caught up.
    pub fn renew_lease(&mut self, offers: &Offers, io: &mut Io) {
        let snapshot = match &self.stage {
            Stage::Idle => self.base,
            Stage::Fetching(transfer) => Some(transfer.id()),
            Stage::Installing(id) => Some(*id),
        };
        if let Some(snapshot) = snapshot.filter(|_| io.clock.is_due(self.next_lease)) {
            self.next_lease = io.wake_in(LEASE_INTERVAL);
            io.outbox.send_to(offers.holders(snapshot).collect(), Message::Lease(snapshot));
        }
    }

    /// The lowest snapshot that the node would take in place of the blocks.
    fn lowest_ahead(
        &mut self,
        distance: u64,
        offers: &Offers,
        chain: ChainInfo<'_>,
        io: &mut Io,
    ) -> Option<Height> {
        if chain.round.has_parent && chain.tree.decided().next().is_none() {
            self.lag = None;
            self.base
                .take_if(|_| chain.is_open && chain.highest.qc.block != chain.tree.root().block);
            return None;
        }
        let height = chain.tree.root().block.height;
        if self.lag.get_or_insert_with(|| Lag::new(chain, io.now())).is_stuck(offers, chain, io) {
            return Some(height.next());
        }
        // The chain moves on during a transfer, so the next might look worth while too, and so on.
        let is_far = !chain.is_open || chain.highest.qc.block.height.above(height) >= distance;
        (is_far && self.base.is_none()).then(|| Height(height.0.saturating_add(distance.max(1))))
    }

    fn choose(&mut self, lowest: Height, offers: &Offers, lineage: &Lineage) -> Option<SnapshotId> {
        let refused = self.need.and_then(|need| need.refused);
        let is_wanted = |id: &SnapshotId| id.height >= lowest && Some(*id) != refused;
        self.failed.retain(|id| offers.holders(*id).next().is_some());
        offers.best(|id| is_wanted(id) && !self.failed.contains(id), lineage).or_else(|| {
            self.failed.clear();
            offers.best(is_wanted, lineage)
        })
    }
}
