//! A committee under the caller's control.

use std::time::Duration;

use super::adversary::Adversary;
use super::agenda::{Agenda, Happening};
use super::disk::Disk;
use super::forge::Forge;
use super::host::Host;
use super::monitor::{ChainMonitor, SignatureMonitor, SubmissionMonitor, Verdict};
use super::signing::secret_key;
use super::wire::Filter;
use super::{Hasher, Link, Machine, Outcome, Setup, Signatures, SubmissionId, Traffic, Violation};
use crate::archive::Archive;
use crate::execution::Executor;
use crate::replica::Input;
use crate::{
    Application, BlockSummary, Committee, CommitteeError, Event, Members, Signer, Status,
    Transactions, ValidatorIndex,
};

/// The shipped state machines of a whole committee, on a virtual clock, network and disk.
///
/// Host `i` runs validator `i`, and twins come after those. Methods panic on a host that does not
/// exist. Whatever the caller does, safety is checked as the run goes.
pub struct Simulation<A = Hasher> {
    pub(crate) forge: Forge,
    pub(crate) filter: Option<Filter>,
    /// Validators that may do anything. They are not checked, and may be accused.
    pub(crate) faulty: Members,
    pub(super) signatures: Signatures,
    pub(super) rng: fastrand::Rng,
    pub(super) agenda: Agenda,
    pub(super) hosts: Vec<Host<A>>,
    pub(super) adversary: Adversary,
    pub(super) traffic: Traffic,
    /// How long the votes that would put a command in force are held up.
    pub(super) ambush: Duration,
    pub(super) chain: ChainMonitor,
    pub(super) signed: Vec<SignatureMonitor>,
    pub(super) submissions: SubmissionMonitor,
    links: Vec<Link>,
    new_application: Box<dyn Fn() -> A>,
    violation: Option<Violation>,
    trace: Option<Vec<String>>,
}

impl Simulation {
    /// Starts every host, with a [`Hasher`] as its application.
    ///
    /// # Errors
    /// If the committee is invalid.
    pub fn new(setup: Setup) -> Result<Self, CommitteeError> {
        Self::with_application(setup, Hasher::default)
    }
}

impl<A: Application> Simulation<A> {
    /// Starts every host. `new_application` must give one that has applied nothing. After a crash,
    /// a host at random keeps its application or gets a new one and replays the chain.
    ///
    /// # Errors
    /// If the committee is invalid.
    pub fn with_application(
        setup: Setup,
        new_application: impl Fn() -> A + 'static,
    ) -> Result<Self, CommitteeError> {
        let Setup { seed, mut spec, signatures, link, twins, trace } = setup;
        for (index, validator) in spec.validators.iter_mut().enumerate() {
            validator.key = secret_key(index).public_key();
        }
        let committee = Committee::new(spec)?;
        let host = |me| {
            let archive = Archive { store: Disk::default(), committee: committee.clone() };
            Host::new(archive, Executor { application: new_application(), me })
        };
        let hosts: Vec<_> = committee.indexes().chain(twins.iter().copied()).map(host).collect();
        let mut simulation = Self {
            filter: None,
            faulty: twins.into_iter().collect(),
            signatures,
            rng: fastrand::Rng::with_seed(seed),
            agenda: Agenda::default(),
            links: vec![link; hosts.len() * hosts.len()],
            adversary: Adversary::new(hosts.len()),
            hosts,
            traffic: Traffic::default(),
            ambush: Duration::ZERO,
            chain: ChainMonitor::default(),
            signed: vec![SignatureMonitor::default(); committee.size()],
            submissions: SubmissionMonitor::default(),
            forge: Forge::new(committee, signatures),
            new_application: Box::new(new_application),
            violation: None,
            trace: trace.then(Vec::new),
        };
        (0..simulation.hosts()).for_each(|host| simulation.start(host));
        Ok(simulation)
    }

    /// Runs for `duration` of virtual time.
    ///
    /// # Errors
    /// The first promise that the run has broken.
    pub fn run_for(&mut self, duration: Duration) -> Result<(), Violation> {
        self.run_until(duration, |_| false).map(drop)
    }

    /// Runs until `done`, which is asked after everything that happens, but for at most `limit`.
    /// Tells whether it was done.
    ///
    /// # Errors
    /// The first promise that the run has broken.
    pub fn run_until(
        &mut self,
        limit: Duration,
        mut done: impl FnMut(&Self) -> bool,
    ) -> Result<bool, Violation> {
        let end = self.now() + limit;
        loop {
            if let Some(violation) = &self.violation {
                return Err(violation.clone());
            }
            if done(self) {
                return Ok(true);
            }
            let Some(due) = self.agenda.next(end) else { return Ok(false) };
            self.dispatch(due);
        }
    }

    /// Gives `host` a submission. One to a host that is down is answered as stopped.
    pub fn submit(&mut self, host: usize, transactions: Transactions) -> SubmissionId {
        let id = self.submissions.note_submitted(host, transactions.clone());
        if self.is_up(host) {
            let outcome = self.feed(host, Input::Submit(id.0 as u64, transactions));
            self.stop_on_error(host, outcome);
        } else {
            self.submissions.note_crash(host, self.now());
        }
        id
    }

    /// Cuts the power of `host`. Any part of what it had not synced is lost.
    pub fn crash(&mut self, index: usize) {
        let host = &mut self.hosts[index];
        host.fuse = None;
        if host.replica.take().is_none() {
            return;
        }
        host.boot += 1;
        host.frozen_until = Duration::ZERO;
        let rng = &mut self.rng;
        host.archive
            .store
            .crash(|unsynced| if rng.bool() { 0 } else { rng.u32(..=unsynced as u32) as usize });
        if rng.bool() {
            host.executor.application = (self.new_application)();
        }
        self.note(|| format!("host {index} crashes"));
        self.submissions.note_crash(index, self.now());
        self.announce_links(index, false);
    }

    /// Makes `host` crash in place of a write or a send, once it has made `actions` more of them.
    pub fn crash_after(&mut self, host: usize, actions: usize) {
        self.hosts[host].fuse = Some(actions);
    }

    /// Starts `host` from its disk if it is down, and calls off a crash that is yet to come.
    pub fn start(&mut self, host: usize) {
        self.hosts[host].fuse = None;
        if !self.is_up(host) {
            self.note(|| format!("host {host} starts"));
            let outcome = self.boot(host);
            self.stop_on_error(host, outcome);
            self.announce_links(host, true);
        }
    }

    /// Stops `host` for `duration` as SIGSTOP would: its links stay up and its messages wait.
    pub fn freeze(&mut self, host: usize, duration: Duration) {
        self.note(|| format!("host {host} freezes for {duration:?}"));
        self.hosts[host].frozen_until = self.now() + duration;
        self.schedule(host, self.now() + duration, Happening::Step);
    }

    /// The link from one host to another.
    pub fn link(&mut self, from: usize, to: usize) -> &mut Link {
        &mut self.links[from * self.hosts.len() + to]
    }

    /// Changes every link. `change` gets the sending host, the receiving host and their link.
    pub fn change_links(&mut self, mut change: impl FnMut(usize, usize, &mut Link)) {
        let hosts = self.hosts.len();
        for (place, link) in self.links.iter_mut().enumerate() {
            change(place / hosts, place % hosts, link);
        }
    }

    /// The machine of `host`.
    pub fn machine(&mut self, host: usize) -> &mut Machine {
        &mut self.hosts[host].machine
    }

    /// The time since the start.
    pub fn now(&self) -> Duration {
        self.agenda.now
    }

    /// The committee, with the simulator's keys.
    pub fn committee(&self) -> &Committee {
        &self.forge.committee
    }

    /// How many hosts there are.
    pub fn hosts(&self) -> usize {
        self.hosts.len()
    }

    /// The validator that `host` runs.
    pub fn validator(&self, host: usize) -> ValidatorIndex {
        self.hosts[host].validator
    }

    /// Whether `host` is running.
    pub fn is_up(&self, host: usize) -> bool {
        self.hosts[host].replica.is_some()
    }

    /// The status of `host`, if it is running.
    pub fn status(&self, host: usize) -> Option<Status> {
        self.hosts[host].replica.as_ref().map(|replica| replica.status(self.now()))
    }

    /// The application of `host`.
    pub fn application(&self, host: usize) -> &A {
        &self.hosts[host].executor.application
    }

    /// Every event of `host` and its time, across restarts.
    pub fn events(&self, host: usize) -> &[(Duration, Event)] {
        &self.hosts[host].events
    }

    /// Every block that an honest host has committed.
    pub fn chain(&self) -> &[BlockSummary] {
        &self.chain.summaries
    }

    /// The answer to a submission, once it has one.
    pub fn outcome(&self, submission: SubmissionId) -> Option<&Outcome> {
        self.submissions.outcome(submission)
    }

    /// What has been sent so far.
    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// The lines of the trace, if the [`Setup`] asked for one.
    pub fn trace(&self) -> &[String] {
        self.trace.as_deref().unwrap_or_default()
    }

    pub(super) fn is_honest(&self, host: usize) -> bool {
        !self.faulty.contains(self.hosts[host].validator)
    }

    pub(super) fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:10.3} ms  {}", self.agenda.now.as_secs_f64() * 1e3, line()));
        }
    }

    /// Records the first violation by an honest host.
    pub(super) fn judge(&mut self, host: usize, verdict: Verdict) {
        if let Err((property, detail)) = verdict
            && self.is_honest(host)
        {
            let (at, detail) = (self.now(), format!("host {host}: {detail}"));
            self.violation.get_or_insert(Violation { property, at, detail });
        }
    }
}
