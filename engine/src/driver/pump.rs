//! The task that feeds the replica and carries out what it asks for.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::{Duration, SystemTime};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, broadcast, mpsc, oneshot};
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep_until};

use super::lanes::Links;
use super::workers::{Done, Read, Workers, Write};
use super::{Parts, log};
use crate::archive::Archive;
use crate::batching::Ticket;
use crate::crypto::Scheme;
use crate::execution::Executor;
use crate::outbox::Output;
use crate::replica::{Identity, Input, Replica};
use crate::time::Now;
use crate::{
    Application, BlockSummary, Event, Height, Lane, Network, NodeError, Receipt, Status, Store,
    SubmitError, Timestamp, Transactions,
};

/// Decoded messages that may wait for the replica: many small ones, few large ones.
const QUEUED_URGENT: usize = 64;
const QUEUED_BULK: usize = 8;
/// How many of a handle's requests are taken before the next step.
const REQUESTS_PER_STEP: usize = 256;
/// An honest peer has one request for blocks and one for batches open, and a retry of each.
const QUERIES_PER_PEER: usize = 4;

pub(super) enum Request {
    Submit(Transactions, oneshot::Sender<Result<Receipt, SubmitError>>),
    Status(oneshot::Sender<Status>),
    Block(Height, oneshot::Sender<Option<BlockSummary>>, OwnedSemaphorePermit),
    Stop,
}

pub(super) struct Pump<N> {
    replica: Replica,
    origin: Instant,
    links: Arc<Links<N>>,
    lanes: JoinSet<()>,
    workers: Workers,
    done: mpsc::UnboundedReceiver<Done>,
    urgent: mpsc::Receiver<Input>,
    bulk: mpsc::Receiver<Input>,
    requests: mpsc::Receiver<Request>,
    events: broadcast::Sender<Event>,
    query_permits: Vec<Arc<Semaphore>>,
    submitters: HashMap<Ticket, oneshot::Sender<Result<Receipt, SubmitError>>>,
    last_ticket: Ticket,
    stopping: bool,
}

impl<N: Network> Pump<N> {
    pub async fn start(
        parts: Parts<impl Store, N, impl Application>,
        requests: mpsc::Receiver<Request>,
        events: broadcast::Sender<Event>,
    ) -> Result<Self, NodeError> {
        let Parts { committee, signer, store, network, application } = parts;
        let key = signer.public_key();
        let me = committee.index_of(&key).ok_or(NodeError::NotAMember(key))?;
        let archive = Archive { store, committee: committee.clone() };
        let executor = Executor { application, me };
        let loading = spawn_blocking(move || {
            let saved = archive.load(me)?;
            let applied = executor.resume(&archive, saved.tree.root().block.height)?;
            Ok((archive, executor, saved, applied))
        });
        let (archive, executor, saved, applied) =
            loading.await.map_err(|panic| NodeError::Internal(panic.to_string()))??;

        let origin = Instant::now();
        let scheme = Scheme::ed25519(&committee);
        let identity = Identity { committee: committee.clone(), me, signer, scheme };
        let replica = Replica::new(identity, saved, applied, now(origin))?;
        let permits = || Arc::new(Semaphore::new(QUERIES_PER_PEER));
        let query_permits = committee.indexes().map(|_| permits()).collect();
        let links = Arc::new(Links { network, committee, me });
        let (finished, done) = mpsc::unbounded_channel();
        let workers = Workers::start(archive, executor, links.clone(), &finished)?;

        let (to_urgent, urgent) = mpsc::channel(QUEUED_URGENT);
        let (to_bulk, bulk) = mpsc::channel(QUEUED_BULK);
        let queue = |lane| if lane == Lane::Consensus { &to_urgent } else { &to_bulk };
        let lanes = Lane::ALL.map(|lane| links.clone().read(lane, queue(lane).clone()));
        Ok(Self {
            replica,
            origin,
            links,
            lanes: lanes.into_iter().collect(),
            workers,
            done,
            urgent,
            bulk,
            requests,
            events,
            query_permits,
            submitters: HashMap::new(),
            last_ticket: 0,
            stopping: false,
        })
    }

    /// Runs until it is stopped or fails, and then lets go of everything.
    pub async fn run(mut self) -> Result<(), NodeError> {
        let outcome = self.pump().await;
        let Self { mut lanes, workers, mut done, requests, submitters, .. } = self;
        drop((requests, submitters));
        lanes.shutdown().await;
        spawn_blocking(|| workers.stop()).await.ok();
        outcome?;
        std::iter::from_fn(|| done.try_recv().ok()).try_for_each(|done| done.map(drop))
    }

    async fn pump(&mut self) -> Result<(), NodeError> {
        let timer = sleep_until(self.origin);
        tokio::pin!(timer);
        while !self.stopping {
            tokio::select! {
                biased;
                Some(done) = self.done.recv() => self.handle(done?)?,
                input = self.urgent.recv() => self.handle(input.ok_or(NodeError::NetworkClosed)?)?,
                Some(input) = self.bulk.recv() => self.handle(input)?,
                request = self.requests.recv() => self.on_request(request.unwrap_or(Request::Stop))?,
                () = &mut timer => {}
            }
            self.take_what_waits()?;
            self.step()?;
            // Deadlines mostly move later. Waking once for nothing is cheaper than moving the timer.
            let wake =
                self.origin + self.replica.next_wake().min(Duration::from_secs(u32::MAX.into()));
            if wake < timer.deadline() || timer.is_elapsed() {
                timer.as_mut().reset(wake);
            }
        }
        Ok(())
    }

    /// Takes a bounded share from every queue, so that a flood in one starves no other.
    fn take_what_waits(&mut self) -> Result<(), NodeError> {
        while let Ok(done) = self.done.try_recv() {
            self.handle(done?)?;
        }
        for _ in 0..QUEUED_URGENT {
            let Ok(input) = self.urgent.try_recv() else { break };
            self.handle(input)?;
        }
        for _ in 0..QUEUED_BULK {
            let Ok(input) = self.bulk.try_recv() else { break };
            self.handle(input)?;
        }
        for _ in 0..REQUESTS_PER_STEP {
            let Ok(request) = self.requests.try_recv() else { break };
            self.on_request(request)?;
        }
        Ok(())
    }

    fn handle(&mut self, input: Input) -> Result<(), NodeError> {
        self.replica.handle(now(self.origin), input)
    }

    fn on_request(&mut self, request: Request) -> Result<(), NodeError> {
        match request {
            Request::Submit(transactions, reply) => {
                self.last_ticket += 1;
                self.submitters.insert(self.last_ticket, reply);
                self.handle(Input::Submit(self.last_ticket, transactions))?;
            }
            Request::Status(reply) => _ = reply.send(self.replica.status(self.origin.elapsed())),
            Request::Block(height, reply, permit) => {
                if (Height(1)..=self.replica.height()).contains(&height) {
                    self.workers.write(Write::ThenRead(Read::Block(height, reply, permit)));
                } else {
                    reply.send(None).ok();
                }
            }
            Request::Stop => self.stopping = true,
        }
        Ok(())
    }

    fn step(&mut self) -> Result<(), NodeError> {
        for output in self.replica.step(now(self.origin))? {
            match output {
                Output::Send(to, message) => self.links.send(to, &message),
                Output::Write(entries, sync) => self.workers.write(Write::Entries(entries, sync)),
                Output::Serve(peer, query) => {
                    if let Ok(permit) = self.query_permits[peer.get()].clone().try_acquire_owned() {
                        self.workers.write(Write::ThenRead(Read::Query(peer, query, permit)));
                    }
                }
                Output::Execute(job) => self.workers.execute(job),
                Output::Answer(ticket, outcome) => {
                    self.submitters.remove(&ticket).map(|submitter| submitter.send(outcome));
                }
                Output::Event(event) => {
                    log::write(&self.links.committee, self.links.me, self.replica.view(), &event);
                    self.events.send(event).ok();
                }
            }
        }
        Ok(())
    }
}

fn now(origin: Instant) -> Now {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Now { elapsed: origin.elapsed(), wall: Timestamp(wall.as_millis() as u64) }
}
