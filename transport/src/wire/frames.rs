//! Writes and reads the stream of one shard and lane: a label, then frames after their lengths.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};

use borsh::{BorshDeserialize, BorshSerialize};
use bytes::{BufMut, Bytes};
use quinn::{Connection, RecvStream, SendStream};
use rota_engine::{Incoming, Lane, PublicKey, Shard};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::queues::budget::{Budget, Capacity};
use crate::queues::inbox::Inbox;
use crate::queues::outbox::{Outbox, Write};

/// The start of a stream. The serials are those of the two sides' offers.
#[derive(Clone, Copy, Debug, PartialEq, Eq, BorshSerialize, BorshDeserialize)]
pub(crate) struct Label {
    pub shard: Shard,
    /// A place in `Lane::ALL`, or 255 for messages.
    pub lane: u8,
    pub sender_serial: u64,
    pub receiver_serial: u64,
}

impl Label {
    /// The application's messages belong to the link, and to no shard.
    pub const MESSAGES: Self =
        Self { shard: Shard(0), lane: u8::MAX, sender_serial: 0, receiver_serial: 0 };

    pub async fn read(stream: &mut RecvStream) -> Option<Self> {
        let mut bytes = [0; 4 + 1 + 8 + 8];
        stream.read_exact(&mut bytes).await.ok()?;
        borsh::from_slice(&bytes).ok()
    }
}

/// Dropping a bare stream finishes it, which in the middle of a frame would look like our fault.
struct ResetOnDrop(SendStream);

impl Drop for ResetOnDrop {
    fn drop(&mut self) {
        let _ = self.0.reset(0u32.into());
    }
}

/// Bytes that hold their room until QUIC drops them, which it does once they are acknowledged.
struct InFlight {
    bytes: Bytes,
    _room: OwnedSemaphorePermit,
}

impl AsRef<[u8]> for InFlight {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}

/// Sends what `outbox` is given, until the peer stops the stream or the connection ends.
pub(crate) async fn write(
    connection: &Connection,
    label: Label,
    outbox: &Outbox,
    in_flight: Capacity,
) -> io::Result<()> {
    let ResetOnDrop(stream) = &mut ResetOnDrop(connection.open_uni().await?);
    // Messages take turns with the last lane, so that neither starves the other.
    stream.set_priority(-i32::from(label.lane.min(Lane::CatchUp as u8)))?;
    stream.write_all(&borsh::to_vec(&label)?).await?;
    let budget = Budget::new(in_flight);
    loop {
        let Write { joined, large } = outbox.next().await;
        let size = joined.len() + large.as_ref().map_or(0, Bytes::len);
        // Two writes always fit, so that the link is not idle while one is being acknowledged.
        let _room = budget.take(size.min(in_flight.bytes / 2)).await;
        let hold = |bytes| Bytes::from_owner(InFlight { bytes, _room });
        match large {
            Some(large) => stream.write_all_chunks(&mut [joined.into(), hold(large)]).await?,
            None => stream.write_chunk(hold(joined.into())).await?,
        }
    }
}

/// Where the frames of one peer and lane go.
pub(crate) struct Reader<'a> {
    pub peer: PublicKey,
    pub max_frame: &'a AtomicUsize,
    pub budget: &'a Budget,
    pub inbox: &'a Inbox,
    /// Whether the peer is a follower, and the places in the inbox that followers share.
    pub follower: Option<(&'a AtomicBool, &'a Arc<Semaphore>)>,
}

impl Reader<'_> {
    /// Reads until the stream ends.
    pub async fn run(&self, stream: RecvStream) {
        // Takes several small frames from QUIC at once. Large reads go around the buffer.
        let mut stream = BufReader::with_capacity(2 << 10, stream);
        while stream.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty()) {
            if let Err(error) = self.read_frame(&mut stream).await {
                // Any other error is a reset or a lost connection, which is no offence.
                if error.kind() == ErrorKind::UnexpectedEof {
                    self.malformed().await;
                }
                return;
            }
        }
    }

    async fn read_frame(&self, stream: &mut BufReader<RecvStream>) -> io::Result<()> {
        let length = stream.read_u32_le().await? as usize;
        if length > self.max_frame.load(Ordering::Relaxed) {
            self.malformed().await;
            tokio::io::copy(&mut stream.take(length as u64), &mut tokio::io::sink()).await?;
            return Ok(());
        }
        let room = self.budget.take(length).await;
        let mut frame = Vec::with_capacity(length).limit(length);
        while frame.has_remaining_mut() {
            if stream.read_buf(&mut frame).await? == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        }
        self.deliver(Incoming::Frame(self.peer, frame.into_inner().into()), room).await;
        Ok(())
    }

    async fn malformed(&self) {
        self.deliver(Incoming::Malformed(self.peer), self.budget.take(0).await).await;
    }

    /// A shared place is taken only for a whole frame, so that a stalled follower holds none.
    async fn deliver(&self, incoming: Incoming, room: OwnedSemaphorePermit) {
        let place = match self.follower {
            Some((follows, places)) if follows.load(Ordering::Relaxed) => {
                places.clone().acquire_owned().await.ok()
            }
            _ => None,
        };
        self.inbox.push(incoming, room, place);
    }
}
