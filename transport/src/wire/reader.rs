//! Reads the frames of one shard and lane.

use std::io::{self, ErrorKind};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicU64, AtomicUsize, Ordering};

use bytes::BufMut;
use quinn::{RecvStream, SendStream};
use rota_engine::{Incoming, PublicKey};
use tokio::io::{AsyncBufReadExt, AsyncReadExt, BufReader};
use tokio::sync::{OwnedSemaphorePermit, Semaphore};

use crate::queues::budget::Budget;
use crate::queues::inbox::Inbox;
use crate::wire::flow::{Grants, Windows};

/// A stream that the peer opened, after its label.
pub(crate) struct Stream {
    pub frames: RecvStream,
    pub limits: SendStream,
    pub windows: Arc<Windows>,
}

/// Where the frames of one peer and lane go.
pub(crate) struct Reader<'a> {
    pub peer: PublicKey,
    pub max_frame: &'a AtomicUsize,
    pub budget: &'a Budget,
    pub inbox: &'a Inbox,
    /// Counts bytes as they arrive.
    pub received: Option<&'a AtomicU64>,
    /// Whether the peer is a follower, and the places in the inbox that followers share.
    pub follower: Option<(&'a AtomicBool, &'a Arc<Semaphore>)>,
}

struct Source<'a> {
    bytes: BufReader<RecvStream>,
    grants: Grants,
    received: Option<&'a AtomicU64>,
}

impl Reader<'_> {
    /// Reads until the stream ends.
    pub async fn run(&self, stream: Stream) {
        let mut source = Source {
            // Takes several small frames from QUIC at once. Large reads go around the buffer.
            bytes: BufReader::with_capacity(2 << 10, stream.frames),
            grants: Grants::start(stream.limits, stream.windows).await,
            received: self.received,
        };
        while source.bytes.fill_buf().await.is_ok_and(|bytes| !bytes.is_empty()) {
            if let Err(error) = self.read_frame(&mut source).await {
                // Any other error is a reset or a lost connection, which is no offence.
                if error.kind() == ErrorKind::UnexpectedEof {
                    self.malformed().await;
                }
                return;
            }
        }
    }

    async fn read_frame(&self, source: &mut Source<'_>) -> io::Result<()> {
        let length = source.bytes.read_u32_le().await? as usize;
        source.count(4).await;
        if length > self.max_frame.load(Ordering::Relaxed) {
            self.malformed().await;
            // A stream that ends within the frame has been reported by now.
            return source.skip(length).await.map_err(io::Error::other);
        }
        let room = self.budget.take(length).await;
        let frame = source.read(length).await?;
        self.deliver(Incoming::Frame(self.peer, frame.into()), room).await;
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

impl Source<'_> {
    async fn count(&mut self, bytes: usize) {
        if let Some(received) = self.received {
            received.fetch_add(bytes as u64, Ordering::Relaxed);
        }
        self.grants.count_read(bytes).await;
    }

    async fn read(&mut self, length: usize) -> io::Result<Vec<u8>> {
        let mut frame = Vec::with_capacity(length).limit(length);
        while frame.has_remaining_mut() {
            match self.bytes.read_buf(&mut frame).await? {
                0 => return Err(ErrorKind::UnexpectedEof.into()),
                bytes => self.count(bytes).await,
            }
        }
        Ok(frame.into_inner())
    }

    async fn skip(&mut self, mut length: usize) -> io::Result<()> {
        while length > 0 {
            length -= self.read(length.min(16 << 10)).await?.len();
        }
        Ok(())
    }
}
