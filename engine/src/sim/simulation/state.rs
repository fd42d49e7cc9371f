//! What a simulation consists of, and how it is read.

use std::collections::BTreeMap;
use std::time::Duration;

use crate::api::{Application, Event, NodeError, Options, Status, TransactionStatus};
use crate::archive::Archive;
use crate::chain::{BlockSummary, Proof};
use crate::committee::Committee;
use crate::primitives::{Digest, Epoch, Height, Members, Timestamp, ValidatorIndex};
use crate::sim::adversary::Adversary;
use crate::sim::conduct::SharedConduct;
use crate::sim::forge::Forge;
use crate::sim::hasher::Hasher;
use crate::sim::host::{Host, START};
use crate::sim::monitor::{
    ChainMonitor, CopyMonitor, Outcome, SignatureMonitor, SubmissionId, SubmissionMonitor, Verdict,
    Violation,
};
use crate::sim::reconfigurable::NextCommittees;
use crate::sim::scheduler::{Action, Scheduled, Scheduler};
use crate::sim::setup::{Link, Machine};
use crate::sim::signing::Signatures;
use crate::sim::traffic::{Filter, Traffic};

/// The shipped state machines of a whole committee, on a virtual clock, network and disk.
///
/// Host `i` runs validator `i` of the first committee; see [`Setup`](crate::sim::Setup) for the others. Methods panic
/// on a host that does not exist. Whatever the caller does, safety is checked as the run goes.
pub struct Simulation<A = Hasher> {
    pub(crate) forge: Forge,
    pub(crate) filter: Option<Filter>,
    /// Validators that may do anything. They are not checked, and may be accused.
    pub(crate) faulty: Members,
    pub(super) signatures: Signatures,
    pub(in crate::sim) rng: fastrand::Rng,
    pub(super) scheduler: Scheduler,
    pub(in crate::sim) hosts: Vec<Host<A>>,
    pub(in crate::sim) adversary: Adversary,
    pub(super) traffic: Traffic,
    /// How long the votes that would put a command in force are held up.
    pub(in crate::sim) command_vote_delay: Duration,
    /// By how much an honest leader's timestamp may be wrong, if that is checked.
    pub(in crate::sim) clock_error: Option<Duration>,
    /// Two hosts that have no link with each other.
    pub(super) apart: Option<[usize; 2]>,
    pub(in crate::sim) chain: ChainMonitor,
    pub(super) signed: BTreeMap<(ValidatorIndex, Epoch), SignatureMonitor>,
    pub(in crate::sim) submissions: SubmissionMonitor,
    /// Present while the links are sound, so that nothing needs to be sent twice.
    pub(in crate::sim) copies: Option<CopyMonitor>,
    pub(in crate::sim) first: Committee,
    pub(in crate::sim) schedule: NextCommittees,
    pub(in crate::sim) conduct: SharedConduct,
    pub(super) links: Vec<Link>,
    pub(super) new_application: Box<dyn Fn() -> A>,
    pub(super) violation: Option<Violation>,
    pub(super) trace: Option<Vec<String>>,
}

impl<A: Application> Simulation<A> {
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

    /// The machine of `host`.
    pub fn machine(&mut self, host: usize) -> &mut Machine {
        &mut self.hosts[host].machine
    }

    /// The time since the start.
    pub fn now(&self) -> Duration {
        self.scheduler.now
    }

    /// The time since the start at which a right clock reads `timestamp`.
    pub fn time_of(&self, timestamp: Timestamp) -> Duration {
        Duration::from_millis(timestamp.0.saturating_sub(START))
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

    /// Whether a submission has been accepted, as `Node::enqueue` tells.
    pub fn is_accepted(&self, submission: SubmissionId) -> bool {
        self.submissions.is_accepted(submission)
    }

    /// What `host` knows of the transaction with this [id](crate::Policy::id).
    pub fn transaction_status(&self, host: usize, id: Digest) -> TransactionStatus {
        let replica = self.hosts[host].replica.as_ref();
        replica.map_or(TransactionStatus::Unknown, |one| one.transaction(&id, self.now()))
    }

    /// What has been sent so far.
    pub fn traffic(&self) -> Traffic {
        self.traffic
    }

    /// The lines of the trace, if the [`Setup`](crate::sim::Setup) asked for one.
    pub fn trace(&self) -> &[String] {
        self.trace.as_deref().unwrap_or_default()
    }

    /// The index of `host` in [`Self::committee`].
    pub(in crate::sim) fn index_of(&self, host: usize) -> Option<ValidatorIndex> {
        self.committee().index_of(&self.hosts[host].key)
    }

    pub(in crate::sim) fn is_honest(&self, host: usize) -> bool {
        !self.faulty.contains(self.hosts[host].validator)
    }

    pub(super) fn is_tracing(&self) -> bool {
        self.trace.is_some()
    }

    pub(in crate::sim) fn note(&mut self, line: impl FnOnce() -> String) {
        if let Some(trace) = &mut self.trace {
            trace.push(format!("{:10.3} ms  {}", self.scheduler.now.as_secs_f64() * 1e3, line()));
        }
    }

    /// Records the first violation by an honest host.
    pub(super) fn record_verdict(&mut self, host: usize, verdict: Verdict) {
        if let Err((property, detail)) = verdict
            && self.is_honest(host)
        {
            let violation = self.diagnose(property, format!("host {host}: {detail}"), None);
            self.violation.get_or_insert(violation);
        }
    }

    pub(super) fn schedule(&mut self, host: usize, at: Duration, action: Action) {
        self.scheduler.add(at, Scheduled { host, boot: self.hosts[host].boot, action });
    }

    pub(in crate::sim) fn chance(&mut self, probability: f32) -> bool {
        probability > 0.0 && self.rng.f32() < probability
    }

    pub(in crate::sim) fn up_to(&mut self, most: Duration) -> Duration {
        if most.is_zero() {
            most
        } else {
            Duration::from_micros(self.rng.u64(..=most.as_micros() as u64))
        }
    }

    pub(in crate::sim) fn any_host(&mut self) -> usize {
        self.rng.u16(..self.hosts() as u16).into()
    }
}
