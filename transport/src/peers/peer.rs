//! The task that keeps one connection to one peer, and runs their common shards on it.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::hash::{BuildHasher, RandomState};
use std::sync::Arc;
use std::sync::atomic::Ordering;
use std::time::Duration;

use futures_util::future::{join, join_all};
use quinn::Connection;
use rota_engine::{PublicKey, Shard};
use tokio::sync::{mpsc, watch};
use tokio::time::{sleep, sleep_until, timeout};

use crate::peers::dial::dial;
use crate::peers::messages::MessageStreams;
use crate::peers::monitor::Monitor;
use crate::peers::resolve::Resolver;
use crate::peers::rival::Rival;
use crate::peers::session::Session;
use crate::queues::limits::FLUSH_TIME;
use crate::quic::socket::canonical;
use crate::quic::tasks::Task;
use crate::state::context::Context;
use crate::state::peer_handle::{PeerHandle, Recent};
use crate::state::registry::Shards;
use crate::util::lock;
use crate::wire::failure::{Failure, FailureLog, GOODBYE};
use crate::wire::flow::Windows;
use crate::wire::hello::Hello;
use crate::wire::link::{Greeted, Link, greet};
use crate::wire::open::Open;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// Short, so that a peer that cannot dial is found within a second of its return.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A peer that does not know this node's key may learn of it with its next block.
const LONGEST_PAUSE_IF_UNKNOWN: Duration = Duration::from_secs(1);
/// Any other refusal costs both sides a whole handshake, and lasts until an operator acts.
const LONGEST_PAUSE_IF_REFUSED: Duration = Duration::from_secs(4);
/// A link that ends sooner does not reset the pause, so that a flapping peer costs little.
const STEADY_AFTER: Duration = Duration::from_secs(1);
/// The most connections from one peer that may wait for their hello.
const MAX_GREETINGS: usize = 4;

enum Outcome {
    Dialled(Result<Greeted, Failure>),
    Accepted(Result<Greeted, Failure>),
}

pub(crate) struct Peer {
    context: Arc<Context>,
    key: PublicKey,
    handle: Arc<PeerHandle>,
    instance: u64,
    /// The registry's shards, as last seen.
    shards: Shards,
    name: String,
    addresses: BTreeSet<String>,
    link: Option<Link>,
    rival: Option<Rival>,
    messages: Option<MessageStreams>,
    sessions: BTreeMap<Shard, Session>,
    dialling: Option<Task>,
    greetings: Vec<Task>,
    outcomes: mpsc::Sender<Outcome>,
    /// How long the next dial waits.
    pause: Duration,
    log: FailureLog,
    /// Lent to each dial in turn.
    resolver: Arc<tokio::sync::Mutex<Resolver>>,
    monitor: Monitor,
    /// Dropped last, once the link is closed.
    _running: watch::Receiver<()>,
}

impl Peer {
    /// The task runs for as long as the registry holds the returned contact.
    pub fn create(
        context: Arc<Context>,
        key: PublicKey,
    ) -> (Arc<PeerHandle>, impl Future<Output = ()>) {
        let (accepted, connections) = mpsc::channel(MAX_GREETINGS);
        let (outcomes, finished) = mpsc::channel(1);
        let handle = Arc::new(PeerHandle::new(accepted));
        let peer = Self {
            resolver: Arc::new(Resolver::new(context.local_addr).into()),
            monitor: Monitor::new(),
            _running: context.peer_tasks.subscribe(),
            context,
            key,
            handle: handle.clone(),
            instance: RandomState::new().hash_one(key),
            shards: Shards::new(),
            name: String::new(),
            addresses: BTreeSet::new(),
            link: None,
            rival: None,
            messages: None,
            sessions: BTreeMap::new(),
            dialling: None,
            greetings: Vec::new(),
            outcomes,
            pause: Duration::ZERO,
            log: FailureLog::default(),
        };
        (handle, peer.run(connections, finished))
    }

    async fn run(
        mut self,
        mut connections: mpsc::Receiver<Connection>,
        mut finished: mpsc::Receiver<Outcome>,
    ) {
        let mut registry = self.context.registry.subscribe();
        loop {
            let addresses = {
                let registry = registry.borrow_and_update();
                if registry.peers.get(&self.key).is_none_or(|it| !Arc::ptr_eq(it, &self.handle)) {
                    break;
                }
                let (name, addresses) = registry.listing(&self.key);
                (self.name, self.shards) = (name, registry.shards.clone());
                addresses
            };
            if self.sessions.values().any(Session::is_left) {
                // The hello that withdraws a shard must follow its last frames.
                self.flush_shards().await;
                self.sessions.retain(|_, session| !session.is_left());
                continue;
            }
            if addresses != self.addresses {
                (self.addresses, self.dialling, self.pause) = (addresses, None, Duration::ZERO);
            }
            self.update_messages();
            let refusals = self.update_sessions();
            refusals.iter().for_each(|failure| self.report(failure));
            if self.link.is_none() && self.dialling.is_none() && !self.addresses.is_empty() {
                self.start_dial();
            }
            let (next_check, is_linked) = (self.monitor.next_check(), self.link.is_some());
            let verdict = self.rival.as_ref().map(|rival| rival.deadline);
            let link_changed = async {
                match &mut self.link {
                    Some(link) => link.changed().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                biased;
                _ = registry.changed() => {}
                // This also reports refused shards again, so that one that was left out of the log shows.
                () = sleep_until(next_check), if is_linked => self.check_link(),
                () = sleep_until(verdict.unwrap_or(next_check)), if verdict.is_some() => self.judge_rival(),
                Some(connection) = connections.recv() => self.start_greeting(connection),
                Some(outcome) = finished.recv() => self.finish(outcome),
                changed = link_changed => if let Err(failure) = changed {
                    self.lose_link(&failure);
                    self.judge_rival();
                },
            }
        }
        let messages = join_all(self.messages.iter().map(|messages| messages.writer.flush()));
        let _ = join(self.flush_shards(), timeout(FLUSH_TIME, messages)).await;
    }

    async fn flush_shards(&self) {
        join_all(self.sessions.values().map(Session::flush_if_left)).await;
    }

    /// The side with the lower key picks the connection, by answering the other's hello on that
    /// one alone. So simultaneous dials never give two links, not even for a moment.
    fn decides(&self) -> bool {
        self.context.key < self.key
    }

    fn opening_hello(&self) -> Option<Hello> {
        (!self.decides()).then(|| hello(self.instance, &self.shards, &self.key, None))
    }

    fn start_dial(&mut self) {
        let (context, key, handle) = (self.context.clone(), self.key, self.handle.clone());
        let (addresses, resolver) = (self.addresses.clone(), self.resolver.clone());
        let (hello, pause, outcomes) = (self.opening_hello(), self.pause, self.outcomes.clone());
        self.dialling = Some(self.context.tasks.scoped(async move {
            sleep(pause).await;
            let attempt = async {
                let resolver = &mut *resolver.lock().await;
                greet(dial(&context, key, &handle, &addresses, resolver).await?, hello).await
            };
            let _ = outcomes.send(Outcome::Dialled(attempt.await)).await;
        }));
    }

    fn start_greeting(&mut self, connection: Connection) {
        self.greetings.retain(|task| !task.is_finished());
        if self.greetings.len() < MAX_GREETINGS {
            let (hello, outcomes) = (self.opening_hello(), self.outcomes.clone());
            self.greetings.push(self.context.tasks.scoped(async move {
                let _ = outcomes.send(Outcome::Accepted(greet(connection, hello).await)).await;
            }));
        }
    }

    fn finish(&mut self, outcome: Outcome) {
        if let Outcome::Dialled(result) = &outcome {
            self.dialling = None;
            self.lengthen_pause(result.as_ref().err());
        }
        match outcome {
            Outcome::Dialled(Ok(greeted)) | Outcome::Accepted(Ok(greeted)) => {
                self.consider(greeted)
            }
            Outcome::Accepted(Err(failure)) if !failure.is_refusal() => {}
            Outcome::Dialled(Err(failure)) | Outcome::Accepted(Err(failure)) => {
                self.report(&failure);
            }
        }
    }

    fn lengthen_pause(&mut self, failure: Option<&Failure>) {
        let longest = match failure {
            Some(Failure::KeyRefused) => LONGEST_PAUSE_IF_UNKNOWN,
            Some(failure) if failure.is_refusal() => LONGEST_PAUSE_IF_REFUSED,
            _ => LONGEST_PAUSE,
        };
        self.pause = (2 * self.pause).clamp(FIRST_PAUSE, longest);
    }

    /// Another instance than the link's has to wait until that one has failed to answer.
    fn consider(&mut self, greeted: Greeted) {
        let other =
            self.link.as_ref().filter(|link| link.theirs.instance != greeted.theirs.instance);
        match (other, &mut self.rival) {
            (None, _) => self.adopt(greeted),
            (Some(_), Some(rival)) => rival.greeted = greeted,
            (Some(link), None) => self.rival = Some(Rival::challenge(greeted, link)),
        }
    }

    fn judge_rival(&mut self) {
        let Some(rival) = self.rival.take() else { return };
        if !self.link.as_ref().is_some_and(|link| rival.is_twin_of(link)) {
            return self.adopt(rival.greeted);
        }
        let failure = Failure::Twin(canonical(rival.greeted.connection.remote_address()));
        failure.close(&rival.greeted.connection);
        self.report(&failure);
    }

    fn adopt(&mut self, greeted: Greeted) {
        let duplicate = self.link.as_ref().is_some_and(|link| {
            link.theirs.instance == greeted.theirs.instance
                && link.connection.close_reason().is_none()
        });
        if (duplicate && self.decides()) || greeted.connection.close_reason().is_some() {
            return greeted.connection.close(GOODBYE, &[]);
        }
        self.handle.version.store(greeted.version, Ordering::Relaxed);
        *lock(&self.handle.connection) = Some(greeted.connection.clone());
        self.messages = None;
        let (members, pool) = (self.context.registry.borrow().members, &self.context.window_pool);
        let windows = Windows::new(greeted.connection.clone(), members, pool.clone());
        self.link = Some(Link::new(&self.context.tasks, greeted, windows));
        self.monitor.restart();
        *lock(&self.handle.recent) = Recent::default();
        self.dialling = None;
    }

    fn check_link(&mut self) {
        let Some(link) = &self.link else { return };
        let backlog = self.context.registry.borrow().backlog(&self.key);
        let recent = self.monitor.check(&self.name, link.connection.stats(), backlog);
        *lock(&self.handle.recent) = recent;
        if let Err(failure) = link.lease.check((self.context.clock)()) {
            self.lose_link(&failure);
        }
    }

    fn lose_link(&mut self, failure: &Failure) {
        let Some(link) = self.link.take() else { return };
        failure.close(&link.connection);
        self.messages = None;
        *lock(&self.handle.connection) = None;
        if link.since.elapsed() > STEADY_AFTER {
            self.pause = Duration::ZERO;
        } else {
            self.lengthen_pause(Some(failure));
        }
        // The engine logs an ordinary loss.
        if failure.is_refusal() {
            self.report(failure);
        }
    }

    fn update_messages(&mut self) {
        let Some(link) = &mut self.link else { return };
        let messages = self.messages.get_or_insert_with(|| {
            MessageStreams::start(self.context.clone(), self.handle.clone(), &link.connection)
        });
        if let Some(stream) = link.messages.take() {
            messages.read(self.key, stream);
        }
    }

    /// Makes our hello and the sessions follow from the registry and the peer's hello.
    /// Returns why shards were refused.
    fn update_sessions(&mut self) -> Vec<Failure> {
        let mut earlier = std::mem::take(&mut self.sessions);
        let mut refusals = Vec::new();
        if let Some(link) = &mut self.link {
            let (tasks, key) = (&self.context.tasks, self.key);
            let shards = self.shards.values().filter(|one| one.peers.contains_key(&key)).count();
            link.windows.set_shards(shards);

            for (&shard, ours) in &self.shards {
                let Some(Open(offer)) = link.theirs.offers.get(&shard) else { continue };
                let (committee, shard_peer) = (&ours.roster.committee, ours.peers.get(&key));
                if offer.conflicts_with(committee) {
                    // Its terms come once it has seen our hello.
                    let difference = offer.terms.as_ref().map(|Open(it)| it.difference(committee));
                    refusals.extend(difference.map(|text| Failure::Mismatch(shard, text)));
                    // The peer may move on without seeing the conflict, and keep dead streams.
                    if let Some(shard_peer) = shard_peer.filter(|_| earlier.contains_key(&shard)) {
                        shard_peer.renew(self.context.next_serial());
                    }
                } else if shard_peer.is_some() && !offer.admits {
                    refusals.push(Failure::NotAdmitted(shard));
                } else if let Some(shard_peer) = shard_peer {
                    let connection = &link.connection;
                    let session = earlier
                        .remove(&shard)
                        .filter(|session| session.is_for(connection, shard_peer, offer.serial))
                        .unwrap_or_else(|| {
                            Session::start(
                                tasks,
                                connection,
                                ours,
                                shard_peer.clone(),
                                offer.serial,
                            )
                        });
                    self.sessions.insert(shard, session);
                }
            }
            let ours = hello(self.instance, &self.shards, &key, Some(&link.theirs));
            link.say(ours, &self.context.identity().session);

            for ((shard, lane), (label, stream)) in std::mem::take(&mut link.waiting) {
                let shard_peer = self.shards.get(&shard).and_then(|ours| ours.peers.get(&key));
                if shard_peer.is_none_or(|shard_peer| shard_peer.serial() != label.receiver_serial)
                {
                    continue;
                }
                match self.sessions.get_mut(&shard) {
                    Some(session) if session.their_serial == label.sender_serial => {
                        session.read(tasks, lane, stream);
                    }
                    _ => _ = link.waiting.insert((shard, lane), (label, stream)),
                }
            }
        }
        earlier.into_values().for_each(Session::end);
        refusals
    }

    fn report(&mut self, failure: &Failure) {
        self.log.report(Some(&self.name), self.addresses.first().map(String::as_str), failure);
    }
}

fn hello(instance: u64, shards: &Shards, peer: &PublicKey, theirs: Option<&Hello>) -> Hello {
    let committees = shards.values().map(|ours| {
        (&ours.roster.committee, ours.peers.get(peer).map(|shard_peer| shard_peer.serial()))
    });
    Hello::new(instance, committees, theirs)
}
