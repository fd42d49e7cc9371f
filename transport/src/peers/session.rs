//! One shard's traffic on one link, for as long as both sides stay in the shard.

use std::sync::Arc;

use quinn::Connection;
use rota_engine::Lane;

use crate::queues::limits::Lanes;
use crate::queues::outbox::Outbox;
use crate::quic::tasks::{Task, Tasks};
use crate::state::shard::JoinedShard;
use crate::state::shard_peer::ShardPeer;
use crate::wire::label::Label;
use crate::wire::reader::{Reader, Stream};
use crate::wire::writer;

pub(crate) struct Session {
    connection: Connection,
    our_serial: u64,
    pub their_serial: u64,
    shard_peer: Arc<ShardPeer>,
    _writers: Lanes<Task>,
    readers: Lanes<Option<Task>>,
}

impl Session {
    /// Starts to send, and tells the engine.
    pub fn start(
        tasks: &Tasks,
        connection: &Connection,
        joined: &JoinedShard,
        shard_peer: Arc<ShardPeer>,
        their_serial: u64,
    ) -> Self {
        let our_serial = shard_peer.serial();
        let outboxes = Lanes::<Arc<Outbox>>::default();
        let writers = Lane::ALL.map(|lane| {
            let label = Label {
                shard: joined.shard(),
                lane: lane as u8,
                sender_serial: our_serial,
                receiver_serial: their_serial,
            };
            let (connection, outbox) = (connection.clone(), outboxes[lane as usize].clone());
            let in_flight = joined.limits[lane as usize].in_flight;
            let shard_peer = shard_peer.clone();
            tasks.scoped(async move {
                let after_overflow = || shard_peer.report_loss();
                // The peer's task learns the cause from the connection or from the next hello.
                let _ = writer::write(&connection, label, &outbox, in_flight, after_overflow).await;
            })
        });
        shard_peer.connect(outboxes);
        Self {
            connection: connection.clone(),
            our_serial,
            their_serial,
            shard_peer,
            _writers: writers,
            readers: [None, None, None],
        }
    }

    /// Whether the link is still the same, and neither side has admitted the other anew.
    pub fn is_for(
        &self,
        connection: &Connection,
        shard_peer: &ShardPeer,
        their_serial: u64,
    ) -> bool {
        self.connection.stable_id() == connection.stable_id()
            && self.our_serial == shard_peer.serial()
            && self.their_serial == their_serial
    }

    /// Reads `lane` from `stream`, in place of any earlier stream.
    pub fn read(&mut self, tasks: &Tasks, lane: Lane, stream: Stream) {
        let (shard_peer, lane) = (self.shard_peer.clone(), lane as usize);
        self.readers[lane] = Some(tasks.scoped(async move {
            let reader = Reader {
                peer: shard_peer.key,
                max_frame: &shard_peer.inbound.max_frame[lane],
                budget: &shard_peer.unread[lane],
                inbox: &shard_peer.inbound.inboxes[lane],
                received: Some(&shard_peer.received[lane]),
                follower: Some((&shard_peer.follows, &shard_peer.inbound.follower_places[lane])),
            };
            reader.run(stream).await;
        }));
    }

    /// Stops, and tells the engine. A session that another replaces is dropped instead.
    pub fn end(self) {
        self.shard_peer.disconnect();
    }
}
