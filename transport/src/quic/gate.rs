//! Bounds the memory and CPU that strangers' handshakes can take.

use std::net::{IpAddr, SocketAddr};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quinn::Incoming;
use tokio::time::{Instant, sleep_until};

use crate::util::lock;

/// From this many handshakes on, a dialler must first show that it receives at its address.
const MAX_UNPROVEN: usize = 16;
const MAX_PER_HOST: usize = 32;
/// For all addresses that are not members'.
const MAX_UNKNOWN: usize = 128;
/// For each member's address, whatever the others take.
const MAX_PER_MEMBER: usize = 8;
/// A handshake keeps its slot at least this long, so that the slots bound the rate too.
const MIN_SLOT_TIME: Duration = Duration::from_millis(250);

#[derive(Clone, Copy, PartialEq, Eq)]
enum Source {
    Member(SocketAddr),
    Unknown(IpAddr),
}

/// The handshakes under way.
#[derive(Default)]
struct Slots(Vec<Source>);

impl Slots {
    fn take(&mut self, source: Source) -> bool {
        let same = self.0.iter().filter(|other| **other == source).count();
        let unknown = self.0.iter().filter(|other| matches!(other, Source::Unknown(_))).count();
        let free = match source {
            Source::Member(_) => same < MAX_PER_MEMBER,
            Source::Unknown(_) => same < MAX_PER_HOST && unknown < MAX_UNKNOWN,
        };
        self.0.extend(free.then_some(source));
        free
    }

    fn release(&mut self, source: Source) {
        if let Some(place) = self.0.iter().position(|other| *other == source) {
            self.0.swap_remove(place);
        }
    }
}

#[derive(Default)]
pub(crate) struct Gate(Arc<Mutex<Slots>>);

/// The right to one handshake.
pub(crate) struct Slot {
    slots: Arc<Mutex<Slots>>,
    source: Source,
    earliest_release: Instant,
}

impl Gate {
    /// Gives `incoming` back if it may go on. `member` is the address of the member that it seems to be.
    pub fn screen(
        &self,
        incoming: Incoming,
        member: Option<SocketAddr>,
    ) -> Option<(Incoming, Slot)> {
        let proven = incoming.remote_address_validated();
        if !proven && lock(&self.0).0.len() >= MAX_UNPROVEN {
            let _ = incoming.retry();
            return None;
        }
        let unknown = Source::Unknown(incoming.remote_address().ip());
        let source = member.filter(|_| proven).map_or(unknown, Source::Member);
        if !lock(&self.0).take(source) {
            incoming.ignore();
            return None;
        }
        let earliest_release = Instant::now() + MIN_SLOT_TIME;
        Some((incoming, Slot { slots: self.0.clone(), source, earliest_release }))
    }
}

impl Slot {
    pub async fn release(self) {
        sleep_until(self.earliest_release).await;
        lock(&self.slots).release(self.source);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn one_host_cannot_take_all_slots_and_many_cannot_take_a_members() {
        let mut slots = Slots::default();
        let host = |n| Source::Unknown(IpAddr::from([192, 0, 2, n]));
        let taken: Vec<_> =
            (0..5).map(|n| (0..100).filter(|_| slots.take(host(n))).count()).collect();
        assert_eq!(taken, [32, 32, 32, 32, 0]);
        let member = Source::Member(([192, 0, 2, 0], 7000).into());
        assert_eq!((0..100).filter(|_| slots.take(member)).count(), MAX_PER_MEMBER);
        slots.release(host(0));
        assert!(slots.take(host(4)));
    }
}
