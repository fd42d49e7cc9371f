//! Runs a replica on tokio: one task for the protocol, one for each bulk lane, and a thread each for
//! writing, reading, applying and tasks, so that none of those delays a vote.

mod allocator;
mod event_loop;
mod lanes;
pub(crate) mod log;
mod metrics;
mod parts;
mod peers;
mod queue_space;
mod reading;
mod rotation;
mod stopwatch;
mod ticket;
mod workers;

use std::collections::BTreeMap;
use std::sync::Arc;

use event_loop::{Committees, EventLoop, Request};
use metrics::Meters;
pub use metrics::{NodeMetrics, TimeHistogram};
pub use parts::Parts;
use parts::Signing;
use queue_space::QueueShare;
pub use queue_space::QueueSpace;
pub use reading::*;
use ticket::Submission;
pub use ticket::Ticket;
use tokio::sync::{Semaphore, broadcast, mpsc, oneshot, watch};
use workers::{Lookup, Reply};

use crate::api::{
    Application, AsyncSigner, Event, Network, NodeError, PendingChange, Status, Store, Topic,
};
use crate::chain::{BlockSummary, Incident, Proof};
use crate::committee::Committee;
use crate::executor::Screen;
use crate::primitives::{Epoch, Height, PublicKey, Signer};

/// How many events a subscriber may fall behind before it starts to miss some.
const EVENT_BACKLOG: usize = 1024;
const QUEUED_REQUESTS: usize = 1024;
const CONCURRENT_READS: usize = 16;

/// A running node. Clones are handles to the same node, which stops when the last is dropped.
#[derive(Clone)]
pub struct Node {
    key: PublicKey,
    committees: watch::Receiver<Committees>,
    screen: Screen,
    share: Arc<QueueShare>,
    meters: Arc<Meters>,
    submissions: mpsc::UnboundedSender<Submission>,
    requests: mpsc::Sender<Request>,
    events: broadcast::WeakSender<Event>,
    reads: Arc<Semaphore>,
    end: watch::Receiver<Option<Result<(), NodeError>>>,
}

impl std::fmt::Debug for Node {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        write!(f, "a node among {:?}", self.committee())
    }
}

impl Node {
    /// Reads the store and starts the node on the current tokio runtime.
    ///
    /// # Errors
    /// If the store fails or belongs to another chain, or to a key whose place this one has not taken, or
    /// if the application is ahead of it.
    pub async fn start(
        parts: Parts<impl Store, impl Network, impl Application, impl Signer + ?Sized>,
    ) -> Result<Self, NodeError> {
        Self::start_with(Signing::here(parts.signer.clone()), parts).await
    }

    /// Like [`start`](Self::start), with a key that is somewhere else. While that signer is down or
    /// refuses, the node follows the chain, misses its turns and takes no transaction further.
    ///
    /// # Errors
    /// As for `start`.
    pub async fn start_async(
        parts: Parts<impl Store, impl Network, impl Application, dyn AsyncSigner>,
    ) -> Result<Self, NodeError> {
        Self::start_with(Signing::elsewhere(parts.signer.clone()), parts).await
    }

    async fn start_with<K: ?Sized>(
        signing: Signing,
        parts: Parts<impl Store, impl Network, impl Application, K>,
    ) -> Result<Self, NodeError> {
        let key = signing.key.public_key();
        let (screen, share) =
            (Screen::of(&parts.application), QueueShare::new(parts.queue_space.clone()));
        let (requests, incoming) = mpsc::channel(QUEUED_REQUESTS);
        let (submissions, submitted) = mpsc::unbounded_channel();
        let sender = broadcast::Sender::new(EVENT_BACKLOG);
        let events = sender.downgrade();
        let event_loop =
            EventLoop::start((signing, parts), screen.clone(), (submitted, incoming), sender)
                .await?;
        let committees = event_loop.committees.subscribe();
        let meters = event_loop.meters.clone();
        let (ended, end) = watch::channel(None);
        tokio::spawn(async move { ended.send_replace(Some(event_loop.run().await)) });
        let reads = Arc::new(Semaphore::new(CONCURRENT_READS));
        Ok(Self {
            key,
            committees,
            screen,
            share,
            meters,
            submissions,
            requests,
            events,
            reads,
            end,
        })
    }

    /// The committee of the epoch that its chain is in.
    pub fn committee(&self) -> Committee {
        self.committees.borrow().0.clone()
    }

    /// The committee of `epoch`, if it knows it. It does for every block that it has committed.
    pub fn committee_of(&self, epoch: Epoch) -> Option<Committee> {
        self.committees.borrow().1.get(epoch).cloned()
    }

    /// Its view of itself and its committee.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn status(&self) -> Result<Status, NodeError> {
        self.ask(Request::Status).await
    }

    /// The change of committee that has been named and has yet to take effect, if any. Only members of
    /// the present committee are told who is ready.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn pending_change(&self) -> Result<Option<PendingChange>, NodeError> {
        self.ask(Request::PendingChange).await
    }

    /// How many events of each topic it has had since it started. None is ever left out, as one
    /// may be from the log or for a slow subscriber.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn counts(&self) -> Result<BTreeMap<Topic, u64>, NodeError> {
        self.ask(Request::Counts).await
    }

    /// Waits until this node has applied all that was committed anywhere before the call, and
    /// gives the height that it has applied. A read of the application's state that follows is
    /// linearizable, on a follower too. It takes a round trip to a quorum, and the next commit.
    ///
    /// # Errors
    /// If it has stopped, or too many are waiting.
    pub async fn barrier(&self) -> Result<Height, NodeError> {
        self.ask(Request::Barrier).await?.map(|receipt| receipt.height).map_err(|_| NodeError::Busy)
    }

    /// The block at `height`, if this node has committed it.
    ///
    /// # Errors
    /// If it has stopped, or has pruned the block.
    pub async fn block(&self, height: Height) -> Result<Option<BlockSummary>, NodeError> {
        self.look_up(|reply| Lookup::Block(height, reply)).await
    }

    /// A proof that the block at `height` is committed, if this node has committed it, for those
    /// who trust the committee of `since` or of a later epoch.
    ///
    /// # Errors
    /// If it has stopped, or has pruned the block.
    pub async fn proof(&self, height: Height, since: Epoch) -> Result<Option<Proof>, NodeError> {
        self.look_up(|reply| Lookup::CommitProof(height, since, reply)).await
    }

    /// As [`proof`](Self::proof), of the first execution result for `height` or above that a block
    /// held here certifies. Not every height's result is certified, and none before a few blocks.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn result_proof(
        &self,
        height: Height,
        since: Epoch,
    ) -> Result<Option<Proof>, NodeError> {
        self.look_up(|reply| Lookup::ResultProof(height, since, reply)).await
    }

    /// The first `limit` blocks at `from` or above that show a miss or carry a command.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn history(&self, from: Height, limit: usize) -> Result<Vec<Incident>, NodeError> {
        self.look_up(|reply| Lookup::History(from, limit, reply)).await
    }

    /// The events from now on. A subscriber never holds up the node: one that falls far behind is
    /// told how many it missed.
    pub fn events(&self) -> broadcast::Receiver<Event> {
        self.events.upgrade().map_or_else(|| broadcast::channel(1).1, |events| events.subscribe())
    }

    /// Waits until it has stopped and dropped its store, network and application.
    ///
    /// # Errors
    /// The failure that stopped it.
    pub async fn stopped(&self) -> Result<(), NodeError> {
        let mut end = self.end.clone();
        let end = end.wait_for(Option::is_some).await.ok().and_then(|end| end.clone());
        end.unwrap_or_else(|| Err(NodeError::Internal("its task panicked or was cancelled".into())))
    }

    /// Stops it, and waits as [`stopped`](Self::stopped) does.
    ///
    /// # Errors
    /// If it had failed already, or the application cannot flush.
    pub async fn shutdown(&self) -> Result<(), NodeError> {
        // This fails only if it has stopped already.
        self.requests.send(Request::Stop).await.ok();
        self.stopped().await
    }

    async fn look_up<T>(&self, lookup: impl FnOnce(Reply<T>) -> Lookup) -> Result<T, NodeError> {
        let permit = self.reads.clone().acquire_owned().await.map_err(|_| NodeError::Stopped)?;
        self.ask(|reply| Request::Lookup(lookup(reply), permit)).await?
    }

    async fn ask<T>(
        &self,
        request: impl FnOnce(oneshot::Sender<T>) -> Request,
    ) -> Result<T, NodeError> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(request(reply)).await.map_err(|_| NodeError::Stopped)?;
        answer.await.map_err(|_| NodeError::Stopped)
    }
}
