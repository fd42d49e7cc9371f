//! Starts a simulation, runs it, and gives its hosts work.

use std::collections::BTreeMap;
use std::time::Duration;

use super::state::Simulation;
use crate::api::{Application, Options, Peer};
use crate::committee::{Committee, CommitteeError, CommitteeSpec};
use crate::io::Input;
use crate::primitives::{Epoch, Height, Transactions, ValidatorIndex};
use crate::sim::adversary::Adversary;
use crate::sim::conduct::Conduct;
use crate::sim::forge::Forge;
use crate::sim::hasher::Hasher;
use crate::sim::host::Host;
use crate::sim::monitor::{ChainMonitor, SubmissionId, SubmissionMonitor, Violation, Way};
use crate::sim::reconfigurable::{NextCommittees, Reconfigurable};
use crate::sim::scheduler::Scheduler;
use crate::sim::setup::Setup;
use crate::sim::signing::{Signatures, validator};
use crate::sim::traffic::Traffic;

impl Simulation {
    /// Starts every host, with a [`Hasher`] as its application.
    ///
    /// # Errors
    /// If the committee is invalid.
    pub fn new(setup: Setup) -> Result<Self, CommitteeError> {
        Self::signing_as_set(setup, Hasher::default)
    }
}

impl<A: Application> Simulation<A> {
    /// Starts every host. `new_application` must give one that has applied nothing. After a crash,
    /// a host at random keeps its application or gets a new one and replays the chain.
    ///
    /// The application is treated as on a real node, but for tokio. Its gate and its policy are called,
    /// and validators sign with [`Signatures::Real`], so that proofs and evidence verify inside it.
    ///
    /// # Errors
    /// If the committee is invalid.
    pub fn with_application(
        setup: Setup,
        new_application: impl Fn() -> A + 'static,
    ) -> Result<Self, CommitteeError> {
        Self::signing_as_set(Setup { signatures: Signatures::Real, ..setup }, new_application)
    }

    /// For an application that is known to verify nothing.
    pub(crate) fn signing_as_set(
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
        let schedule = NextCommittees::default();
        let conduct = Conduct::shared(forge.signers.iter().map(|signer| signer.public_key()));
        let known = committee.size() + followers;
        let peer = |number| {
            let crate::Validator { name, key, address, .. } = validator(number, 1);
            Peer { name, key, address: Some(address) }
        };
        let options = Options { peers: (0..known).map(peer).collect(), ..options };
        let count = forge.signers.len() + twins.len();
        let host = |number: ValidatorIndex| {
            let application =
                Reconfigurable::new(new_application(), schedule.clone(), conduct.clone());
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
            scheduler: Scheduler::default(),
            links: vec![link; hosts.len() * hosts.len()],
            adversary: Adversary::new(hosts.len()),
            hosts,
            traffic: Traffic::default(),
            command_vote_delay: Duration::ZERO,
            clock_error: None,
            apart: None,
            chain: ChainMonitor::default(),
            signed: BTreeMap::new(),
            submissions: SubmissionMonitor::default(),
            copies: None,
            forge,
            first: committee,
            schedule,
            conduct,
            new_application: Box::new(new_application),
            violation: None,
            trace: trace.then(Vec::new),
        };
        (0..simulation.hosts()).for_each(|host| simulation.start(host));
        Ok(simulation)
    }

    /// Starts `host` from its disk if it is down, and calls off a crash that is yet to come.
    pub fn start(&mut self, host: usize) {
        if self.hosts[host].replica.as_ref().is_some_and(|replica| replica.is_leaving()) {
            self.crash(host);
        }
        self.hosts[host].actions_until_crash = None;
        if !self.is_up(host) {
            self.note(|| format!("host {host} starts"));
            let outcome = self.boot(host);
            self.stop_on_error(host, outcome);
        }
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
            let Some(due) = self.scheduler.next(end) else { return Ok(false) };
            self.dispatch(due);
        }
    }

    /// Gives `host` a submission, through its application's gate. One to a host that is down is answered as stopped.
    pub fn submit(&mut self, host: usize, transactions: Transactions) -> SubmissionId {
        self.ask(host, Some(transactions))
    }

    /// Makes `host` wait at a barrier. The receipt has the height that it then has applied.
    pub fn barrier(&mut self, host: usize) -> SubmissionId {
        self.ask(host, None)
    }

    fn ask(&mut self, host: usize, transactions: Option<Transactions>) -> SubmissionId {
        let committed = Height(self.chain().len() as u64);
        let Host { replica, screen, .. } = &self.hosts[host];
        let way = match replica {
            _ if transactions.is_none() => Way::Direct,
            _ if screen.policy.is_some() => Way::ById,
            Some(replica) if replica.forwards() => Way::Forwarded,
            _ => Way::Direct,
        };
        let id = self.submissions.note_submitted((host, way), transactions.clone(), committed);
        if !self.is_up(host) {
            self.submissions.note_crash(host, self.now());
            return id;
        }
        let ticket = id.0 as u64;
        match transactions.map(|all| screen.screen(all)).transpose() {
            Ok(all) => {
                let input = all.map_or(Input::Barrier(ticket), |all| Input::Submit(ticket, all));
                let outcome = self.feed(host, input);
                self.stop_on_error(host, outcome);
            }
            Err(refusal) => self.answer(host, id, Err(refusal)),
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
}
