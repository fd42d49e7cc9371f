//! Passes what quinn observes on to the pacer.

use std::any::Any;
use std::sync::Arc;
use std::time::{Duration, Instant};

use quinn::Connection;
use quinn::congestion::{Controller, ControllerFactory};
use quinn_proto::RttEstimator;
use tokio::sync::Notify;

use crate::congestion::pacer::Pacer;
use crate::congestion::redundancy::Redundancy;
use crate::congestion::window::Acked;
use crate::util;

/// A queue of this length, in either direction, makes timestamps worth sending.
const NOTABLE_QUEUE: Duration = Duration::from_millis(4);
const SHORTEST_TIMESTAMP_GAP: Duration = Duration::from_millis(10);
/// A direction that carries less between two timestamps builds no queue.
const NOTABLE_BYTES: u64 = 8 << 10;
/// Without a queue they only keep the peer's baseline fresh.
const LONGEST_TIMESTAMP_GAP: Duration = Duration::from_secs(3);
/// Below this share of lost packets, parity costs more than the round trips that it saves.
const PARITY_LOSS: f64 = 0.003;

/// What the connections of one transport have in common.
pub(crate) struct Common {
    /// The zero of their timestamps.
    pub origin: Instant,
    pub redundancy: Arc<Redundancy>,
}

/// The congestion controller of one connection. Clones share the pacer.
#[derive(Clone)]
pub(crate) struct Congestion {
    pub pacer: Arc<Pacer>,
    pub(super) timestamp_due: Arc<Notify>,
    redundancy: Arc<Redundancy>,
    longest_gap: Duration,
    last_timestamp: Option<Instant>,
    acked_since_timestamp: u64,
    /// Gathered packet by packet, until the acknowledgement ends.
    acked: Option<Acked>,
    /// A copy, since quinn asks for every packet.
    backstop: u64,
}

impl Congestion {
    pub fn new(common: &Common, leisure: u32) -> Self {
        let (pacer, redundancy) = (Arc::new(Pacer::new(common.origin)), common.redundancy.clone());
        let (backstop, timestamp_due) = (pacer.backstop(), Arc::default());
        Self {
            pacer,
            timestamp_due,
            redundancy,
            longest_gap: LONGEST_TIMESTAMP_GAP * leisure.pow(2),
            last_timestamp: None,
            acked_since_timestamp: 0,
            acked: None,
            backstop,
        }
    }

    pub fn of(connection: &Connection) -> Self {
        let controller = connection.congestion_state().into_any().downcast();
        *controller.expect("every connection is made with this controller")
    }

    /// Has the next `bytes` on `connection` sent twice if its path is lossy, and parity added to
    /// what follows if it loses much.
    pub fn protect(&self, connection: &Connection, bytes: usize) {
        if let Some(loss) = self.pacer.random_loss() {
            let to = connection.remote_address();
            self.redundancy.repeat(to, bytes);
            if loss >= PARITY_LOSS {
                self.redundancy.cover(to, self.pacer.packet_bytes().into());
            }
        }
    }

    fn ask_for_timestamp(&mut self, now: Instant, rtt: &RttEstimator) {
        let gap = match rtt.get().saturating_sub(rtt.min()) >= NOTABLE_QUEUE {
            true => SHORTEST_TIMESTAMP_GAP.max(rtt.min() / 4),
            false => self.longest_gap,
        };
        if self.last_timestamp.is_none_or(|last| now - last >= gap) {
            (self.last_timestamp, self.acked_since_timestamp) = (Some(now), 0);
            self.timestamp_due.notify_one();
        }
    }
}

impl ControllerFactory for Congestion {
    /// quinn calls it again when the peer's address changes.
    fn build(self: Arc<Self>, now: Instant, packet_bytes: u16) -> Box<dyn Controller> {
        self.pacer.on_new_path(now, packet_bytes);
        self.clone_box()
    }
}

impl Controller for Congestion {
    fn on_sent(&mut self, _: Instant, bytes: u64, _: u64) {
        self.pacer.on_sent(bytes);
    }

    fn on_ack(&mut self, now: Instant, sent: Instant, bytes: u64, _: bool, rtt: &RttEstimator) {
        let Acked { bytes: before, packets, .. } =
            self.acked.unwrap_or(Acked { bytes: 0, packets: 0, sent });
        self.acked = Some(Acked { bytes: before + bytes, packets: packets + 1, sent });
        self.acked_since_timestamp += bytes;
        if self.acked_since_timestamp >= NOTABLE_BYTES
            || self.last_timestamp.is_none_or(|at| now - at >= self.longest_gap)
        {
            self.ask_for_timestamp(now, rtt);
        }
    }

    fn on_end_acks(&mut self, _: Instant, in_flight: u64, app_limited: bool, _: Option<u64>) {
        // quinn reads the clock before it reads the socket. If it waits for a core in between, its
        // round trip is too short, and every true one would look like a queue.
        self.pacer.on_acked(util::now(), self.acked.take(), in_flight, app_limited);
        self.backstop = self.pacer.backstop();
    }

    fn on_congestion_event(&mut self, now: Instant, sent: Instant, is_outage: bool, bytes: u64) {
        self.pacer.on_loss(now, sent, bytes, is_outage);
        self.backstop = self.pacer.backstop();
    }

    fn on_mtu_update(&mut self, packet_bytes: u16) {
        self.pacer.on_packet_size(packet_bytes);
        self.backstop = self.pacer.backstop();
    }

    fn window(&self) -> u64 {
        self.backstop
    }

    fn clone_box(&self) -> Box<dyn Controller> {
        Box::new(self.clone())
    }

    fn initial_window(&self) -> u64 {
        self.backstop
    }

    fn into_any(self: Box<Self>) -> Box<dyn Any> {
        self
    }
}
