//! One shard's traffic on one link, for as long as both sides stay in the shard.

use std::sync::Arc;

use futures_util::future::join_all;
use quinn::Connection;
use rota_engine::Lane;
use tokio::time::timeout_at;

use crate::queues::limits::{FLUSH_TIME, Lanes};
use crate::queues::outbox::Outbox;
use crate::quic::tasks::{Task, Tasks};
use crate::state::shard::JoinedShard;
use crate::state::shard_peer::ShardPeer;
use crate::wire::label::Label;
use crate::wire::reader::{Reader, Stream};
use crate::wire::writer::{self, Sending};

pub(crate) struct Session {
    connection: Connection,
    our_serial: u64,
    pub their_serial: u64,
    shard_peer: Arc<ShardPeer>,
    writers: Lanes<Sending>,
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
            Sending::start(tasks, outbox.clone(), async move {
                let after_overflow = || shard_peer.report_loss();
                writer::write(&connection, label, &outbox, in_flight, after_overflow).await
            })
        });
        shard_peer.connect(outboxes);
        Self {
            connection: connection.clone(),
            our_serial,
            their_serial,
            shard_peer,
            writers,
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

    /// If this node has left the shard, gives the peer a moment to read the last frames.
    pub async fn flush_if_left(&self) {
        if let Some(left) = self.shard_peer.inbound.left.get() {
            let flushes = join_all(self.writers.iter().map(Sending::flush));
            let _ = timeout_at(*left + FLUSH_TIME, flushes).await;
        }
    }

    pub fn is_left(&self) -> bool {
        self.shard_peer.inbound.left.get().is_some()
    }

    /// Stops, and tells the engine. A session that another replaces is dropped instead.
    pub fn end(self) {
        self.shard_peer.disconnect();
    }
}
