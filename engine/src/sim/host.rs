//! One machine that runs a validator: the simulator's counterpart of the tokio driver.

use std::collections::BTreeMap;
use std::time::Duration;

use super::agenda::{Due, Happening};
use super::disk::Disk;
use super::governed::Governed;
use super::monitor::Property;
use super::uplink::Uplink;
use super::{Machine, Simulation, SubmissionId};
use crate::api::{Application, Event, NodeError, Options, Store};
use crate::archive::{Archive, first_record};
use crate::committee::Committee;
use crate::executor::Executor;
use crate::io::{Input, Job, Now, Output, Stored, SyncId};
use crate::primitives::{Epoch, PublicKey, Timestamp, ValidatorIndex, View};
use crate::replica::{Identity, Replica};

/// The wall clock at the start of every run.
const START: u64 = 1_700_000_000_000;
/// Memory is measured at every this many steps.
const STEPS_PER_MEASURE: u64 = 16;

pub(super) struct Host<A> {
    /// The number of its key.
    pub validator: ValidatorIndex,
    pub key: PublicKey,
    /// The committee with which it starts, and the one that its events speak of.
    pub file: Committee,
    pub committee: Committee,
    pub options: Options,
    pub is_from_backup: bool,
    /// Whom it admits, and whether it dials them.
    pub roster: BTreeMap<PublicKey, bool>,
    /// By host.
    pub linked: Vec<bool>,
    /// By host and lane.
    pub bytes_sent: Vec<[u64; 3]>,
    pub uplink: Uplink<Input>,
    pub machine: Machine,
    pub archive: Archive<Disk>,
    pub executor: Executor<Governed<A>>,
    /// `None` while it is down.
    pub replica: Option<Box<Replica>>,
    pub boot: u32,
    pub events: Vec<(Duration, Event)>,
    /// How many more writes and sends it makes before it crashes.
    pub fuse: Option<usize>,
    pub frozen_until: Duration,
    /// What came due while it was frozen.
    deferred: Vec<Due>,
    /// The earliest step on the agenda that is still of use.
    next_step: Duration,
    /// The latest wake-up that was put on the agenda.
    wake: Duration,
    steps: u64,
    disk_free: Duration,
    application_free: Duration,
    tasks_free: Duration,
}

impl<A: Application> Host<A> {
    pub fn new(
        validator: ValidatorIndex,
        key: PublicKey,
        file: Committee,
        application: Governed<A>,
    ) -> Self {
        let disk = Disk::default();
        disk.append(&[first_record()])
            .and_then(|()| disk.sync())
            .expect("a simulated disk never fails");
        Self {
            validator,
            key,
            committee: file.clone(),
            file,
            options: Options::default(),
            is_from_backup: false,
            roster: BTreeMap::new(),
            linked: Vec::new(),
            bytes_sent: Vec::new(),
            uplink: Uplink::new(),
            machine: Machine::default(),
            archive: Archive::new(disk),
            executor: Executor::new(application, key),
            replica: None,
            boot: 0,
            events: Vec::new(),
            fuse: None,
            frozen_until: Duration::ZERO,
            deferred: Vec::new(),
            next_step: Duration::MAX,
            wake: Duration::ZERO,
            steps: 0,
            disk_free: Duration::ZERO,
            application_free: Duration::ZERO,
            tasks_free: Duration::ZERO,
        }
    }

    pub fn view(&self) -> Option<View> {
        self.replica.as_ref().map(|replica| replica.view())
    }

    fn clocks(&self, elapsed: Duration) -> Now {
        let wall =
            (START + elapsed.as_millis() as u64).saturating_add_signed(self.machine.clock_skew);
        Now { elapsed, wall: Timestamp(wall) }
    }
}

impl<A: Application> Simulation<A> {
    /// The time since the start at which a right clock reads `timestamp`.
    pub fn time_of(&self, timestamp: Timestamp) -> Duration {
        Duration::from_millis(timestamp.0.saturating_sub(START))
    }

    pub(super) fn boot(&mut self, index: usize) -> Result<(), NodeError> {
        let (now, nonce) = (self.now(), self.rng.u64(..));
        let host = &mut self.hosts[index];
        let saved = host.archive.load(host.key, &host.file)?;
        let applied = host.executor.resume(&host.archive, &saved)?;
        host.committee = saved.committee.clone();
        let identity = Identity {
            signer: self.forge.signers[host.validator.get()].clone(),
            scheme: self.signatures.scheme(),
            options: host.options.clone(),
            has_snapshots: host.executor.application.snapshots().is_some(),
            nonce,
        };
        host.replica = Some(Box::new(Replica::new(identity, saved, applied, host.clocks(now))?));
        (host.next_step, host.wake) = (Duration::MAX, Duration::ZERO);
        (host.disk_free, host.application_free, host.tasks_free) = (now, now, now);
        host.next_step = now;
        self.step(index)
    }

    pub(super) fn schedule(&mut self, host: usize, at: Duration, happening: Happening) {
        self.agenda.add(at, Due { host, boot: self.hosts[host].boot, happening });
    }

    pub(super) fn dispatch(&mut self, due: Due) {
        let (index, now) = (due.host, self.now());
        let host = &mut self.hosts[index];
        if matches!(due.happening, Happening::Transmit) {
            return self.change_uplink(index, |_| {});
        }
        if host.boot != due.boot || host.replica.is_none() {
            return;
        }
        if now < host.frozen_until {
            return host.deferred.push(due);
        }
        if !host.deferred.is_empty() {
            let deferred = std::mem::take(&mut host.deferred);
            return deferred.into_iter().chain([due]).for_each(|due| self.dispatch(due));
        }
        let outcome = match due.happening {
            Happening::Input(input) => self.feed(index, input),
            Happening::Step => self.step(index),
            Happening::Transmit => Ok(()),
            Happening::Synced(sync, position) => {
                host.archive.store.sync_up_to(position);
                self.feed(index, Input::Synced(sync))
            }
            Happening::Apply(job) => (host.executor.run(&host.archive, job))
                .and_then(|executed| self.feed(index, Input::Executed(Box::new(executed)))),
            Happening::Task(task) => (host.archive.do_task(task, &|| false))
                .and_then(|done| self.feed(index, Input::TaskDone(done))),
        };
        self.stop_on_error(index, outcome);
    }

    pub(super) fn stop_on_error(&mut self, index: usize, outcome: Result<(), NodeError>) {
        if let Err(error) = outcome {
            self.judge(index, Err((Property::NoFalseAlarm, format!("stopped: {error}"))));
            self.crash(index);
        }
    }

    pub(super) fn feed(&mut self, index: usize, input: Input) -> Result<(), NodeError> {
        if self.is_tracing() {
            let line = format!("host {index} gets {}", super::trace::input(&self.forge, &input));
            self.note(|| line);
        }
        if let Input::Message(_, epoch, message) = &input
            && !self.is_honest(index)
        {
            self.forge.select(*epoch);
            self.react_as_adversary(index, message);
        }
        let now = self.hosts[index].clocks(self.now());
        if let Some(replica) = &mut self.hosts[index].replica {
            replica.handle(now, input)?;
            self.request_step(index);
        }
        Ok(())
    }

    /// Inputs that come before the step share it, as they do in the real driver.
    fn request_step(&mut self, index: usize) {
        let at = self.now() + self.hosts[index].machine.reaction;
        if at < self.hosts[index].next_step {
            self.hosts[index].next_step = at;
            self.schedule(index, at, Happening::Step);
        }
    }

    fn step(&mut self, index: usize) -> Result<(), NodeError> {
        let now = self.now();
        let host = &mut self.hosts[index];
        let clocks = host.clocks(now);
        let Some(replica) = host.replica.as_mut() else { return Ok(()) };
        if host.next_step > now && host.wake > now {
            return Ok(());
        }
        host.next_step = Duration::MAX;
        host.steps += 1;
        let outputs = replica.step(clocks)?;
        let excess =
            host.steps.is_multiple_of(STEPS_PER_MEASURE).then(|| replica.excess()).flatten();
        let wake = replica.next_wake();
        if wake < host.wake || host.wake <= now {
            host.wake = wake;
            self.schedule(index, wake, Happening::Step);
        }
        self.judge(index, excess.map_or(Ok(()), |part| Err((Property::BoundedMemory, part))));

        for output in outputs {
            if self.hosts[index].replica.is_none() {
                break;
            }
            self.carry_out(index, output)?;
        }
        Ok(())
    }

    fn carry_out(&mut self, index: usize, output: Output) -> Result<(), NodeError> {
        let now = self.now();
        match output {
            Output::Send(to, epoch, message) => self.send(index, &to, epoch, message),
            Output::Write(items, sync) => self.write(index, items, sync)?,
            Output::Serve(peer, epoch, query) => {
                let answer = self.hosts[index].archive.answer(epoch, query)?;
                self.send(index, &[peer], epoch, answer);
            }
            Output::Execute(job) => {
                let host = &mut self.hosts[index];
                let is_slow = !host.machine.apply.is_zero()
                    && match &job {
                        Job::Apply { height, .. } => {
                            host.archive.committed(*height)?.transactions() > 0
                        }
                        Job::Restore(_) => true,
                    };
                let done = host.application_free.max(now) + host.machine.apply * u32::from(is_slow);
                host.application_free = done;
                self.schedule(index, done, Happening::Apply(job));
            }
            Output::Task(task) => {
                let host = &mut self.hosts[index];
                let done = host.tasks_free.max(now) + host.machine.sync;
                host.tasks_free = done;
                self.schedule(index, done, Happening::Task(task));
            }
            Output::Answer(ticket, answer) => {
                let verdict =
                    self.submissions.note_answer(SubmissionId(ticket as usize), (now, answer));
                self.judge(index, verdict);
            }
            Output::Roster(roster) => {
                let peers = roster.peers.iter().map(|peer| (peer.key, peer.address.is_some()));
                self.hosts[index].roster = peers.collect();
                self.update_links(index);
            }
            Output::Event(event) => {
                self.note(|| format!("host {index} logs {event:?}"));
                let verdict = self.observe_event(index, &event);
                self.judge(index, verdict);
                self.hosts[index].events.push((now, event));
            }
        }
        Ok(())
    }

    fn write(
        &mut self,
        index: usize,
        items: Vec<(Epoch, Stored)>,
        sync: Option<SyncId>,
    ) -> Result<(), NodeError> {
        for (epoch, item) in items {
            if self.burn_fuse(index) {
                return Ok(());
            }
            let verdict = self.observe_write(index, epoch, &item);
            self.judge(index, verdict);
            self.hosts[index].archive.append(&[(epoch, item)])?;
        }
        if let Some(sync) = sync {
            let now = self.now();
            let host = &mut self.hosts[index];
            // A sync that has not begun yet is shared, as in the real driver.
            let begins = host.disk_free.max(now);
            let done =
                if begins > now + host.machine.sync { begins } else { begins + host.machine.sync };
            host.disk_free = done;
            let position = host.archive.store.position();
            self.schedule(index, done, Happening::Synced(sync, position));
        }
        Ok(())
    }

    /// Counts a write or a send, and tells whether the host crashed instead of making it.
    pub(super) fn burn_fuse(&mut self, index: usize) -> bool {
        match &mut self.hosts[index].fuse {
            Some(0) => self.crash(index),
            Some(left) => *left -= 1,
            None => {}
        }
        self.hosts[index].replica.is_none()
    }
}
