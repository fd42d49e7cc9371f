//! Runs a replica on tokio: one task for the protocol, one for each lane, and a thread each for
//! writing, reading and applying, so that none of those delays a vote.

mod lanes;
mod log;
mod pump;
mod workers;

use std::sync::Arc;

use pump::{Pump, Request};
use tokio::sync::{Semaphore, broadcast, mpsc, oneshot, watch};

use crate::{
    Application, BlockSummary, Committee, Event, Height, Network, NodeError, Receipt, Signer,
    Status, Store, SubmitError, Transactions,
};

/// How many events a subscriber may fall behind before it starts to miss some.
const EVENT_BACKLOG: usize = 1024;
const QUEUED_REQUESTS: usize = 1024;
const CONCURRENT_READS: usize = 16;

/// What a node is made of.
pub struct Parts<S, N, A> {
    /// The committee in which it serves.
    pub committee: Committee,
    /// Signs with a member's key.
    pub signer: Arc<dyn Signer>,
    /// Holds all that this key has ever signed in this committee. Giving a validator that has run
    /// an empty store, or an old copy, can make it sign twice.
    pub store: S,
    /// Links to the other members.
    pub network: N,
    /// Gets the committed blocks.
    pub application: A,
}

/// A running validator. Clones are handles to the same node, which stops when the last is dropped.
#[derive(Clone, Debug)]
pub struct Node {
    committee: Committee,
    requests: mpsc::Sender<Request>,
    events: broadcast::WeakSender<Event>,
    reads: Arc<Semaphore>,
    end: watch::Receiver<Option<Result<(), NodeError>>>,
}

impl Node {
    /// Reads the store and starts the node on the current tokio runtime.
    ///
    /// # Errors
    /// If the key is not a member's, the store fails or belongs to another key or committee, or
    /// the application is ahead of it.
    pub async fn start(
        parts: Parts<impl Store, impl Network, impl Application>,
    ) -> Result<Self, NodeError> {
        let committee = parts.committee.clone();
        let (requests, incoming) = mpsc::channel(QUEUED_REQUESTS);
        let events = broadcast::Sender::new(EVENT_BACKLOG);
        let (ended, end) = watch::channel(None);
        let reads = Arc::new(Semaphore::new(CONCURRENT_READS));
        let node = Self { committee, requests, events: events.downgrade(), reads, end };
        let pump = Pump::start(parts, incoming, events).await?;
        tokio::spawn(async move { ended.send_replace(Some(pump.run().await)) });
        Ok(node)
    }

    /// The committee in which it serves.
    pub fn committee(&self) -> Committee {
        self.committee.clone()
    }

    /// Orders `transactions`, one after the other, and waits until this node has applied them all.
    /// Dropping the future does not withdraw them.
    ///
    /// # Errors
    /// Each [`SubmitError`] says whether anything was ordered.
    pub async fn submit(&self, transactions: Transactions) -> Result<Receipt, SubmitError> {
        let answer = self.ask(|reply| Request::Submit(transactions, reply)).await;
        answer.unwrap_or(Err(SubmitError::Stopped))
    }

    /// Its view of itself and its committee.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn status(&self) -> Result<Status, NodeError> {
        self.ask(Request::Status).await
    }

    /// The block at `height`, if this node has committed it.
    ///
    /// # Errors
    /// If it has stopped.
    pub async fn block(&self, height: Height) -> Result<Option<BlockSummary>, NodeError> {
        let permit = self.reads.clone().acquire_owned().await.map_err(|_| NodeError::Stopped)?;
        self.ask(|reply| Request::Block(height, reply, permit)).await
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

    async fn ask<T>(
        &self,
        request: impl FnOnce(oneshot::Sender<T>) -> Request,
    ) -> Result<T, NodeError> {
        let (reply, answer) = oneshot::channel();
        self.requests.send(request(reply)).await.map_err(|_| NodeError::Stopped)?;
        answer.await.map_err(|_| NodeError::Stopped)
    }
}
