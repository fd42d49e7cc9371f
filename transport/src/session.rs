//! One shard's traffic on one link, for as long as both sides stay in the shard.

use std::sync::Arc;

use quinn::{Connection, RecvStream};
use rota_engine::Lane;

use crate::frames::{self, Label, Reader};
use crate::outbox::Outbox;
use crate::seat::Seat;
use crate::shard::{Lanes, Membership};
use crate::tasks::{Task, Tasks};

pub(crate) struct Session {
    connection: Connection,
    our_serial: u64,
    pub their_serial: u64,
    seat: Arc<Seat>,
    _writers: Lanes<Task>,
    readers: Lanes<Option<Task>>,
}

impl Session {
    /// Starts to send, and tells the engine.
    pub fn start(
        tasks: &Tasks,
        connection: &Connection,
        membership: &Membership,
        seat: Arc<Seat>,
        their_serial: u64,
    ) -> Self {
        let our_serial = seat.serial();
        let outboxes = Lanes::<Arc<Outbox>>::default();
        let writers = Lane::ALL.map(|lane| {
            let label = Label {
                shard: membership.shard(),
                lane: lane as u8,
                sender_serial: our_serial,
                receiver_serial: their_serial,
            };
            let (connection, outbox) = (connection.clone(), outboxes[lane as usize].clone());
            let in_flight = membership.limits[lane as usize].in_flight;
            tasks.scoped(async move {
                // The peer's task learns the cause from the connection or from the next hello.
                let _ = frames::write(&connection, label, &outbox, in_flight).await;
            })
        });
        seat.connect(outboxes);
        Self {
            connection: connection.clone(),
            our_serial,
            their_serial,
            seat,
            _writers: writers,
            readers: [None, None, None],
        }
    }

    /// Whether the link is still the same, and neither side has seated the other anew.
    pub fn is_for(&self, connection: &Connection, seat: &Seat, their_serial: u64) -> bool {
        self.connection.stable_id() == connection.stable_id()
            && self.our_serial == seat.serial()
            && self.their_serial == their_serial
    }

    /// Reads `lane` from `stream`, in place of any earlier stream.
    pub fn read(&mut self, tasks: &Tasks, lane: Lane, stream: RecvStream) {
        let (seat, lane) = (self.seat.clone(), lane as usize);
        self.readers[lane] = Some(tasks.scoped(async move {
            let reader = Reader {
                peer: seat.key,
                max_frame: &seat.intake.max_frame[lane],
                budget: &seat.unread[lane],
                inbox: &seat.intake.inboxes[lane],
                follower: Some((&seat.follows, &seat.intake.follower_places[lane])),
            };
            reader.run(stream).await;
        }));
    }

    /// Stops, and tells the engine. A session that another replaces is dropped instead.
    pub fn end(self) {
        self.seat.disconnect();
    }
}
