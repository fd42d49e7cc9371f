//! A committee under the caller's control.

use std::collections::BTreeMap;
use std::time::Duration;

use super::adversary::Adversary;
use super::agenda::Agenda;
use super::forge::Forge;
use super::governed::{Governed, Schedule};
use super::host::Host;
use super::monitor::{ChainMonitor, SignatureMonitor, SubmissionMonitor, Verdict};
use super::signing::validator;
use super::wire::Filter;
use super::{Hasher, Link, Machine, Outcome, Setup, Signatures, SubmissionId, Traffic, Violation};
use crate::api::{Application, Event, NodeError, Options, Peer, Status};
use crate::archive::Archive;
use crate::chain::{BlockSummary, Proof};
use crate::committee::{Committee, CommitteeError, CommitteeSpec};
use crate::io::Input;
use crate::primitives::{Epoch, Height, Members, Transactions, ValidatorIndex};

/// The shipped state machines of a whole committee, on a virtual clock, network and disk.
///
/// Host `i` runs validator `i` of the first committee; see [`Setup`] for the others. Methods panic
/// on a host that does not exist. Whatever the caller does, safety is checked as the run goes.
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
    pub(super) signed: BTreeMap<(ValidatorIndex, Epoch), SignatureMonitor>,
    pub(super) submissions: SubmissionMonitor,
    pub(super) first: Committee,
    pub(super) schedule: Schedule,
    links: Vec<Link>,
    pub(super) new_application: Box<dyn Fn() -> A>,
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
        let Setup { seed, mut spec, signatures, link, followers, strangers, options, twins, trace } =
            setup;
        spec.epoch = Epoch(0);
        for (number, member) in spec.validators.iter_mut().enumerate() {
            member.key = validator(number, 1).key;
        }
        let committee = Committee::new(spec)?;
        let forge = Forge::new(committee.clone(), followers + strangers, signatures);
        let schedule = Schedule::default();
        let known = committee.size() + followers;
        let peer = |number| {
            let crate::Validator { name, key, address, .. } = validator(number, 1);
            Peer { name, key, address: Some(address) }
        };
        let options = Options { peers: (0..known).map(peer).collect(), ..options };
        let count = forge.signers.len() + twins.len();
        let host = |number: ValidatorIndex| {
            let application = Governed { inner: new_application(), schedule: schedule.clone() };
            let key = forge.signers[number.get()].public_key();
            let mut host = Host::new(number, key, committee.clone(), application);
            // A twin would otherwise notice the other's signatures, and stop signing.
            host.options = options.clone();
            host.options.sign_without_record |= twins.contains(&number);
            host.linked = vec![false; count];
            host.bytes_sent = vec![[0; 3]; count];
            host
        };
        let numbers = (0..forge.signers.len() as u16).map(ValidatorIndex);
        let hosts: Vec<_> = numbers.chain(twins.iter().copied()).map(host).collect();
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
            signed: BTreeMap::new(),
            submissions: SubmissionMonitor::default(),
            forge,
            first: committee,
            schedule,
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
        self.ask(host, Some(transactions))
    }

    /// Makes `host` wait at a barrier. The receipt has the height that it then has applied.
    pub fn barrier(&mut self, host: usize) -> SubmissionId {
        self.ask(host, None)
    }

    fn ask(&mut self, host: usize, transactions: Option<Transactions>) -> SubmissionId {
        let committed = Height(self.chain().len() as u64);
        let id = self.submissions.note_submitted(host, transactions.clone(), committed);
        if self.is_up(host) {
            let ticket = id.0 as u64;
            let outcome = self.feed(
                host,
                transactions.map_or(Input::Barrier(ticket), |all| Input::Submit(ticket, all)),
            );
            self.stop_on_error(host, outcome);
        } else {
            self.submissions.note_crash(host, self.now());
        }
        id
    }

    /// Makes the applications name the committee after the last that was named, from the next few
    /// blocks on. `members` are hosts with their weights, and `change` may alter the settings.
    pub fn name_committee(
        &mut self,
        members: &[(usize, u64)],
        change: impl FnOnce(&mut CommitteeSpec),
    ) {
        self.note(|| format!("the next committee is to be {members:?}"));
        let mut schedule = self.schedule.lock().expect("a simulation runs on one thread");
        let mut spec = schedule.last().map_or(self.first.spec(), |(_, spec)| spec).clone();
        spec.epoch.0 += 1;
        spec.validators = members.iter().map(|(host, weight)| validator(*host, *weight)).collect();
        change(&mut spec);
        let applied = self.hosts.iter().map(|host| host.executor.application.last_applied().0);
        schedule.push((
            applied.chain([Height(self.chain().len() as u64)]).max().unwrap_or_default().next(),
            spec,
        ));
    }

    /// The settings of `host` from its next start on.
    pub fn options(&mut self, host: usize) -> &mut Options {
        &mut self.hosts[host].options
    }

    /// The committee file of `host` from its next start on.
    pub fn set_file(&mut self, host: usize, committee: Committee) {
        self.hosts[host].file = committee;
    }

    /// The proof that `host` gives of the commit at `height`, or with `of_result` of a result.
    ///
    /// # Errors
    /// If the host is down, or has pruned the block.
    pub fn proof(
        &self,
        host: usize,
        height: Height,
        since: Epoch,
        of_result: bool,
    ) -> Result<Option<Proof>, NodeError> {
        let Host { replica, archive, .. } = &self.hosts[host];
        let prove = if of_result { Archive::result_proof } else { Archive::commit_proof };
        prove(archive, &replica.as_ref().ok_or(NodeError::Stopped)?.prover(), height, since)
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

    /// The committee of the last committed block, or the one that it hands over to.
    pub fn committee(&self) -> &Committee {
        let epoch =
            self.chain.last().map(|last| last.epoch.0 + u64::from(last.state.end.is_some()));
        epoch.and_then(|epoch| self.forge.committee_of(Epoch(epoch))).unwrap_or(&self.first)
    }

    /// How many hosts there are.
    pub fn hosts(&self) -> usize {
        self.hosts.len()
    }

    /// The number of the key of `host`: its index in the first committee, if it is a member.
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
        &self.hosts[host].executor.application.inner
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

    pub(super) fn is_tracing(&self) -> bool {
        self.trace.is_some()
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
