//! How much bulk is arriving from each peer, so that nothing on its way is asked for again (F3).

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::Lane;
use crate::parts::common::Io;
use crate::primitives::PublicKey;
use crate::types::Position;

/// An answer is waited for while it arrives at no less than this part of the best rate,
const SLOWEST_SHARE: f64 = 1.0 / 8.0;
/// which in bytes a second is taken to be this at first, and never less than the other.
const FIRST_BEST_RATE: f64 = 128e3;
const LEAST_BEST_RATE: f64 = 8e3;
/// A slower one is waited for if it will be whole this many periods after the request.
const SLOW_PERIODS: u32 = 6;

/// What has become of a request.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Progress {
    Open,
    /// Its answer is worth waiting for, but its peer is not worth asking again.
    Slow,
    Expired,
}

pub(super) struct Inflow {
    peers: BTreeMap<PublicKey, Peer>,
    /// The highest rate at which a request has been answered.
    best_rate: f64,
}

#[derive(Default)]
struct Peer {
    /// The network's last count for each lane.
    counts: [u64; 3],
    /// The bytes of its answers, over all links.
    answered: u64,
    /// When its stream of batches last moved, and the last whole batch in it.
    streamed_at: Option<Duration>,
    streamed: Option<Position>,
}

/// When a request to one peer expires.
#[derive(Clone, Copy, Debug)]
pub(super) struct Deadline {
    pub peer: PublicKey,
    pub asked: Duration,
    /// The time and the peer's count at the last look. The next look is a `period` later.
    looked: (Duration, u64),
    period: Duration,
    /// The count by which an honest answer is whole.
    end: u64,
}

impl Deadline {
    /// By how much it has been put off because answers were arriving.
    pub fn overtime(&self) -> Duration {
        self.looked.0 - self.asked
    }
}

impl Default for Inflow {
    fn default() -> Self {
        Self { peers: BTreeMap::new(), best_rate: FIRST_BEST_RATE }
    }
}

impl Inflow {
    /// The network has received `count` bytes of a bulk `lane` from a peer that it has a link to.
    pub fn note_bytes(&mut self, key: PublicKey, lane: Lane, count: u64, now: Duration) {
        let peer = self.peers.entry(key).or_default();
        let before = std::mem::replace(&mut peer.counts[lane as usize], count);
        // A new link may count from 0.
        let new = count.checked_sub(before).unwrap_or(count);
        match lane {
            Lane::CatchUp => peer.answered = peer.answered.saturating_add(new),
            _ => peer.streamed_at = peer.streamed_at.max((new > 0).then_some(now)),
        }
    }

    /// A request has had its whole answer, of `bytes`.
    pub fn note_answer(&mut self, deadline: &Deadline, bytes: usize, now: Duration) {
        let time = (now - deadline.asked).max(Duration::from_millis(1));
        self.best_rate = self.best_rate.max(rate(bytes as u64, time));
    }

    /// An author's batch has come on its stream.
    pub fn note_streamed(&mut self, author: PublicKey, position: Position, now: Duration) {
        let peer = self.peers.entry(author).or_default();
        (peer.streamed_at, peer.streamed) = (Some(now), Some(position));
    }

    /// The link to `peer` has gone, or is new. The network may go on counting where it was.
    pub fn forget(&mut self, peer: &PublicKey) {
        self.peers.entry(*peer).and_modify(|peer| (peer.streamed_at, peer.streamed) = (None, None));
    }

    pub fn best_rate(&self) -> f64 {
        self.best_rate
    }

    /// Positions start again with each epoch.
    pub fn begin_epoch(&mut self) {
        self.peers.values_mut().for_each(|peer| peer.streamed = None);
    }

    /// When the stream of `author` last moved, unless it has passed `position` already.
    pub fn streaming_towards(&self, author: &PublicKey, position: Position) -> Option<Duration> {
        self.peers.get(author).filter(|peer| peer.streamed < Some(position))?.streamed_at
    }

    /// Whether the stream of `author` has moved since `time`.
    pub fn has_streamed_since(&self, author: &PublicKey, time: Duration) -> bool {
        self.peers.get(author).is_some_and(|peer| peer.streamed_at > Some(time))
    }

    /// The deadline of a request whose answer, with those ahead of it, has up to `bytes`.
    pub fn expect(&self, peer: PublicKey, bytes: usize, period: Duration, io: &mut Io) -> Deadline {
        let (asked, count) = (io.now(), self.answered(&peer));
        io.wake_in(period);
        Deadline { peer, asked, looked: (asked, count), period, end: count + bytes as u64 }
    }

    /// An earlier answer of the same peer has come, so this one has had no time yet.
    pub fn restart(&self, deadline: &mut Deadline, now: Duration) {
        deadline.looked = (now, self.answered(&deadline.peer));
    }

    /// F3: a request expires after a period in which its answer was not arriving. A peer that is
    /// far slower than the best, or that sends more than it was asked for, cannot keep it open long.
    pub fn judge(&mut self, deadline: &mut Deadline, io: &mut Io) -> Progress {
        let ((at, before), period) = (deadline.looked, deadline.period);
        if !io.clock.is_due(at + period) {
            return Progress::Open;
        }
        let answered = self.answered(&deadline.peer);
        if answered <= before || before >= deadline.end {
            return Progress::Expired;
        }
        let rate = rate(answered - before, io.now() - at);
        let is_slow = rate < self.best_rate * SLOWEST_SHARE;
        if is_slow {
            // It may be this node's own link that has become slower.
            self.best_rate = LEAST_BEST_RATE.max(self.best_rate / 2.0);
            let left = (deadline.asked + period * SLOW_PERIODS).saturating_sub(io.now());
            if rate * left.as_secs_f64() <= deadline.end.saturating_sub(answered) as f64 {
                return Progress::Expired;
            }
        }
        self.restart(deadline, io.now());
        io.wake_in(period);
        if is_slow { Progress::Slow } else { Progress::Open }
    }

    fn answered(&self, peer: &PublicKey) -> u64 {
        self.peers.get(peer).map_or(0, |peer| peer.answered)
    }
}

fn rate(bytes: u64, time: Duration) -> f64 {
    bytes as f64 / time.as_secs_f64()
}
