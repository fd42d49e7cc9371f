//! Writes the stream of one shard and lane: a label, then frames after their lengths.

use std::io;
use std::sync::Arc;

use bytes::{Buf, Bytes};
use futures_util::FutureExt;
use quinn::{Connection, SendStream};
use rota_engine::Lane;
use tokio::sync::{OwnedSemaphorePermit, watch};

use crate::congestion::controller::Congestion;
use crate::congestion::pacer::Pacer;
use crate::queues::budget::{Budget, Capacity};
use crate::queues::outbox::{Outbox, Taken, Write};
use crate::quic::tasks::{Task, Tasks};
use crate::wire::flow::Credit;
use crate::wire::label::Label;

/// Below that of consensus, hellos and grants of credit. All bulk takes turns.
const BULK_PRIORITY: i32 = -1;

/// The task that writes one outbox. Dropping it resets the stream.
pub(crate) struct Sending {
    outbox: Arc<Outbox>,
    /// Closes when the task ends.
    running: watch::Receiver<()>,
    _task: Task,
}

impl Sending {
    pub fn start(
        tasks: &Tasks,
        outbox: Arc<Outbox>,
        work: impl Future<Output = io::Result<()>> + Send + 'static,
    ) -> Self {
        let (alive, running) = watch::channel(());
        let _task = tasks.scoped(async move {
            // The peer's task learns the cause from the connection or from the next hello.
            let _ = work.await;
            drop(alive);
        });
        Self { outbox, running, _task }
    }

    /// Ends the stream, and returns once the peer has read all of it or never will.
    pub async fn flush(&self) {
        if self.outbox.close() {
            let _ = self.running.clone().changed().await;
        }
    }
}

/// Sends what `outbox` is given, until it is closed, the peer stops the stream or the connection
/// ends. It calls `after_overflow` when the outbox has room again after it dropped frames.
pub(crate) async fn write(
    connection: &Connection,
    label: Label,
    outbox: &Outbox,
    in_flight: Capacity,
    after_overflow: impl Fn(),
) -> io::Result<()> {
    let (stream, limits) = connection.open_bi().await?;
    let is_bulk = label.lane != Lane::Consensus as u8;
    let congestion = Congestion::of(connection);
    let pacer = is_bulk.then(|| congestion.pacer.clone());
    let mut writer = Writer { stream, credit: Credit::new(limits), pacer };
    writer.stream.set_priority(if is_bulk { BULK_PRIORITY } else { 0 })?;
    writer.stream.write_all(&borsh::to_vec(&label)?).await?;
    let budget = Budget::new(in_flight);
    while let Some(Write { joined, large, taken, ends_overflow }) = outbox.next().await {
        if ends_overflow {
            after_overflow();
        }
        let size = joined.len() + large.as_ref().map_or(0, Bytes::len);
        // Two writes always fit, so that the link is not idle while one is being acknowledged.
        let room = budget.take(size.min(in_flight.bytes / 2)).await;
        let hold = |bytes| Bytes::from_owner(InFlight { bytes, _holds: (room, taken) });
        let chunks = match large {
            Some(large) => [joined.into(), hold(large)],
            None => [Bytes::new(), hold(joined.into())],
        };
        if !is_bulk {
            congestion.protect(connection, size);
            congestion.pacer.on_urgent(size);
        }
        writer.send(chunks).await?;
    }
    // An acknowledgement is not enough, since a peer drops what it has not read when a link ends.
    writer.stream.finish()?;
    writer.credit.ended().await;
    Ok(())
}

struct Writer {
    stream: SendStream,
    credit: Credit,
    pacer: Option<Arc<Pacer>>,
}

impl Writer {
    async fn send(&mut self, chunks: [Bytes; 2]) -> io::Result<()> {
        let [head, tail] = chunks;
        let mut rest = head.chain(tail);
        while rest.has_remaining() {
            let wanted = self.credit.available(rest.remaining()).await?;
            let (mut bytes, mut written) = (wanted, 0);
            if let Some(pacer) = &self.pacer {
                // It must not wait while it holds a part of the window.
                let write = |allowed| {
                    bytes = allowed;
                    let outcome =
                        self.stream.write_chunks(&mut first(&rest, allowed)).now_or_never();
                    outcome.and_then(Result::ok).map_or(0, |written| written.bytes)
                };
                written = pacer.admit(wanted, write).await;
            }
            if written == 0 {
                written = self.stream.write_chunks(&mut first(&rest, bytes)).await?.bytes;
            }
            rest.advance(written);
            self.credit.spend(written);
        }
        Ok(())
    }
}

/// Dropping a bare stream finishes it, which in the middle of a frame would look like our fault.
impl Drop for Writer {
    fn drop(&mut self) {
        let _ = self.stream.reset(0u32.into());
    }
}

/// The first `bytes` of `rest`, not copied.
fn first(rest: &bytes::buf::Chain<Bytes, Bytes>, bytes: usize) -> [Bytes; 2] {
    let of_head = rest.first_ref().len().min(bytes);
    [rest.first_ref().slice(..of_head), rest.last_ref().slice(..bytes - of_head)]
}

/// Bytes that hold their room until QUIC drops them, which it does once they are acknowledged.
struct InFlight {
    bytes: Bytes,
    _holds: (OwnedSemaphorePermit, Taken),
}

impl AsRef<[u8]> for InFlight {
    fn as_ref(&self) -> &[u8] {
        &self.bytes
    }
}
