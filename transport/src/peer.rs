//! The task that keeps one connection to one peer, and runs their common shards on it.

use std::collections::{BTreeMap, BTreeSet};
use std::future::pending;
use std::hash::{BuildHasher, RandomState};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use quinn::Connection;
use rota_engine::{PublicKey, Shard};
use tokio::sync::mpsc;
use tokio::time::sleep;

use crate::dial::dial;
use crate::failure::{Failure, FailureLog, GOODBYE};
use crate::hello::Hello;
use crate::limits::stream_count;
use crate::link::{Greeted, Link, greet};
use crate::lock;
use crate::roster::{Contact, Context, Shards};
use crate::session::Session;
use crate::shard::Seat;
use crate::tasks::Task;

const FIRST_PAUSE: Duration = Duration::from_millis(25);
/// Short, so that a peer that cannot dial is found within a second of its return.
const LONGEST_PAUSE: Duration = Duration::from_millis(500);
/// A refusal costs both sides a whole handshake, and lasts until an operator acts.
const LONGEST_PAUSE_IF_REFUSED: Duration = Duration::from_secs(4);
/// How often a refused shard is reported again, so that a cause that was folded away still shows.
const REMINDER: Duration = Duration::from_secs(10);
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
    contact: Arc<Contact>,
    instance: u64,
    /// The roster's shards, as last seen.
    shards: Shards,
    link: Option<Link>,
    sessions: BTreeMap<Shard, Session>,
    dialling: Option<Task>,
    greetings: Vec<Task>,
    outcomes: mpsc::Sender<Outcome>,
    /// How long the next dial waits.
    pause: Duration,
    log: FailureLog,
}

impl Peer {
    /// The task runs for as long as the roster holds the returned contact.
    pub fn create(
        context: Arc<Context>,
        key: PublicKey,
    ) -> (Arc<Contact>, impl Future<Output = ()>) {
        let (accepted, connections) = mpsc::channel(MAX_GREETINGS);
        let (outcomes, finished) = mpsc::channel(1);
        let contact = Arc::new(Contact {
            accepted,
            connection: Mutex::default(),
            resolved: Mutex::default(),
        });
        let peer = Self {
            context,
            key,
            contact: contact.clone(),
            instance: RandomState::new().hash_one(key),
            shards: Shards::new(),
            link: None,
            sessions: BTreeMap::new(),
            dialling: None,
            greetings: Vec::new(),
            outcomes,
            pause: Duration::ZERO,
            log: FailureLog::default(),
        };
        (contact, peer.run(connections, finished))
    }

    async fn run(
        mut self,
        mut connections: mpsc::Receiver<Connection>,
        mut finished: mpsc::Receiver<Outcome>,
    ) {
        let mut roster = self.context.roster.subscribe();
        loop {
            self.shards = {
                let roster = roster.borrow_and_update();
                match roster.peers.get(&self.key) {
                    Some(contact) if Arc::ptr_eq(contact, &self.contact) => roster.shards.clone(),
                    _ => return,
                }
            };
            let refusals = self.update_sessions();
            refusals.iter().for_each(|failure| self.report(failure));
            if self.link.is_none() && self.dialling.is_none() {
                self.start_dial();
            }
            let link_changed = async {
                match &mut self.link {
                    Some(link) => link.changed().await,
                    None => pending().await,
                }
            };
            tokio::select! {
                _ = roster.changed() => {}
                () = sleep(REMINDER), if !refusals.is_empty() => {}
                Some(connection) = connections.recv() => self.start_greeting(connection),
                Some(outcome) = finished.recv() => self.finish(outcome),
                changed = link_changed => if let Err(failure) = changed {
                    self.lose_link(&failure);
                },
            }
        }
    }

    /// The side with the lower key picks the connection, by answering the other's hello on that
    /// one alone. So simultaneous dials never give two links, not even for a moment.
    fn decides(&self) -> bool {
        self.context.key < self.key
    }

    fn opening_hello(&self) -> Option<Hello> {
        (!self.decides()).then(|| Hello::new(self.instance, &self.shards, &self.key, None))
    }

    fn seats(&self) -> impl Iterator<Item = &Arc<Seat>> {
        self.shards.values().filter_map(|membership| membership.seats.get(&self.key))
    }

    fn start_dial(&mut self) {
        let (context, key, contact) = (self.context.clone(), self.key, self.contact.clone());
        let addresses: BTreeSet<_> = self.seats().map(|seat| seat.address.clone()).collect();
        let (hello, pause, outcomes) = (self.opening_hello(), self.pause, self.outcomes.clone());
        self.dialling = Some(self.context.tasks.scoped(async move {
            sleep(pause).await;
            let attempt =
                async { greet(dial(&context, key, &contact, &addresses).await?, hello).await };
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
            self.lengthen_pause(result.as_ref().is_err_and(Failure::is_refusal));
        }
        match outcome {
            Outcome::Dialled(Ok(greeted)) | Outcome::Accepted(Ok(greeted)) => self.adopt(greeted),
            Outcome::Accepted(Err(failure)) if !failure.is_refusal() => {}
            Outcome::Dialled(Err(failure)) | Outcome::Accepted(Err(failure)) => {
                self.report(&failure);
            }
        }
    }

    fn lengthen_pause(&mut self, refused: bool) {
        let longest = if refused { LONGEST_PAUSE_IF_REFUSED } else { LONGEST_PAUSE };
        self.pause = (2 * self.pause).clamp(FIRST_PAUSE, longest);
    }

    fn adopt(&mut self, greeted: Greeted) {
        let duplicate = self.link.as_ref().is_some_and(|link| {
            link.theirs.instance == greeted.theirs.instance
                && link.connection.close_reason().is_none()
        });
        if (duplicate && self.decides()) || greeted.connection.close_reason().is_some() {
            return greeted.connection.close(GOODBYE, &[]);
        }
        *lock(&self.contact.connection) = Some(greeted.connection.clone());
        self.link = Some(Link::new(&self.context.tasks, greeted));
        self.dialling = None;
    }

    fn lose_link(&mut self, failure: &Failure) {
        let Some(link) = self.link.take() else { return };
        failure.close(&link.connection);
        *lock(&self.contact.connection) = None;
        if link.since.elapsed() > STEADY_AFTER {
            self.pause = Duration::ZERO;
        } else {
            self.lengthen_pause(failure.is_refusal());
        }
        // The engine logs an ordinary loss.
        if failure.is_refusal() {
            self.report(failure);
        }
    }

    /// Makes our hello and the sessions follow from the roster and the peer's hello.
    /// Returns why shards were refused.
    fn update_sessions(&mut self) -> Vec<Failure> {
        let mut earlier = std::mem::take(&mut self.sessions);
        let mut refusals = Vec::new();
        if let Some(link) = &mut self.link {
            let (tasks, key) = (&self.context.tasks, self.key);
            let seats = self.shards.values().filter(|one| one.seats.contains_key(&key)).count();
            link.connection.set_max_concurrent_uni_streams(stream_count(seats).into());
            link.say(&Hello::new(self.instance, &self.shards, &key, Some(&link.theirs)));

            for (&shard, ours) in &self.shards {
                let Some(offer) = link.theirs.offers.get(&shard) else { continue };
                let seated = ours.seats.contains_key(&key);
                if offer.conflicts_with(&ours.committee) {
                    // Its terms come once it has seen our hello.
                    let difference = offer.terms.as_ref().map(|it| it.difference(&ours.committee));
                    refusals.extend(difference.map(|text| Failure::Mismatch(shard, text)));
                } else if seated && !offer.admits {
                    refusals.push(Failure::NotAdmitted(shard));
                } else if seated {
                    let connection = &link.connection;
                    let session = earlier
                        .remove(&shard)
                        .filter(|session| session.is_for(connection, ours, offer.serial))
                        .unwrap_or_else(|| {
                            Session::start(tasks, connection, ours.clone(), key, offer.serial)
                        });
                    self.sessions.insert(shard, session);
                }
            }

            for ((shard, lane), (label, stream)) in std::mem::take(&mut link.waiting) {
                if self.shards.get(&shard).is_none_or(|ours| ours.serial != label.receiver_serial) {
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
        let seat = self.seats().next().cloned();
        if let Some(seat) = seat {
            self.log.report(Some(&seat.name), &seat.address, failure);
        }
    }
}
