//! A simulation with clients, a record of what was sent, and words for waiting.

use std::cell::RefCell;
use std::ops::{Deref, DerefMut};
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use super::ms;
use crate::api::{Application, Event, Status};
use crate::chain::{DummyReason, Standing};
use crate::committee::Timing;
use crate::io::Message;
use crate::primitives::{Transactions, View};
use crate::sim::{Hasher, Setup, Simulation, SubmissionId};
use crate::types::{Block, BlockRef};

/// The one-way delay of every link, unless a scenario changes it.
pub const DELAY: Duration = ms(25);
/// How much virtual time a wait may take.
const PATIENCE: Duration = Duration::from_secs(600);

/// A message on its way to one host, whether or not it arrived.
#[derive(Clone, Debug)]
pub struct Sent {
    pub at: Duration,
    pub from: usize,
    pub to: usize,
    pub message: Message,
}

impl Sent {
    pub fn proposal(&self) -> Option<&Arc<Block>> {
        if let Message::Proposal(proposal) = &self.message { Some(&proposal.block) } else { None }
    }

    pub fn vote(&self) -> Option<BlockRef> {
        if let Message::Vote(vote) = &self.message { Some(vote.block) } else { None }
    }
}

pub struct Run<A = Hasher> {
    simulation: Simulation<A>,
    /// What was sent since the last happening, and has yet to be given its time.
    fresh: Rc<RefCell<Vec<(usize, usize, Message)>>>,
    pub sent: Vec<Sent>,
    /// How often every running host gets a transaction that is like no other.
    pub load: Option<Duration>,
    next_load: Duration,
    pub submitted: Vec<SubmissionId>,
    /// When each of those was made.
    submitted_at: Vec<Duration>,
}

/// Unless `setup` has another interval than the default, an empty block comes twice a second, so that
/// there are always commits to wait for.
pub fn brisk(mut setup: Setup) -> Setup {
    if setup.spec.timing.idle_interval == Timing::default().idle_interval {
        setup.spec.timing.idle_interval = ms(500);
    }
    setup
}

impl Run {
    /// With no clients, on a [`brisk`] chain.
    pub fn idle(setup: Setup) -> Self {
        Self::of(Simulation::new(brisk(setup)).unwrap())
    }

    /// With enough clients that no leader ever waits for a transaction.
    pub fn loaded(setup: Setup) -> Self {
        Self { load: Some(setup.link.delay), ..Self::idle(setup) }
    }
}

impl<A: Application> Run<A> {
    pub fn of(simulation: Simulation<A>) -> Self {
        let (fresh, sent, load, next_load, submitted, submitted_at) = Default::default();
        let mut run = Self { simulation, fresh, sent, load, next_load, submitted, submitted_at };
        run.heal();
        run
    }

    /// From now on `fate` loses a message, or gives what to add to its delay.
    pub fn meddle(
        &mut self,
        mut fate: impl FnMut(usize, usize, &Message) -> Option<Duration> + 'static,
    ) {
        let fresh = self.fresh.clone();
        self.simulation.filter = Some(Box::new(move |from, to, message| {
            fresh.borrow_mut().push((from, to, message.clone()));
            fate(from, to, message)
        }));
    }

    pub fn lose(&mut self, mut is_lost: impl FnMut(usize, usize, &Message) -> bool + 'static) {
        self.meddle(move |from, to, message| (!is_lost(from, to, message)).then_some(ms(0)));
    }

    /// Delivers everything again. No host is told, and what was lost stays lost.
    pub fn heal(&mut self) {
        self.lose(|_, _, _| false);
    }

    pub fn pass(&mut self, duration: Duration) {
        self.advance(duration, |_, _| false);
    }

    #[track_caller]
    pub fn until(&mut self, mut done: impl FnMut(&Simulation<A>) -> bool) {
        assert!(self.advance(PATIENCE, |simulation, _| done(simulation)), "it never happened");
    }

    /// Runs until a block that is `wanted` is proposed.
    #[track_caller]
    pub fn until_proposed(&mut self, wanted: impl Fn(&Block) -> bool) -> Arc<Block> {
        let mut found = None;
        self.advance(PATIENCE, |_, sent| {
            found = sent.iter().filter_map(Sent::proposal).find(|block| wanted(block)).cloned();
            found.is_some()
        });
        found.expect("it was never proposed")
    }

    /// Runs until the chain is `blocks` longer on every running host, and tells how long it took.
    #[track_caller]
    pub fn commit(&mut self, blocks: usize) -> Duration {
        let (start, height) = (self.now(), self.chain().len() + blocks);
        self.until(|simulation| {
            let mut running = (0..simulation.hosts()).filter_map(|host| simulation.status(host));
            simulation.chain().len() >= height && running.all(|one| one.height.0 >= height as u64)
        });
        self.now() - start
    }

    /// As [`commit`](Self::commit), on these hosts alone.
    #[track_caller]
    pub fn commit_on(&mut self, hosts: &[usize], blocks: usize) {
        let height = (self.chain().len() + blocks) as u64;
        self.until(|simulation| {
            hosts.iter().all(|host| simulation.status(*host).unwrap().height.0 >= height)
        });
    }

    fn advance(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&Simulation<A>, &[Sent]) -> bool,
    ) -> bool {
        let end = self.now() + limit;
        loop {
            let stop = self.submit_load().min(end);
            let Self { simulation, fresh, sent, .. } = self;
            let outcome = simulation.run_until(stop - simulation.now(), |simulation| {
                let (at, known, mut fresh) = (simulation.now(), sent.len(), fresh.borrow_mut());
                sent.extend(fresh.drain(..).map(|(from, to, message)| Sent {
                    at,
                    from,
                    to,
                    message,
                }));
                done(simulation, &sent[known..])
            });
            let is_done = outcome.unwrap();
            if is_done || stop == end {
                return is_done;
            }
        }
    }

    /// Tells when more is due.
    fn submit_load(&mut self) -> Duration {
        let Some(period) = self.load else { return Duration::MAX };
        if self.now() >= self.next_load {
            self.next_load = self.now() + period;
            for host in self.running() {
                let number = (self.submitted.len() as u64).to_le_bytes();
                let id = self.simulation.submit(host, Transactions::new([&number[..]]).unwrap());
                self.submitted.push(id);
                self.submitted_at.push(self.simulation.now());
            }
        }
        self.next_load
    }

    /// How long a write through `host` takes, which must succeed.
    #[track_caller]
    pub fn write(&mut self, host: usize, transactions: Transactions) -> Duration {
        let (start, id) = (self.now(), self.submit(host, transactions));
        self.until(|simulation| simulation.outcome(id).is_some());
        assert!(self.outcome(id).unwrap().1.is_ok());
        self.now() - start
    }

    /// How long the load's submissions from the `first` on have waited, of those that have a receipt.
    pub fn waits(&self, first: usize) -> Vec<Duration> {
        let wait = |(id, at): (&SubmissionId, &Duration)| match self.outcome(*id)? {
            (answered, Ok(_)) => Some(*answered - *at),
            _ => None,
        };
        self.submitted.iter().zip(&self.submitted_at).skip(first).filter_map(wait).collect()
    }

    pub fn running(&self) -> Vec<usize> {
        (0..self.hosts()).filter(|host| self.is_up(*host)).collect()
    }

    #[track_caller]
    pub fn status_of(&self, host: usize) -> Status {
        self.status(host).expect("the host is down")
    }

    /// The standings at the height of `host`.
    pub fn standings(&self, host: usize) -> Vec<Standing> {
        self.status_of(host).validators.iter().map(|one| one.standing).collect()
    }

    /// Who is suspended at the height of `host`.
    pub fn suspended(&self, host: usize) -> Vec<usize> {
        let standings = self.standings(host);
        (0..standings.len()).filter(|one| standings[*one].suspended).collect()
    }

    /// When `host` gave up on which view.
    pub fn timeouts(&self, host: usize) -> Vec<(Duration, View)> {
        let timeout = |(at, event): &(Duration, Event)| match event {
            Event::ViewTimedOut { view, .. } => Some((*at, *view)),
            _ => None,
        };
        self.events(host).iter().filter_map(timeout).collect()
    }

    /// Whom the chain blames for a missed turn, each once.
    pub fn blamed(&self) -> Vec<usize> {
        let dummies = self.chain().iter().flat_map(|block| &block.dummies);
        let missed = dummies.filter(|dummy| dummy.reason == DummyReason::Missed);
        let leaders: crate::Members = missed.map(|dummy| dummy.leader).collect();
        leaders.iter().map(|leader| leader.get()).collect()
    }

    /// Hands over to `hosts` with equal weights, and runs until the block that does so is committed.
    #[track_caller]
    pub fn hand_over(&mut self, hosts: &[usize], change: impl FnOnce(&mut crate::CommitteeSpec)) {
        let epoch = self.committee().epoch();
        self.name_committee(&hosts.iter().map(|host| (*host, 1)).collect::<Vec<_>>(), change);
        self.until(|simulation| simulation.committee().epoch() > epoch);
    }

    /// How many events of `host` are `wanted`.
    pub fn count(&self, host: usize, wanted: impl Fn(&Event) -> bool) -> usize {
        self.events(host).iter().filter(|(_, event)| wanted(event)).count()
    }

    /// Runs until `command` is committed on every running host.
    #[track_caller]
    pub fn until_committed(&mut self, command: crate::Command) {
        let mut seen = self.chain().len();
        self.until(|simulation| {
            let new = &simulation.chain()[std::mem::replace(&mut seen, simulation.chain().len())..];
            new.iter().any(|block| block.commands.contains(&command))
        });
        self.commit(0);
    }
}

impl<A> Deref for Run<A> {
    type Target = Simulation<A>;

    fn deref(&self) -> &Simulation<A> {
        &self.simulation
    }
}

impl<A> DerefMut for Run<A> {
    fn deref_mut(&mut self) -> &mut Simulation<A> {
        &mut self.simulation
    }
}
