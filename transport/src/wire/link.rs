//! A connection whose peer has said hello.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use futures_util::stream::{FuturesUnordered, StreamExt};
use quinn::{Connection, RecvStream, SendStream};
use rota_engine::{Lane, Shard};
use tokio::sync::{mpsc, watch};
use tokio::time::{Instant, sleep, timeout};

use crate::congestion::timestamps;
use crate::quic::certificate::SessionKey;
use crate::quic::tasks::{Task, Tasks};
use crate::wire::failure::{Failure, GOODBYE};
use crate::wire::flow::Windows;
use crate::wire::hello::Hello;
use crate::wire::label::Label;
use crate::wire::lease::Lease;
use crate::wire::reader::Stream;

/// How long the first hello may take, and the handshake of a connection that a peer dialled.
pub(crate) const GREETING_TIMEOUT: Duration = Duration::from_secs(3);

/// Each hello may restart streams and wake the engine, so a peer gets only so many a second.
const HELLO_GAP: Duration = Duration::from_millis(10);

/// Above every lane's.
const HELLO_PRIORITY: i32 = 1;

/// A connection on which the peer's first hello has been read.
pub(crate) struct Greeted {
    pub connection: Connection,
    pub theirs: Hello,
    /// The wire version of the link, which its first hellos settle.
    pub version: u16,
    lease: Lease,
    incoming: RecvStream,
    outgoing: SendStream,
}

/// Waits for the peer's hello, after sending `ours` if this side is the one to speak first.
pub(crate) async fn greet(connection: Connection, ours: Option<Hello>) -> Result<Greeted, Failure> {
    // Owned out here, so that a failure closes the connection before it ends the stream.
    let mut outgoing = None;
    let exchange = async {
        let outgoing = outgoing.insert(connection.open_uni().await?);
        let _ = outgoing.set_priority(HELLO_PRIORITY);
        if let Some(ours) = ours {
            // Reading gives the cause of a failure here.
            let _ = outgoing.write_all(&ours.encode()).await;
        }
        let mut incoming = connection.accept_uni().await?;
        let (theirs, version) = Hello::read(&mut incoming).await?;
        let mut lease = Lease::of(&connection).ok_or(Failure::Closed)?;
        theirs.renewal.map_or(Ok(()), |renewal| lease.renew(renewal))?;
        Ok((theirs, version, lease, incoming))
    };
    let result = timeout(GREETING_TIMEOUT, exchange).await.unwrap_or(Err(Failure::Silent));
    let (theirs, version, lease, incoming) =
        result.inspect_err(|failure| failure.close(&connection))?;
    Ok(Greeted {
        connection,
        theirs,
        version,
        lease,
        incoming,
        outgoing: outgoing.ok_or(Failure::Closed)?,
    })
}

enum Event {
    Hello(Box<Hello>),
    Stream(Label, Stream),
    Failed(Failure),
}

/// The connection in use. Dropping it closes the connection.
pub(crate) struct Link {
    pub connection: Connection,
    pub windows: Arc<Windows>,
    pub since: Instant,
    pub lease: Lease,
    /// The peer's latest hello.
    pub theirs: Hello,
    /// Streams that no session reads yet, since they can overtake the hello that explains them.
    pub waiting: BTreeMap<(Shard, Lane), (Label, Stream)>,
    /// The stream of the peer's messages, until it is taken.
    pub messages: Option<Stream>,
    ours: watch::Sender<Vec<u8>>,
    events: mpsc::Receiver<Event>,
    _tasks: [Task; 4],
}

impl Link {
    pub fn new(tasks: &Tasks, greeted: Greeted, windows: Windows) -> Self {
        let windows = Arc::new(windows);
        let Greeted { connection, theirs, lease, incoming, outgoing, .. } = greeted;
        let (ours, latest) = watch::channel(Vec::new());
        let (sender, events) = mpsc::channel(1);
        let _tasks = [
            tasks.scoped(write_hellos(outgoing, latest)),
            tasks.scoped(read_hellos(incoming, sender.clone())),
            tasks.scoped(accept_streams(connection.clone(), windows.clone(), sender)),
            tasks.scoped(timestamps::exchange(connection.clone())),
        ];
        let (since, waiting) = (Instant::now(), BTreeMap::new());
        Self {
            connection,
            windows,
            since,
            lease,
            theirs,
            waiting,
            messages: None,
            ours,
            events,
            _tasks,
        }
    }

    /// Sends `hello` with proof of `key`, unless that is what was sent last.
    pub fn say(&mut self, hello: Hello, key: &SessionKey) {
        let bytes = Hello { renewal: Some(self.lease.prove(key)), ..hello }.encode();
        if *self.ours.borrow() != bytes {
            self.ours.send_replace(bytes);
        }
    }

    /// Sends the last hello again, which a living peer acknowledges and a restarted one resets.
    pub fn nudge(&self) {
        self.ours.send_modify(|_| {});
    }

    /// Returns once `theirs`, `waiting` or `messages` has changed, or the link has failed. Cancel-safe.
    pub async fn changed(&mut self) -> Result<(), Failure> {
        match self.events.recv().await.ok_or(Failure::Closed)? {
            Event::Hello(hello) => {
                hello.renewal.map_or(Ok(()), |renewal| self.lease.renew(renewal))?;
                self.theirs = *hello;
            }
            Event::Stream(Label::MESSAGES, stream) => self.messages = Some(stream),
            Event::Stream(label, stream) => {
                let lane = Lane::ALL.get(usize::from(label.lane)).ok_or(Failure::Malformed)?;
                // The label of a stream that has been replaced can come after its successor's.
                let place = (label.shard, *lane);
                if self
                    .waiting
                    .get(&place)
                    .is_none_or(|(_, other)| other.frames.id() < stream.frames.id())
                {
                    self.waiting.insert(place, (label, stream));
                }
            }
            Event::Failed(failure) => return Err(failure),
        }
        Ok(())
    }
}

impl Drop for Link {
    fn drop(&mut self) {
        if self.connection.close_reason().is_none() {
            self.connection.close(GOODBYE, &[]);
        }
    }
}

async fn write_hellos(mut stream: SendStream, mut latest: watch::Receiver<Vec<u8>>) {
    while latest.changed().await.is_ok() {
        let hello = latest.borrow_and_update().clone();
        if stream.write_all(&hello).await.is_err() {
            return;
        }
    }
}

async fn read_hellos(mut stream: RecvStream, events: mpsc::Sender<Event>) {
    loop {
        let event = Hello::read(&mut stream)
            .await
            .map_or_else(Event::Failed, |(hello, _)| Event::Hello(hello.into()));
        if events.send(event).await.is_err() {
            return;
        }
        sleep(HELLO_GAP).await;
    }
}

/// Reads labels side by side, since that of a low lane can wait behind another shard's batches.
async fn accept_streams(
    connection: Connection,
    windows: Arc<Windows>,
    events: mpsc::Sender<Event>,
) {
    // QUIC's limit on streams bounds these.
    let mut unlabelled = FuturesUnordered::new();
    loop {
        tokio::select! {
            biased;
            accepted = connection.accept_bi() => {
                let Ok((limits, frames)) = accepted else { return };
                let mut stream = Stream { frames, limits, windows: windows.clone() };
                unlabelled.push(async move { (Label::read(&mut stream.frames).await, stream) });
            }
            Some((label, stream)) = unlabelled.next() => {
                // A stream has no label if its shard was left before the label was sent.
                if let Some(label) = label
                    && events.send(Event::Stream(label, stream)).await.is_err()
                {
                    return;
                }
            }
        }
    }
}
