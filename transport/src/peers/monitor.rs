//! Measures a link's recent loss and rate, and logs a link that is lossy or backed up.

use std::time::Duration;

use quinn::ConnectionStats;
use tokio::time::Instant;

use crate::state::peer_handle::Recent;
use crate::util::throttle::Throttle;

const PERIOD: Duration = Duration::from_secs(5);
const LOSSY_SHARE: f64 = 0.02;
/// Fewer lost packets in a period may be chance.
const LOSSY_PACKETS: u64 = 10;
/// A link is backed up if what waits would take longer than this, at two checks in a row.
const BACKED_UP: Duration = Duration::from_secs(1);
/// Less than this may be a single frame on an idle link.
const BACKED_UP_BYTES: usize = 64 << 10;

pub(crate) struct Monitor {
    since: Instant,
    before: ConnectionStats,
    was_backed_up: bool,
    lossy: Throttle,
    backed_up: Throttle,
}

impl Monitor {
    pub fn new() -> Self {
        Self {
            since: Instant::now(),
            before: ConnectionStats::default(),
            was_backed_up: false,
            lossy: Throttle::default(),
            backed_up: Throttle::default(),
        }
    }

    /// Begins with a new connection. The log stays as quiet as it was.
    pub fn restart(&mut self) {
        (self.since, self.before) = (Instant::now(), ConnectionStats::default());
    }

    pub fn next_check(&self) -> Instant {
        self.since + PERIOD
    }

    pub fn check(&mut self, peer: &str, stats: ConnectionStats, queued_bytes: usize) -> Recent {
        let now = Instant::now();
        let seconds = (now - std::mem::replace(&mut self.since, now)).as_secs_f64();
        let before = std::mem::replace(&mut self.before, stats);
        let lost = stats.path.lost_packets - before.path.lost_packets;
        let sent = (stats.path.sent_packets - before.path.sent_packets).max(lost).max(1);
        let delivered = (stats.udp_tx.bytes - before.udp_tx.bytes)
            .saturating_sub(stats.path.lost_bytes - before.path.lost_bytes);
        let (loss, rate) = (lost as f64 / sent as f64, delivered as f64 / seconds);

        let is_backed_up =
            queued_bytes >= BACKED_UP_BYTES && queued_bytes as f64 > rate * BACKED_UP.as_secs_f64();
        let was_backed_up = std::mem::replace(&mut self.was_backed_up, is_backed_up);
        let causes = [
            ("link_lossy", &mut self.lossy, loss >= LOSSY_SHARE && lost >= LOSSY_PACKETS),
            ("link_backed_up", &mut self.backed_up, is_backed_up && was_backed_up),
        ];
        for (event, throttle, holds) in causes {
            if holds && let Some(repeats) = throttle.pass(now) {
                tracing::warn!(
                    event,
                    peer,
                    loss_percent = (loss * 1000.0).round() / 10.0,
                    bytes_per_second = rate as u64,
                    queued_bytes,
                    round_trip_ms = stats.path.rtt.as_millis() as u64,
                    repeats
                );
            }
        }
        Recent { loss, bytes_per_second: rate as u64 }
    }
}
