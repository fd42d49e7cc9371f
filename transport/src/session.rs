//! One shard's traffic on one link, for as long as both sides stay in the shard.

use std::sync::Arc;

use quinn::{Connection, RecvStream};
use rota_engine::{Lane, PublicKey};

use crate::frames::{self, Label, Reader};
use crate::lock;
use crate::outbox::Outbox;
use crate::shard::{Lanes, Membership, Seat};
use crate::tasks::{Task, Tasks};

pub(crate) struct Session {
    connection: Connection,
    membership: Arc<Membership>,
    pub their_serial: u64,
    peer: PublicKey,
    seat: Arc<Seat>,
    _writers: Lanes<Task>,
    readers: Lanes<Option<Task>>,
}

impl Session {
    /// Starts to send, and tells the engine. `peer` must have a seat in `membership`.
    pub fn start(
        tasks: &Tasks,
        connection: &Connection,
        membership: Arc<Membership>,
        peer: PublicKey,
        their_serial: u64,
    ) -> Self {
        let seat = membership.seats[&peer].clone();
        let outboxes = membership.limits.map(|limits| Arc::new(Outbox::new(limits.queued)));
        let writers = Lane::ALL.map(|lane| {
            let label = Label {
                shard: membership.committee.spec().shard,
                lane: lane as u8,
                sender_serial: membership.serial,
                receiver_serial: their_serial,
            };
            let (connection, outbox) = (connection.clone(), outboxes[lane as usize].clone());
            let in_flight = membership.limits[lane as usize].in_flight;
            tasks.scoped(async move {
                // The peer's task learns the cause from the connection or from the next hello.
                let _ = frames::write(&connection, label, &outbox, in_flight).await;
            })
        });
        *lock(&seat.outboxes) = Some(outboxes);
        membership.announce(peer, true);
        Self {
            connection: connection.clone(),
            membership,
            their_serial,
            peer,
            seat,
            _writers: writers,
            readers: [None, None, None],
        }
    }

    /// Whether the link is still the same, and neither side has joined the shard anew.
    pub fn is_for(&self, connection: &Connection, ours: &Membership, their_serial: u64) -> bool {
        self.connection.stable_id() == connection.stable_id()
            && self.membership.serial == ours.serial
            && self.their_serial == their_serial
    }

    /// Reads `lane` from `stream`, in place of any earlier stream.
    pub fn read(&mut self, tasks: &Tasks, lane: Lane, stream: RecvStream) {
        let (membership, seat, peer) = (self.membership.clone(), self.seat.clone(), self.peer);
        let lane = lane as usize;
        self.readers[lane] = Some(tasks.scoped(async move {
            let max_frame = membership.limits[lane].max_frame;
            let (budget, inbox) = (&seat.unread[lane], &membership.inboxes[lane]);
            Reader { peer, max_frame, budget, inbox }.run(stream).await;
        }));
    }

    /// Stops, and tells the engine. A session that another replaces is dropped instead.
    pub fn end(self) {
        *lock(&self.seat.outboxes) = None;
        self.membership.announce(self.peer, false);
    }
}
