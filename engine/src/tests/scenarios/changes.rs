//! E6: a change of committee waits until the next one is ready, and can be replaced meanwhile.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering};
use std::time::Duration;

use super::run::brisk;
use super::{Run, members, ms};
use crate::api::{Application, Applied, CommittedBlock, Context, Event, PendingChange, Snapshots};
use crate::committee::{Committee, CommitteeSpec};
use crate::io::Message;
use crate::primitives::{BoxError, Digest, Epoch, Height, Weight};
use crate::sim::{Hasher, Setup, Simulation};

const LONG: Duration = Duration::from_secs(15);

fn waiting<A: Application>(run: &Run<A>, host: usize) -> PendingChange {
    let change = |(_, event): &(_, Event)| match event {
        Event::ChangeWaiting(change) => Some(change.clone()),
        _ => None,
    };
    run.events(host).iter().rev().find_map(change).expect("no change has waited")
}

/// Hosts 0 to 3 have named 2 to 5, of whom the last two are down.
fn without_a_quorum(mut setup: Setup) -> Run {
    setup.strangers = 2;
    let mut run = Run::loaded(setup);
    (4..6).for_each(|host| run.crash(host));
    run.name_committee(&[(2, 1), (3, 1), (4, 1), (5, 1)], |_| ());
    run.pass(LONG);
    assert_eq!(run.committee().epoch(), Epoch(0));
    run
}

#[test]
fn the_old_committee_goes_on_until_a_quorum_of_the_new_one_runs() {
    let mut run = without_a_quorum(Setup::equal(4));
    assert!(run.chain().last().unwrap().transactions > 0);
    assert_eq!((waiting(&run, 0).unready, waiting(&run, 0).lacking), (members(0..4), Weight(3)));
    run.crash(2);
    run.start(2);
    run.start(4);
    run.until(|simulation| simulation.committee().epoch() == Epoch(1));
    run.commit_on(&[2, 3, 4], 10);
}

#[test]
fn a_newcomer_joins_from_a_snapshot_that_was_taken_while_the_change_waited() {
    let mut setup = Setup::equal(4);
    (setup.spec.timing.snapshot_interval, setup.options.retain) = (ms(2000), Some(ms(0)));
    let mut run = without_a_quorum(setup);
    assert!(run.status_of(0).oldest > Height(100));
    run.start(5);
    run.until(|simulation| simulation.committee().epoch() == Epoch(1));
    run.commit_on(&[2, 3, 5], 10);
    assert!(run.status_of(5).oldest > Height(100));
}

#[test]
fn a_change_of_addresses_at_which_nobody_answers_waits() {
    let mut run = Run::loaded(Setup::equal(4));
    for host in 0..4 {
        run.crash(host);
        run.options(host).peers.clear();
        run.start(host);
    }
    run.name_committee(&[(0, 1), (1, 1), (2, 1), (3, 1)], |spec| {
        spec.validators[1..]
            .iter_mut()
            .for_each(|one| one.address = format!("{}.invalid:2", one.name));
    });
    run.pass(LONG);
    assert_eq!((run.committee().epoch(), waiting(&run, 0).unanswered), (Epoch(0), members(1..4)));
    assert!(run.blamed().is_empty());
}

/// Calls its function with each block of epoch 0.
struct Namer<F>(Hasher, F);

fn naming<F>(setup: Setup, name: F) -> Run<Namer<F>>
where
    F: Fn(Height, CommitteeSpec) -> Option<CommitteeSpec> + Clone + Send + 'static,
{
    let simulation =
        Simulation::with_application(brisk(setup), move || Namer(Hasher::default(), name.clone()));
    let mut run = Run::of(simulation.unwrap());
    run.load = Some(ms(50));
    run
}

impl<F: Fn(Height, CommitteeSpec) -> Option<CommitteeSpec> + Send + 'static> Application
    for Namer<F>
{
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let same = CommitteeSpec { epoch: Epoch(1), ..context.committee().spec().clone() };
        if block.summary.epoch == Epoch(0)
            && let Some(next) = self.1(block.summary.height, same)
        {
            context.name_next_committee(next)?;
        }
        self.0.apply(block, context)
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        self.0.snapshots()
    }
}

/// A committee whose quorum needs host 3.
fn needing_the_last(mut spec: CommitteeSpec) -> CommitteeSpec {
    spec.validators[3].weight = Weight(9);
    spec
}

#[test]
fn a_change_that_waits_is_replaced_and_every_replay_comes_to_the_same() {
    let mut run = naming(Setup::equal(4), |height, same| match height.0 {
        5 => Some(needing_the_last(same)),
        100 => Some(same),
        _ => None,
    });
    run.crash(3);
    run.commit(60);
    for _ in 0..4 {
        run.crash(0);
        run.start(0);
        run.commit(2);
    }
    run.until(|simulation| simulation.committee().epoch() == Epoch(1));
    assert_eq!(run.committee().total_weight(), Weight(4));
    run.start(3);
    run.commit(10);
    assert_eq!(run.status_of(3).committee.epoch(), Epoch(1));
}

#[test]
fn an_application_may_name_what_it_is_shown_although_files_differ_in_a_timeout() {
    for differing in [&[0][..], &[0, 1]] {
        let mut run = naming(Setup::equal(4), |height, same| (height.0 == 5).then_some(same));
        let mut file = run.committee().spec().clone();
        file.timing.view_timeout = ms(1500);
        for host in differing {
            run.crash(*host);
            run.set_file(*host, Committee::new(file.clone()).unwrap());
            run.start(*host);
        }
        run.commit(30);
        let committees = (0..4).map(|host| run.status_of(host).committee);
        assert!(
            committees.into_iter().all(|one| one.epoch() == Epoch(1) && one == *run.committee())
        );
    }
}

#[test]
fn if_every_file_has_another_timeout_the_next_committee_gets_their_median() {
    let mut run = naming(Setup::equal(4), |height, same| (height.0 == 5).then_some(same));
    for (host, timeout) in [900, 1100, 1200, 9000].into_iter().enumerate() {
        let mut file = run.committee().spec().clone();
        file.timing.view_timeout = ms(timeout);
        run.crash(host);
        run.set_file(host, Committee::new(file).unwrap());
        run.start(host);
    }
    run.until(|simulation| simulation.committee().epoch() == Epoch(1));
    run.commit(10);
    assert!((ms(1100)..=ms(1200)).contains(&run.committee().spec().timing.view_timeout));
    assert!(run.blamed().is_empty());
}

#[test]
fn snapshots_have_one_id_while_a_change_waits_in_whose_timeouts_nodes_differ() {
    let mut setup = Setup::equal(4);
    (setup.spec.timing.snapshot_interval, setup.options.retain) = (ms(2000), Some(ms(0)));
    let mut run = naming(setup, |height, same| (height.0 == 5).then(|| needing_the_last(same)));
    let mut file = run.committee().spec().clone();
    file.timing.max_view_timeout = ms(86_400_000);
    (2..4).for_each(|host| run.crash(host));
    run.set_file(2, Committee::new(file).unwrap());
    run.start(2);
    run.until(|simulation| (0..3).all(|host| simulation.status(host).unwrap().oldest.0 > 100));

    // Host 3 gets the odd version with its snapshot. It adds no weight to that, even after a restart.
    run.lose(|from, to, message| {
        from < 2 && to == 3 && matches!(message, Message::Offers(_) | Message::Holdings { .. })
            || from == 3 && matches!(message, Message::ChangeReport(_))
    });
    run.start(3);
    run.until(|simulation| simulation.status(3).unwrap().applied.0 > 100);
    run.crash(3);
    run.start(3);
    run.commit(10);
    run.heal();
    run.until(|simulation| simulation.committee().epoch() == Epoch(1));
    run.commit(10);
    assert!(run.committee().spec().timing.max_view_timeout < ms(86_400_000));
    let mut of_3 = run.sent.iter().filter(|sent| sent.from == 3);
    assert!(!of_3.any(|sent| {
        matches!(sent.message, Message::ChangeReport(report) if report.digest.is_some())
    }));
}

#[test]
fn a_replay_replaces_a_naming_that_was_never_certified() {
    let release = Arc::new(AtomicU32::new(1));
    let installed = release.clone();
    let mut run = naming(Setup::equal(4), move |height, same| {
        match (installed.load(Ordering::Relaxed), height.0) {
            (1, 5) => Some(needing_the_last(same)),
            (2, 6) => Some(same),
            _ => None,
        }
    });
    run.crash(3);
    run.commit(40);
    release.store(2, Ordering::Relaxed);
    for host in 0..3 {
        let disk = run.backup(host);
        run.restore(host, disk);
    }
    (0..3).for_each(|host| run.start(host));
    run.until(|simulation| simulation.committee().epoch() == Epoch(1));
    assert_eq!(run.committee().total_weight(), Weight(4));
}

#[test]
fn a_node_whose_application_named_other_members_stops_and_says_so() {
    let calls = Arc::new(AtomicU32::new(0));
    let mut run = naming(Setup::equal(4), move |height, same| {
        let is_odd = || calls.fetch_add(1, Ordering::Relaxed) == 0;
        (height.0 == 5).then(|| if is_odd() { needing_the_last(same) } else { same })
    });
    assert!(run.run_for(LONG).unwrap_err().detail.contains("which it has not named"));
}

/// Has all that it is shown of the committee in its root, and names the same again.
#[derive(Default)]
struct Mirror(Hasher);

impl Application for Mirror {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        let shown = context.committee().spec().clone();
        let mut applied = self.0.apply(block, context)?;
        applied.root = Digest::of("shown", &(applied.root, &shown));
        if block.summary.height == Height(10) {
            context.name_next_committee(CommitteeSpec { epoch: Epoch(1), ..shown })?;
        }
        Ok(applied)
    }
}

#[test]
fn an_application_sees_the_same_committee_on_every_node_whatever_their_files_say() {
    let simulation = Simulation::with_application(brisk(Setup::equal(4)), Mirror::default);
    let mut run = Run::of(simulation.unwrap());
    let first = run.committee().spec().clone();
    let mut file = first.clone();
    file.timing.view_timeout = ms(1500);
    file.validators[1].name = "renamed".into();
    run.crash(0);
    run.wipe(0);
    run.set_file(0, Committee::new(file).unwrap());
    run.start(0);
    run.commit(40);
    assert_eq!(*run.committee().spec(), CommitteeSpec { epoch: Epoch(1), ..first });
    assert!((0..4).all(|host| run.status_of(host).healthy));
}
