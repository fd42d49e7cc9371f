//! One validator's part in getting a lane to its receiver.

use std::collections::BTreeSet;
use std::sync::Arc;
use std::time::Duration;

use crate::shards::chain::Lane;
use crate::shards::model::limits::{LARGE_BATCH_BYTES, PARCEL_BYTES};
use crate::shards::model::{Parcel, Route, Sealed};
use crate::{Epoch, Timing, ValidatorIndex};

/// After a large batch has gone missing, the route's own carriers take at least this many alone.
const UNAIDED_BATCHES: u64 = 1 << 16;

fn is_large(sealed: &Sealed) -> bool {
    sealed.batch.len() >= LARGE_BATCH_BYTES
}

/// A message and its acknowledgement take about ten message delays.
pub fn patience(timing: &Timing) -> Duration {
    2 * timing.view_timeout
}

/// What must have been heard by when.
struct Alarm {
    at: Duration,
    acknowledged: u64,
    epoch: Epoch,
    /// How often it has rung with nothing acknowledged in between.
    rings: u32,
    has_rung: bool,
}

pub struct Sender {
    pub lane: Arc<Lane>,
    /// The batches below this have gone by the usual route, since it and the epochs were these.
    pushed: u64,
    way: Option<(Route, Epoch, Epoch)>,
    /// Below this batch there are no helpers, since one of them may be down.
    unaided_until: u64,
    alarm: Option<Alarm>,
    /// How many parcels it has sent by other routes.
    pub turns: usize,
    /// The receiver's validators that have urged it, and when it last gave in.
    urged: BTreeSet<ValidatorIndex>,
    answered: Option<Duration>,
    /// Those that trust this shard's present epoch, by their own word.
    pub informed: BTreeSet<ValidatorIndex>,
}

impl Sender {
    pub fn new(lane: Arc<Lane>) -> Self {
        let (urged, informed) = Default::default();
        Self {
            lane,
            pushed: 0,
            way: None,
            unaided_until: 0,
            alarm: None,
            turns: 0,
            urged,
            answered: None,
            informed,
        }
    }

    /// Takes the lane's next version, and tells whether there is something to push.
    pub fn advance(&mut self, lane: Arc<Lane>) -> bool {
        let height = |lane: &Lane| lane.channel.stated.as_ref().map(|(leaf, _)| leaf.height);
        let (heard, mut is_new) = (lane.channel.heard, height(&lane) != height(&self.lane));
        if let Some(alarm) = &mut self.alarm {
            if heard.acknowledged > self.lane.channel.heard.acknowledged {
                alarm.rings = 0;
                // What was pushed before the alarm may have been lost.
                if std::mem::take(&mut alarm.has_rung) {
                    (self.pushed, is_new) = (0, is_new || !lane.window.is_empty());
                }
            }
            // Only all that was offered counts, so that a faulty carrier cannot drip.
            if heard.acknowledged >= alarm.acknowledged && heard.epoch >= alarm.epoch {
                self.alarm = None;
            }
        }
        self.lane = lane;
        is_new
    }

    /// Sets the alarm if the shard, which is in `epoch`, `waits` for the receiver.
    pub fn watch(&mut self, waits: bool, epoch: Epoch, at: Duration) {
        let acknowledged = self.lane.channel.heard.acknowledged + self.lane.window.len() as u64;
        let alarm = self.alarm.take();
        let new = Alarm { at, acknowledged, epoch, rings: 0, has_rung: false };
        self.alarm = waits.then(|| alarm.unwrap_or(new));
    }

    pub fn deadline(&self) -> Option<Duration> {
        self.alarm.as_ref().map(|alarm| alarm.at)
    }

    /// Whether it is time to try another route.
    pub fn rings(&mut self, now: Duration, timing: &Timing) -> bool {
        let Some(alarm) = self.alarm.as_mut().filter(|alarm| alarm.at <= now) else { return false };
        // A third of the carriers may be faulty, so the first tries come without backing off.
        let wait = patience(timing) * (1 << (alarm.rings / 2).min(16));
        alarm.at = now + wait.min(timing.max_view_timeout.max(patience(timing)));
        (alarm.rings, alarm.has_rung) = (alarm.rings.saturating_add(1), true);
        if self.lane.window.first().is_some_and(is_large) {
            // Rounded, so that all validators come to the same.
            let start = self.lane.channel.heard.acknowledged.next_multiple_of(UNAIDED_BATCHES);
            self.unaided_until = start + UNAIDED_BATCHES;
        }
        true
    }

    /// Whether to answer the receiver's validators, of whom `member` has urged.
    pub fn is_urged(
        &mut self,
        member: ValidatorIndex,
        suffice: impl FnOnce(&BTreeSet<ValidatorIndex>) -> bool,
        (now, timing): (Duration, &Timing),
    ) -> bool {
        self.urged.insert(member);
        let is_rested = self.answered.is_none_or(|at| at + timing.view_timeout / 2 <= now);
        if is_rested && suffice(&self.urged) {
            (self.urged, self.answered) = (BTreeSet::new(), Some(now));
            return true;
        }
        false
    }

    /// Whether signatures go to all of the receiver, since others may be sending it parcels.
    pub fn is_wide(&self, now: Duration, timing: &Timing) -> bool {
        self.alarm.as_ref().is_some_and(|alarm| alarm.has_rung)
            || self.answered.is_some_and(|at| now < at + timing.view_timeout)
    }

    /// What has yet to go by the usual route, with whose turn it is. There is always one parcel, which
    /// may have no batch.
    pub fn unpushed(&mut self) -> Vec<(u64, Parcel)> {
        let Some((leaf, _)) = &self.lane.channel.stated else { return Vec::new() };
        let way = Some((leaf.route, leaf.knows, self.lane.channel.heard.epoch));
        if std::mem::replace(&mut self.way, way) != way {
            self.pushed = 0;
        }
        let mut parcels = Vec::new();
        let is_aided = leaf.offered > self.unaided_until;
        while let Some(parcel) = self.parcel(self.pushed, is_aided) {
            self.pushed = parcel.first + parcel.batches.len() as u64;
            parcels.push((if is_aided { parcel.turn() } else { 0 }, parcel));
            if self.pushed >= leaf.offered {
                break;
            }
        }
        parcels
    }

    /// The parcel that begins with batch `from`, or as near to it as the window is. If the
    /// carriers are aided, a large batch goes alone.
    pub fn parcel(&self, from: u64, is_aided: bool) -> Option<Parcel> {
        let Lane { channel, window, .. } = &*self.lane;
        let (leaf, path) = channel.stated.clone()?;
        let start = leaf.offered - window.len() as u64;
        let first = from.clamp(start, leaf.offered);
        let (window, mut bytes) = (&window[(first - start) as usize..], 0);
        let fitting = window.iter().take_while(|sealed| {
            bytes += sealed.batch.len();
            bytes <= PARCEL_BYTES && !(is_aided && is_large(sealed))
        });
        let (batches, rest) = window.split_at(fitting.count().max(1).min(window.len()));
        Some(Parcel {
            base: window.first().map_or(leaf.head, |sealed| sealed.base),
            leaf,
            path,
            first,
            batches: batches.iter().map(|sealed| sealed.batch.clone()).collect(),
            rest: rest.iter().map(|sealed| sealed.digest).collect(),
        })
    }
}
