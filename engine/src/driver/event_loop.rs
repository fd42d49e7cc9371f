//! The task that feeds the replica and carries out what it asks for.

use std::collections::{BTreeMap, HashMap};
use std::future::poll_fn;
use std::hash::BuildHasher;
use std::sync::Arc;
use std::task::Poll;
use std::time::{Duration, SystemTime};

use tokio::sync::{OwnedSemaphorePermit, Semaphore, broadcast, mpsc, oneshot, watch};
use tokio::task::coop::cooperative;
use tokio::task::{JoinSet, spawn_blocking};
use tokio::time::{Instant, sleep_until, timeout};

use super::lanes::{self, QUEUED, QUEUED_BYTES, Queued};
use super::log::Log;
use super::metrics::Meters;
use super::parts::{Parts, Signing};
use super::peers::PeerChange;
use super::queue_space::Holding;
use super::stopwatch::Stopwatch;
use super::ticket::{Submission, Waiting};
use super::workers::{Done, Lookup, Read, Workers, Write};
use crate::api::{
    Application, AsyncSigner, Event, Incoming, Lane, Network, NodeError, PendingChange, Receipt,
    SignError, Status, Store, SubmitError, Topic, TransactionStatus, check_peers,
};
use crate::archive::Archive;
use crate::chain::Lineage;
use crate::committee::Committee;
use crate::crypto::Scheme;
use crate::executor::{Executor, Screen, Watched};
use crate::io::{COUNT_INTERVAL, DISTANCE_INTERVAL, Input, Intake, Now, Output, Ticket};
use crate::primitives::{Digest, PublicKey, Timestamp};
use crate::replica::{Identity, Replica};

/// How many of a handle's requests are taken before the next step.
const REQUESTS_PER_STEP: usize = 256;
/// An honest peer has open requests for blocks, a proof, two chunks and three runs of batches, and
/// may retry.
const QUERIES_PER_PEER: usize = 8;

/// A signer that takes longer counts as down, and is asked again.
const SIGNER_LIMIT: Duration = Duration::from_secs(5);

pub(super) type Submitter = oneshot::Sender<Result<Receipt, SubmitError>>;

pub(super) enum Request {
    Barrier(Submitter),
    Transaction(Digest, oneshot::Sender<TransactionStatus>),
    Status(oneshot::Sender<Status>),
    PendingChange(oneshot::Sender<Option<PendingChange>>),
    Counts(oneshot::Sender<BTreeMap<Topic, u64>>),
    Lookup(Lookup, OwnedSemaphorePermit),
    Peers(PeerChange, oneshot::Sender<Result<(), NodeError>>),
    NextKey(Option<PublicKey>, oneshot::Sender<()>),
    Stop,
}

/// The committee that the chain is in, and all that are known.
pub(super) type Committees = (Committee, Arc<Lineage>);

pub(super) struct EventLoop<N> {
    replica: Replica,
    origin: Instant,
    log: Log,
    pub meters: Arc<Meters>,
    stopwatch: Stopwatch,
    holding: Holding,
    network: Arc<N>,
    signer: Option<Arc<dyn AsyncSigner>>,
    pub committees: watch::Sender<Committees>,
    lanes: JoinSet<()>,
    /// Probes of addresses, and the application's checks.
    probes: JoinSet<Input>,
    screen: Screen,
    watched: Watched,
    workers: Workers,
    done: mpsc::UnboundedReceiver<Done>,
    bulk: mpsc::Receiver<Queued>,
    submissions: mpsc::UnboundedReceiver<Submission>,
    requests: mpsc::Receiver<Request>,
    events: broadcast::Sender<Event>,
    query_permits: HashMap<PublicKey, Arc<Semaphore>>,
    submitters: HashMap<Ticket, Waiting>,
    last_ticket: Ticket,
    lookups: Vec<(Lookup, OwnedSemaphorePermit)>,
    /// When the network was last asked how much has arrived.
    counted: Duration,
    /// When it is next asked how far the peers are.
    next_distances: Duration,
    stopping: bool,
}

impl<N: Network> EventLoop<N> {
    pub async fn start<K: ?Sized>(
        (signing, parts): (Signing, Parts<impl Store, N, impl Application, K>),
        screen: Screen,
        (submissions, requests): (mpsc::UnboundedReceiver<Submission>, mpsc::Receiver<Request>),
        events: broadcast::Sender<Event>,
    ) -> Result<Self, NodeError> {
        let Signing { key: signer, elsewhere } = signing;
        let Parts { committee, store, network, mut application, options, queue_space, .. } = parts;
        check_peers(&options.peers)?;
        let (key, has_snapshots) = (signer.public_key(), application.snapshots().is_some());
        let (archive, mut executor) = (Archive::new(store), Executor::new(application, key));
        let (policy, watched) = (screen.policy.clone(), executor.watched.clone());
        executor.policy = policy.clone();
        let loading = spawn_blocking(move || {
            let saved = archive.load(key, &committee, Scheme::Ed25519)?;
            let applied = executor.resume(&archive, &saved)?;
            Ok::<_, NodeError>((executor.peers(), archive, executor, saved, applied))
        });
        let (guests, archive, executor, saved, applied) =
            loading.await.map_err(|panic| NodeError::Internal(panic.to_string()))??;

        let origin = Instant::now();
        let nonce = std::hash::RandomState::new().hash_one(origin);
        let identity =
            Identity { signer, scheme: Scheme::Ed25519, options, has_snapshots, policy, nonce };
        let mut replica = Replica::new(identity, saved, applied, now(origin))?;
        guests.into_iter().for_each(|peers| replica.admit(peers));
        let network = Arc::new(network);
        let (finished, done) = mpsc::unbounded_channel();
        let meters = Arc::<Meters>::default();
        let workers = Workers::start(archive, executor, network.clone(), &meters, &finished)?;

        let (to_bulk, bulk) = mpsc::channel(QUEUED);
        let lanes = Lane::BULK.map(|lane| lanes::read(network.clone(), lane, to_bulk.clone()));
        Ok(Self {
            committees: watch::Sender::new((
                replica.committee().clone(),
                replica.lineage().clone(),
            )),
            replica,
            origin,
            log: Log::new(key),
            stopwatch: Stopwatch::new(meters.clone()),
            holding: Holding::new(queue_space),
            meters,
            network,
            signer: elsewhere,
            lanes: lanes.into_iter().collect(),
            probes: JoinSet::new(),
            screen,
            watched,
            workers,
            done,
            bulk,
            submissions,
            requests,
            events,
            query_permits: HashMap::new(),
            submitters: HashMap::new(),
            last_ticket: 0,
            lookups: Vec::new(),
            counted: Duration::ZERO,
            next_distances: Duration::ZERO,
            stopping: false,
        })
    }

    /// Runs until it is stopped or fails, and then lets go of everything.
    pub async fn run(mut self) -> Result<(), NodeError> {
        let outcome = self.turn().await;
        let Self {
            mut lanes,
            mut probes,
            workers,
            mut done,
            submissions,
            requests,
            submitters,
            ..
        } = self;
        drop((submissions, requests, submitters));
        lanes.shutdown().await;
        probes.shutdown().await;
        spawn_blocking(|| workers.stop()).await.ok();
        outcome?;
        std::iter::from_fn(|| done.try_recv().ok()).try_for_each(|done| done.map(drop))
    }

    async fn turn(&mut self) -> Result<(), NodeError> {
        // The first step gives the network its roster, before anything is heard from it.
        self.step()?;
        let timer = sleep_until(self.origin);
        // Most consensus frames are small, so a task of their own would cost more than their decoding.
        let network = self.network.clone();
        let listen = || cooperative(network.receive(Lane::Consensus));
        let urgent = listen();
        tokio::pin!(timer, urgent);
        while !self.replica.has_stopped() {
            tokio::select! {
                biased;
                Some(done) = self.done.recv() => self.handle(done?)?,
                incoming = &mut urgent => {
                    urgent.set(listen());
                    self.on_urgent(incoming)?;
                }
                Some((input, _)) = self.bulk.recv() => self.handle(input)?,
                Some(Ok(input)) = self.probes.join_next() => self.handle(input)?,
                Some(submission) = self.submissions.recv(), if !self.stopping => self.submit(submission)?,
                request = self.requests.recv(), if !self.stopping => self.on_request(request.unwrap_or(Request::Stop))?,
                () = &mut timer => {}
            }
            let mut bytes = 0;
            for _ in 0..QUEUED {
                let polled = poll_fn(|context| Poll::Ready(urgent.as_mut().poll(context))).await;
                let Poll::Ready(incoming) = polled else { break };
                urgent.set(listen());
                bytes += incoming.as_ref().map_or(0, lanes::bytes_of);
                self.on_urgent(incoming)?;
                if bytes >= QUEUED_BYTES {
                    break;
                }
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
        while let Some(Ok(input)) = self.probes.try_join_next() {
            self.handle(input)?;
        }
        for _ in 0..self.bulk.len() {
            let Ok((input, _)) = self.bulk.try_recv() else { break };
            self.handle(input)?;
        }
        self.take_submissions(REQUESTS_PER_STEP)?;
        for _ in 0..REQUESTS_PER_STEP {
            let Ok(request) = self.requests.try_recv() else { break };
            self.on_request(request)?;
        }
        Ok(())
    }

    fn handle(&mut self, input: Input) -> Result<(), NodeError> {
        self.replica.handle(now(self.origin), input)
    }

    fn on_urgent(&mut self, incoming: Option<Incoming>) -> Result<(), NodeError> {
        self.handle(lanes::decode(Lane::Consensus, incoming.ok_or(NodeError::NetworkClosed)?))
    }

    fn on_request(&mut self, request: Request) -> Result<(), NodeError> {
        match request {
            Request::Transaction(id, reply) => {
                _ = reply.send(self.replica.transaction(&id, self.origin.elapsed()));
            }
            Request::Barrier(submitter) => {
                let ticket = self.ticket(Waiting {
                    submitter,
                    accepted: None,
                    reservation: None,
                    in_queue: None,
                });
                self.handle(Input::Barrier(ticket))?;
            }
            Request::Status(reply) => _ = reply.send(self.replica.status(self.origin.elapsed())),
            Request::PendingChange(reply) => _ = reply.send(self.replica.pending_change()),
            Request::Counts(reply) => _ = reply.send(self.log.counts()),
            Request::Lookup(lookup, permit) => self.lookups.push((lookup, permit)),
            Request::Peers(change, reply) => match change.applied_to(self.replica.peers()) {
                Ok(peers) => {
                    self.handle(Input::Peers(peers))?;
                    reply.send(Ok(())).ok();
                }
                Err(refusal) => _ = reply.send(Err(refusal)),
            },
            Request::NextKey(key, reply) => {
                self.handle(Input::NextKey(key))?;
                reply.send(()).ok();
            }
            Request::Stop => {
                self.stopping = true;
                self.handle(Input::Stop)?;
            }
        }
        Ok(())
    }

    /// Stops once it has taken `most` transactions with ids, or as many submissions without.
    fn take_submissions(&mut self, mut most: usize) -> Result<(), NodeError> {
        while most > 0
            && let Ok(submission) = self.submissions.try_recv()
        {
            most = most.saturating_sub(submission.0.work());
            self.submit(submission)?;
        }
        Ok(())
    }

    fn submit(&mut self, (screened, waiting): Submission) -> Result<(), NodeError> {
        let ticket = self.ticket(waiting);
        self.handle(Input::Submit(ticket, screened))
    }

    fn on_intake(&mut self, intake: Intake) {
        match intake {
            Intake::Accepted(ticket) => {
                let Some(waiting) = self.submitters.get_mut(&ticket) else { return };
                // A policy's queue has its own bound, within which a high rank must always find room.
                waiting.reservation.take_if(|_| self.screen.policy.is_some());
                waiting.accepted.take().map(|accepted| accepted.send(()));
            }
            Intake::Check(check) => {
                let screen = self.screen.clone();
                self.probes.spawn_blocking(move || Input::Checked(screen.check(check)));
            }
            Intake::Watch(authors) => self.watched.set(authors),
        }
    }

    fn ticket(&mut self, waiting: Waiting) -> Ticket {
        self.last_ticket += 1;
        self.submitters.insert(self.last_ticket, waiting);
        self.last_ticket
    }

    fn ask_network(&mut self, now: Now) -> Result<(), NodeError> {
        if now.elapsed >= self.counted + COUNT_INTERVAL {
            self.counted = now.elapsed;
            for peer in self.query_permits.keys() {
                for lane in Lane::BULK {
                    let count = self.network.received(peer, lane);
                    self.replica.handle(now, Input::Received(*peer, lane, count))?;
                }
            }
        }
        if now.elapsed >= self.next_distances {
            self.next_distances = now.elapsed + DISTANCE_INTERVAL;
            for peer in self.query_permits.keys() {
                if let Some(distance) = self.network.distance(peer) {
                    self.replica.handle(now, Input::Distance(*peer, distance))?;
                }
            }
        }
        Ok(())
    }

    fn step(&mut self) -> Result<(), NodeError> {
        let now = now(self.origin);
        self.ask_network(now)?;
        self.replica.allow(self.holding.update(self.replica.held_bytes()));
        let outputs = self.replica.step(now)?;
        self.holding.update(self.replica.held_bytes());
        self.replica.take_intake().into_iter().for_each(|intake| self.on_intake(intake));
        for output in outputs {
            self.stopwatch.on_output(&output, now.elapsed);
            self.carry_out(output);
        }
        let view = (self.replica.committee().epoch(), self.replica.view());
        self.stopwatch.on_step(view, !self.submitters.is_empty(), now.elapsed);
        // After the step, so that the store has been given all that the prover speaks of.
        for (lookup, permit) in self.lookups.drain(..) {
            self.workers
                .write(Write::ThenRead(Read::Lookup(self.replica.prover(), lookup), permit));
        }
        Ok(())
    }

    fn carry_out(&mut self, output: Output) {
        match output {
            Output::Send(to, epoch, message) => lanes::send(&*self.network, &to, epoch, &message),
            Output::Write(items, sync) => self.workers.write(Write::Items(items, sync)),
            Output::Serve(peer, epoch, query) => {
                let permits = self.query_permits.get(&peer).cloned();
                if let Some(permit) = permits.and_then(|permits| permits.try_acquire_owned().ok()) {
                    self.workers.write(Write::ThenRead(Read::Query(peer, epoch, query), permit));
                }
            }
            Output::Execute(job) => self.workers.write(Write::ThenExecute(job)),
            Output::Task(task) => self.workers.assign(task),
            Output::Answer(ticket, outcome) => {
                if let Some(Waiting { submitter, reservation, in_queue, .. }) =
                    self.submitters.remove(&ticket)
                {
                    // First, so that the submitter finds the room free.
                    drop((reservation, in_queue));
                    submitter.send(outcome).ok();
                }
            }
            Output::Roster(roster) => {
                let permits = |key| (key, Arc::new(Semaphore::new(QUERIES_PER_PEER)));
                self.query_permits = roster.peers.iter().map(|peer| permits(peer.key)).collect();
                self.committees
                    .send_modify(|(_, lineage)| *lineage = self.replica.lineage().clone());
                self.network.update(roster);
            }
            Output::Probe(peer, address) => {
                let network = self.network.clone();
                self.probes.spawn(async move {
                    let has_answered = network.probe(&peer, &address).await;
                    Input::Probed(peer, address, has_answered)
                });
            }
            Output::Sign(id, request) => {
                let signer =
                    self.signer.clone().expect("only a key that is elsewhere is asked for");
                self.probes.spawn(async move {
                    let late = |_| Err(SignError::Unavailable("it gave no answer in time".into()));
                    Input::Signed(
                        id,
                        timeout(SIGNER_LIMIT, signer.sign(request)).await.unwrap_or_else(late),
                    )
                });
            }
            Output::Event(event) => {
                if let Event::EpochStarted { committee, .. } = &event {
                    self.committees
                        .send_replace((committee.clone(), self.replica.lineage().clone()));
                }
                let committee = self.committees.borrow().0.clone();
                self.log.write(&committee, self.replica.view(), self.origin.elapsed(), &event);
                self.events.send(event).ok();
            }
        }
    }
}

fn now(origin: Instant) -> Now {
    let wall = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
    Now { elapsed: origin.elapsed(), wall: Timestamp(wall.as_millis() as u64) }
}
