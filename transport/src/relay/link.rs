//! A model of one direction of a link.

use std::time::Duration;

use tokio::time::Instant;

/// The largest UDP payload in an Ethernet frame over IPv4.
const MAX_PACKET_BYTES: usize = 1472;

/// What one direction of a link does to packets. The default only drops those over 1,472 bytes.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Conditions {
    /// The time that a packet travels.
    pub delay: Duration,
    /// The share of packets that is lost at random, from 0 to 1.
    pub loss: f64,
    /// The capacity, counted in UDP payload. `None` is no limit.
    pub bits_per_second: Option<u64>,
    /// A packet that would wait longer than this for a full link is dropped. The default is 100 ms.
    pub queue: Duration,
}

impl Default for Conditions {
    fn default() -> Self {
        let queue = Duration::from_millis(100);
        Self { delay: Duration::ZERO, loss: 0.0, bits_per_second: None, queue }
    }
}

pub(crate) struct Link {
    pub conditions: Conditions,
    busy_until: Instant,
    random: fastrand::Rng,
}

impl Link {
    pub fn new(conditions: Conditions, seed: u64) -> Self {
        Self { conditions, busy_until: Instant::now(), random: fastrand::Rng::with_seed(seed) }
    }

    /// When a packet that is sent `now` arrives, or `None` if it is dropped.
    pub fn send(&mut self, now: Instant, bytes: usize) -> Option<Instant> {
        let Conditions { delay, loss, bits_per_second, queue } = self.conditions;
        let start = self.busy_until.max(now);
        if bytes > MAX_PACKET_BYTES || start - now > queue || self.random.f64() < loss {
            return None;
        }
        let nanos = bits_per_second.map_or(0, |rate| 8_000_000_000 * bytes as u64 / rate.max(1));
        self.busy_until = start + Duration::from_nanos(nanos);
        Some(self.busy_until + delay)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_full_link_delays_packets_until_its_queue_overflows() {
        let delay = Duration::from_millis(50);
        let conditions = Conditions { delay, bits_per_second: Some(200_000), ..Default::default() };
        let (mut link, now) = (Link::new(conditions, 0), Instant::now());
        let arrivals = [1473, 1000, 1000, 1000, 1000].map(|bytes| link.send(now, bytes));
        let millis = arrivals.map(|arrival| arrival.map(|at| (at - now).as_millis()));
        assert_eq!(millis, [None, Some(90), Some(130), Some(170), None]);
    }

    #[test]
    fn the_given_share_is_lost() {
        let mut link = Link::new(Conditions { loss: 0.05, ..Default::default() }, 0);
        let lost = (0..20_000).filter(|_| link.send(Instant::now(), 100).is_none()).count();
        assert!((900..1100).contains(&lost), "{lost}");
    }
}
