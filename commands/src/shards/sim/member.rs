//! One shard of a simulated network: the engine's simulation, and a relay for each of its hosts.

use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::time::Duration;

use super::dice::Dice;
use super::monitor::{Failure, Monitor, Watched};
use crate::shards::ShardApplication;
use crate::shards::chain::{Feed, RELAYING, Wrapper};
use crate::shards::model::limits::RESERVED_KIND;
use crate::shards::model::{Charter, Genesis, pack, sign};
use crate::shards::relay::{Note, Output, Relay};
use crate::sim::{Setup, Simulation, SubmissionId, secret_key};
use crate::{BoxError, Options, PublicKey, SecretKey, Shard, Signer, Transaction, Transactions};

pub type Maker<A> = Rc<dyn Fn(Shard) -> A>;

/// What one host's relay has done.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct Cost {
    /// The notes that it has sent to other shards.
    pub notes: u64,
    /// Their size.
    pub note_bytes: u64,
    /// The transactions that it has submitted.
    pub transactions: u64,
    /// Their size.
    pub transaction_bytes: u64,
}

/// A note on its way to a host of some shard.
#[derive(Clone)]
pub struct Posted {
    pub from: (Shard, PublicKey),
    pub to: (Shard, PublicKey),
    pub note: Note,
}

pub struct Seat {
    pub key: Arc<SecretKey>,
    /// None while the host is down.
    relay: Option<Relay>,
    pub is_faulty: bool,
    pub cost: Cost,
}

pub struct Member<A> {
    pub simulation: Simulation<Wrapper<Watched<A>>>,
    pub seats: Vec<Seat>,
    /// When it began, by the network's clock.
    pub start: Duration,
    /// By the time of arrival, and then in order.
    pub inbox: BTreeMap<(Duration, u64), Posted>,
    /// What its relays have sent and when, until the network takes it.
    pub sent: Vec<(Duration, Posted)>,
    /// Submissions to honest hosts that may have no answer yet.
    pub open: Vec<(usize, SubmissionId)>,
    /// Whether some host's lanes have changed, and whether its outlook has.
    changed: Arc<AtomicBool>,
    pub has_news: Arc<AtomicBool>,
    pub shard: Shard,
    options: Options,
    pub dice: Dice,
}

impl<A: ShardApplication> Member<A> {
    pub fn new(
        setup: Setup,
        (genesis, charter): (Genesis, Option<Arc<Charter>>),
        (make, monitor): (Maker<A>, Monitor),
        start: Duration,
    ) -> Result<Self, Failure> {
        let (shard, options, dice) =
            (setup.spec.shard, setup.options.clone(), Dice::new(setup.seed));
        let (changed, has_news) = <(Arc<AtomicBool>, Arc<AtomicBool>)>::default();
        let flags = (changed.clone(), has_news.clone());
        let wake = Arc::new(move |is_news: bool| {
            flags.0.store(true, Relaxed);
            flags.1.fetch_or(is_news, Relaxed);
        });
        let spec = setup.spec.clone();
        let new = move || {
            let application = Watched::new(make(shard), shard, monitor.clone());
            Wrapper::new(application, genesis.clone(), (shard, charter.clone()), wake.clone())
                .expect("a new application has stored nothing")
        };
        let mut simulation = Simulation::with_application(setup, new)
            .map_err(|error| Failure::Setup(error.to_string()))?;
        let hosts = simulation.hosts();
        let seat = |host| {
            simulation.machine(host).clock_skew = start.as_millis() as i64;
            let key = Arc::new(secret_key(simulation.validator(host).get()));
            Seat { key, relay: None, is_faulty: false, cost: Cost::default() }
        };
        let seats: Vec<_> = (0..hosts).map(seat).collect();
        let mut members = spec.validators.iter().zip(&seats);
        if !members.all(|(member, seat)| member.key == seat.key.public_key()) {
            return Err(Failure::Setup(format!(
                "shard {shard} must begin with hosts 0, 1, and so on"
            )));
        }
        let (inbox, sent, open) = Default::default();
        Ok(Self {
            simulation,
            seats,
            start,
            inbox,
            sent,
            open,
            changed,
            has_news,
            shard,
            options,
            dice,
        })
    }

    pub fn feed(&self, host: usize) -> &Feed {
        &self.simulation.application(host).feed
    }

    /// Forgets all that a host's relay held.
    pub fn reset_relay(&mut self, host: usize) {
        self.seats[host].relay = None;
    }

    /// Runs until `end`, by the network's clock.
    pub fn run(&mut self, end: Duration) -> Result<(), Failure> {
        loop {
            let now = self.start + self.simulation.now();
            self.step(now).map_err(|error| Failure::Setup(error.to_string()))?;
            let relays = self.seats.iter().filter_map(|seat| seat.relay.as_ref());
            let arrival = self.inbox.first_key_value().map(|((at, _), _)| *at);
            let next = relays.map(Relay::next_wake).chain(arrival).fold(end, Ord::min);
            let changed = &self.changed;
            let outcome =
                self.simulation.run_until(next.saturating_sub(now), |_| changed.load(Relaxed));
            let is_cut_short =
                outcome.map_err(|violation| Failure::Engine(self.shard, violation))?;
            if !is_cut_short && now >= end {
                return Ok(());
            }
        }
    }

    fn step(&mut self, now: Duration) -> Result<(), BoxError> {
        let has_changed = self.changed.swap(false, Relaxed);
        for host in 0..self.seats.len() {
            let (feed, seat) = (&self.simulation.application(host).feed, &mut self.seats[host]);
            match &mut seat.relay {
                _ if !self.simulation.is_up(host) => seat.relay = None,
                Some(relay) if has_changed => relay.on_update(now, feed.take()),
                Some(_) => {}
                None => {
                    feed.take();
                    let relay =
                        Relay::new(seat.key.public_key(), self.options.clone(), feed.all(), now);
                    seat.relay = Some(relay);
                }
            }
            seat.relay.iter_mut().for_each(|relay| relay.on_time(now));
        }
        while let Some(due) = self.inbox.first_entry().filter(|due| due.key().0 <= now) {
            let Posted { from, to: (_, key), note } = due.remove();
            let Some(host) = self.seats.iter().position(|seat| seat.key.public_key() == key) else {
                continue;
            };
            if self.seats[host].is_faulty {
                self.submit_forgery(host, &note)?;
            }
            if let Some(relay) = &mut self.seats[host].relay {
                relay.on_note(now, from, note);
            }
        }
        for host in 0..self.seats.len() {
            while let Some(outputs) =
                self.seats[host].relay.as_mut().map(Relay::outputs).filter(|it| !it.is_empty())
            {
                outputs.into_iter().try_for_each(|output| self.carry_out(host, now, output))?;
            }
        }
        Ok(())
    }

    fn carry_out(&mut self, host: usize, now: Duration, output: Output) -> Result<(), BoxError> {
        // A faulty relay drops half of what it should do, and repeats some of the rest.
        let is_faulty = self.seats[host].is_faulty;
        let copies = if is_faulty { [0, 0, 1, 3][self.dice.below(4)] } else { 1 };
        match output {
            Output::Send { from, to, key, note } => {
                if is_faulty && matches!(note, Note::Share(..)) {
                    self.send_forgery(host, now, to)?;
                }
                (0..copies).for_each(|_| self.send(host, now, (from, to, key), note.clone()));
            }
            Output::Submit(_, bytes) => (0..copies).for_each(|_| self.submit_arrival(host, &bytes)),
            Output::Sign(own, root) => {
                let Seat { key, relay, .. } = &mut self.seats[host];
                let signature = sign(&**key, &own, root).ok().filter(|_| copies > 0);
                relay.iter_mut().for_each(|relay| relay.on_signature(&own, root, signature));
            }
            Output::Prove(wanted) => {
                let proof = self.simulation.proof(host, wanted.height, wanted.epoch, false);
                if let Some((relay, proof)) =
                    self.seats[host].relay.as_mut().zip(proof.ok().flatten())
                {
                    relay.on_proof(wanted, &proof);
                }
            }
        }
        Ok(())
    }

    pub fn send(&mut self, host: usize, now: Duration, way: (Shard, Shard, PublicKey), note: Note) {
        let (Seat { key, cost, .. }, (from, to, receiver)) = (&mut self.seats[host], way);
        cost.notes += 1;
        cost.note_bytes += pack(&(0u8, from, to, &note)).len() as u64;
        self.sent.push((now, Posted { from: (from, key.public_key()), to: (to, receiver), note }));
    }

    pub fn submit(&mut self, host: usize, transactions: Transactions) -> SubmissionId {
        let id = self.simulation.submit(host, transactions);
        self.open.extend((!self.seats[host].is_faulty).then_some((host, id)));
        id
    }

    pub fn submit_arrival(&mut self, host: usize, bytes: &[u8]) {
        let cost = &mut self.seats[host].cost;
        cost.transactions += 1;
        cost.transaction_bytes += bytes.len() as u64;
        if let Ok(transactions) = Transactions::new([Transaction { kind: RESERVED_KIND, bytes }]) {
            RELAYING.sync_scope((), || self.submit(host, transactions));
        }
    }
}
