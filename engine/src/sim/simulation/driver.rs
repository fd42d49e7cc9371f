//! Feeds each replica and carries out what it asks: the simulator's counterpart of the tokio driver.

use std::time::Duration;

use super::state::Simulation;
use crate::api::{Application, Lane, NodeError, Receipt, SignError, SubmitError};
use crate::executor::Screen;
use crate::io::{
    COUNT_INTERVAL, DISTANCE_INTERVAL, Input, Intake, Job, Message, Output, Stored, SyncId, Task,
};
use crate::primitives::{Epoch, PublicKey};
use crate::replica::{Identity, Key, Replica};
use crate::sim::host::{Host, RemoteSigner};
use crate::sim::monitor::{Property, SubmissionId};
use crate::sim::scheduler::{Action, Scheduled};
use crate::sim::signing::validator;
use crate::sim::trace;

/// Memory is measured at every this many steps.
const STEPS_PER_MEASURE: u64 = 16;

impl<A: Application> Simulation<A> {
    pub(super) fn boot(&mut self, index: usize) -> Result<(), NodeError> {
        let (now, nonce) = (self.now(), self.rng.u64(..));
        let host = &mut self.hosts[index];
        let saved = host.archive.load(host.key, &host.file, self.signatures.scheme())?;
        let applied = host.executor.resume(&host.archive, &saved)?;
        host.committee = saved.committee.clone();
        host.forgotten_early = (saved.voting.epoch, saved.voting.last_early);
        host.screen = Screen::of(&host.executor.application.inner);
        host.executor.policy = host.screen.policy.clone();
        host.executor.watched.set(Vec::new());
        let identity = Identity {
            signer: match host.remote_signer {
                Some(_) => Key::Elsewhere(host.key),
                None => Key::Here(self.forge.signers[host.validator.get()].clone()),
            },
            scheme: self.signatures.scheme(),
            options: host.options.clone(),
            has_snapshots: host.executor.application.snapshots().is_some(),
            policy: host.screen.policy.clone(),
            nonce,
        };
        let mut replica = Replica::new(identity, saved, applied, host.clocks(now))?;
        host.executor.peers().into_iter().for_each(|peers| replica.admit(peers));
        host.replica = Some(Box::new(replica));
        (host.next_step, host.wake) = (Duration::MAX, Duration::ZERO);
        (host.disk_free, host.application_free, host.tasks_free) = (now, now, now);
        host.next_step = now;
        self.step(index)
    }

    pub(super) fn dispatch(&mut self, due: Scheduled) {
        let (index, now) = (due.host, self.now());
        let host = &mut self.hosts[index];
        if matches!(due.action, Action::Transmit) {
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
        let outcome = match due.action {
            Action::Input(input) => self.feed(index, input),
            Action::Step => self.step(index),
            Action::Transmit => Ok(()),
            Action::PassOver(to, epoch, block) => {
                return self.pass_over_results(index, to, (epoch, &block));
            }
            Action::Synced(sync, position) => {
                host.archive.store.sync_up_to(position);
                self.feed(index, Input::Synced(sync))
            }
            Action::Apply(job) => NodeError::catching(NodeError::application, || {
                host.executor.run(&host.archive, job)
            })
            .and_then(|executed| self.feed(index, Input::Executed(Box::new(executed)))),
            Action::Task(task) => (host.archive.do_task(task, &|| false))
                .and_then(|done| self.feed(index, Input::TaskDone(done))),
        };
        let mut damage = self.hosts[index].archive.take_damage().into_iter().map(Input::Damaged);
        let outcome = outcome.and_then(|()| damage.try_for_each(|input| self.feed(index, input)));
        self.stop_on_error(index, outcome);
    }

    pub(super) fn stop_on_error(&mut self, index: usize, outcome: Result<(), NodeError>) {
        if let Err(error) = outcome {
            self.record_stop(index, &error);
            self.crash(index);
        }
    }

    pub(super) fn feed(&mut self, index: usize, input: Input) -> Result<(), NodeError> {
        if self.is_tracing() {
            let line = format!("host {index} gets {}", trace::input(&self.forge, &input));
            self.note(|| line);
        }
        if let Input::Message(_, epoch, message) = &input
            && !self.is_honest(index)
        {
            self.forge.select(*epoch);
            self.react_as_adversary(index, message);
        }
        if let (Some(copies), Input::Message(.., Message::Batch(batch))) =
            (&mut self.copies, &input)
        {
            copies.note_arrival(index, &batch.reference);
        }
        let verdict = self.observe_input(index, &input);
        self.record_verdict(index, verdict);
        let now = self.hosts[index].clocks(self.now());
        let suspect = self.suspect(&input);
        if let Some(replica) = &mut self.hosts[index].replica {
            let before = suspect.map(|peer| (peer, replica.work()));
            replica.handle(now, input)?;
            if let Some((peer, before)) = before {
                let verdict = self.observe_work(index, peer, before);
                self.record_verdict(index, verdict);
            }
            self.request_step(index);
        }
        Ok(())
    }

    /// Inputs that come before the step share it, as they do in the real driver.
    fn request_step(&mut self, index: usize) {
        let at = self.now() + self.hosts[index].machine.reaction;
        if at < self.hosts[index].next_step {
            self.hosts[index].next_step = at;
            self.schedule(index, at, Action::Step);
        }
    }

    /// Tells a replica how much has come over its links of limited bandwidth.
    fn count_arrivals(&mut self, index: usize) -> Result<(), NodeError> {
        let now = self.hosts[index].clocks(self.now());
        // A twin's count would be mixed up with that of the other host with its key.
        for from in 0..self.forge.signers.len() {
            if !self.hosts[index].linked[from] || !self.hosts[from].uplink.limits(index) {
                continue;
            }
            for lane in Lane::BULK {
                let count = self.bytes_arrived(from, index, lane);
                let input = Input::Received(self.hosts[from].key, lane, count);
                self.hosts[index].replica.as_mut().map_or(Ok(()), |one| one.handle(now, input))?;
            }
        }
        Ok(())
    }

    /// Tells a replica how far its peers are, as a transport finds out from its many packets.
    fn measure_distances(&mut self, index: usize) -> Result<(), NodeError> {
        let now = self.hosts[index].clocks(self.now());
        for peer in 0..self.forge.signers.len() {
            let distance = self.link(index, peer).delay + self.link(peer, index).delay;
            let (input, host) =
                (Input::Distance(self.hosts[peer].key, distance), &mut self.hosts[index]);
            if let Some(replica) = host.replica.as_mut().filter(|_| host.linked[peer]) {
                replica.handle(now, input)?;
            }
        }
        Ok(())
    }

    fn step(&mut self, index: usize) -> Result<(), NodeError> {
        let now = self.now();
        if now >= self.hosts[index].next_distances {
            self.hosts[index].next_distances = now + DISTANCE_INTERVAL;
            self.measure_distances(index)?;
        }
        if now >= self.hosts[index].counted + COUNT_INTERVAL {
            self.hosts[index].counted = now;
            self.count_arrivals(index)?;
        }
        let host = &mut self.hosts[index];
        let clocks = host.clocks(now);
        let Some(replica) = host.replica.as_mut() else { return Ok(()) };
        if host.next_step > now && host.wake > now {
            return Ok(());
        }
        host.next_step = Duration::MAX;
        host.steps += 1;
        let outputs = replica.step(clocks)?;
        let intake = replica.take_intake();
        let excess =
            host.steps.is_multiple_of(STEPS_PER_MEASURE).then(|| replica.excess()).flatten();
        let wake = replica.next_wake();
        if wake < host.wake || host.wake <= now {
            host.wake = wake;
            self.schedule(index, wake, Action::Step);
        }
        self.record_verdict(
            index,
            excess.map_or(Ok(()), |part| Err((Property::BoundedMemory, part))),
        );

        intake.into_iter().for_each(|intake| self.on_intake(index, intake));
        for output in outputs {
            if self.hosts[index].replica.is_none() {
                break;
            }
            self.carry_out(index, output)?;
        }
        if self.hosts[index].replica.as_ref().is_some_and(|replica| replica.has_stopped()) {
            self.crash(index);
        }
        Ok(())
    }

    fn on_intake(&mut self, index: usize, intake: Intake) {
        let (now, host) = (self.now(), &self.hosts[index]);
        match intake {
            Intake::Accepted(ticket) => {
                self.submissions.note_accepted(SubmissionId(ticket as usize))
            }
            // The verdicts take as long as any other work of the machine's, so they can be stale.
            Intake::Check(check) => {
                let (at, checked) = (now + host.machine.sync, host.screen.check(check));
                self.schedule(index, at, Action::Input(Input::Checked(checked)));
            }
            Intake::Watch(authors) => host.executor.watched.set(authors),
        }
    }

    pub(super) fn answer(
        &mut self,
        index: usize,
        id: SubmissionId,
        answer: Result<Receipt, SubmitError>,
    ) {
        let (now, Host { archive, screen, .. }) = (self.now(), &self.hosts[index]);
        let block = |height| archive.committed(height).and_then(|one| archive.batches(&one)).ok();
        let verdict = self.submissions.note_answer(id, (now, answer), block, |one| {
            screen.policy.as_ref().map(|policy| policy.id(one))
        });
        self.record_verdict(index, verdict);
    }

    fn carry_out(&mut self, index: usize, output: Output) -> Result<(), NodeError> {
        let now = self.now();
        match output {
            Output::Send(to, epoch, message) => self.send(index, &to, epoch, message),
            Output::Write(items, sync) => self.write(index, items, sync)?,
            Output::Serve(peer, epoch, query) => {
                let answer = self.hosts[index].archive.answer(epoch, query);
                self.send(index, &[peer], epoch, answer);
            }
            Output::Execute(job) => {
                let host = &mut self.hosts[index];
                let is_slow = !host.machine.apply.is_zero()
                    && match &job {
                        Job::Apply { height, .. } => {
                            host.archive.committed(*height).is_ok_and(|one| one.transactions() > 0)
                        }
                        Job::Restore(_) => true,
                    };
                let begins = host.application_free.max(host.disk_free).max(now);
                let done = begins + host.machine.apply * u32::from(is_slow);
                host.application_free = done;
                self.schedule(index, done, Action::Apply(job));
            }
            Output::Task(task) => {
                let host = &mut self.hosts[index];
                let export = host.export_time * u32::from(matches!(task, Task::Export(_)));
                let done = host.tasks_free.max(now) + host.machine.sync + export;
                host.tasks_free = done;
                self.schedule(index, done, Action::Task(task));
            }
            Output::Answer(ticket, answer) => {
                self.answer(index, SubmissionId(ticket as usize), answer)
            }
            Output::Roster(roster) => {
                let peers = roster.peers.iter().map(|peer| (peer.key, peer.address.is_some()));
                self.hosts[index].roster = peers.collect();
                self.update_links(index);
            }
            Output::Probe(peer, address) => {
                let number = self.forge.number_of(&peer).get();
                let has_answered = self.is_up(number) && address == validator(number, 1).address;
                self.schedule(
                    index,
                    now,
                    Action::Input(Input::Probed(peer, address, has_answered)),
                );
            }
            Output::Sign(id, request) => {
                let host = &self.hosts[index];
                let RemoteSigner { delay, down_until } =
                    host.remote_signer.expect("only such a host asks");
                let signature = self.forge.signers[host.validator.get()].sign(&request.message());
                let answer = signature.ok().filter(|_| now >= down_until);
                let answer = answer.ok_or_else(|| SignError::Unavailable("it is down".into()));
                self.schedule(index, now + delay, Action::Input(Input::Signed(id, answer)));
            }
            Output::Event(event) => {
                self.note(|| format!("host {index} logs {event:?}"));
                let verdict = self.observe_event(index, &event);
                self.record_verdict(index, verdict);
                self.hosts[index].events.push((now, event));
            }
        }
        Ok(())
    }

    /// Sends what a host's replica asked to have sent, or what its faulty owner makes of that.
    fn send(&mut self, from: usize, to: &[PublicKey], epoch: Epoch, message: Message) {
        self.forge.select(epoch);
        let to = to.iter().map(|key| self.forge.number_of(key)).collect();
        if self.is_honest(from) {
            let monitor = self.signed.entry((self.hosts[from].validator, epoch)).or_default();
            let verdict = monitor.note(
                &self.forge,
                self.forge.committee.index_of(&self.hosts[from].key),
                &message,
            );
            self.record_verdict(from, verdict);
            self.overhear(from, &message);
            self.transmit(from, to, &message);
        } else {
            self.send_as_adversary(from, to, message);
        }
    }

    fn write(
        &mut self,
        index: usize,
        items: Vec<(Epoch, Stored)>,
        sync: Option<SyncId>,
    ) -> Result<(), NodeError> {
        for (epoch, item) in items {
            if self.crashes_instead(index) {
                return Ok(());
            }
            let verdict = self.observe_write(index, epoch, &item);
            self.record_verdict(index, verdict);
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
            self.schedule(index, done, Action::Synced(sync, position));
        }
        Ok(())
    }
}
