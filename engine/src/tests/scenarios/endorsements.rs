//! That no leader, setting, clock or outage stops snapshots, or keeps a node from one.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::io;
use std::rc::Rc;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::run::brisk;
use super::{DELAY, Run, index, members, ms};
use crate::api::{Application, Applied, CommittedBlock, Context, Event, Export, Snapshots};
use crate::committee::Committee;
use crate::io::Message;
use crate::primitives::{BoxError, Digest, Height, View};
use crate::sim::{Hasher, Setup, Simulation};
use crate::types::{BlockContent, ExecutionResult};

fn pruning(interval: u64, retain: u64) -> Setup {
    let mut setup = Setup::equal(4);
    setup.spec.timing.snapshot_interval = ms(interval);
    setup.options.retain = Some(ms(retain));
    setup
}

fn taken<A: Application>(simulation: &Simulation<A>, host: usize) -> Vec<Height> {
    let height = |(_, event): &(_, Event)| match event {
        Event::SnapshotTaken { height, .. } => Some(*height),
        _ => None,
    };
    simulation.events(host).iter().filter_map(height).collect()
}

/// Within `limit` milliseconds, each of `hosts` prunes all that is committed now.
#[track_caller]
fn assert_prunes(run: &mut Run, hosts: &[usize], limit: u64) {
    let (start, height) = (run.now(), Height(run.chain().len() as u64));
    run.until(|simulation| {
        hosts.iter().all(|host| simulation.status(*host).unwrap().oldest > height)
    });
    assert!(run.now() - start < ms(limit), "it took {:?}", run.now() - start);
}

/// Loses those messages of host 3 that are `muted`, and gives a way to speak for it.
fn take_over(
    run: &mut Run,
    muted: fn(&Message) -> bool,
) -> impl Fn(&mut Run, &[usize], Message) + use<> {
    run.corrupt(3, &[]);
    let is_forged = Rc::new(Cell::new(false));
    let flag = is_forged.clone();
    run.lose(move |from, _, message| from == 3 && !flag.get() && muted(message));
    move |run, to, message| {
        is_forged.set(true);
        run.transmit(3, members(to.to_vec()), &message);
        is_forged.set(false);
    }
}

#[test]
fn a_leader_that_passes_over_results_stops_no_snapshot() {
    let mut run = Run::loaded(pruning(3600, 1000));
    let say = take_over(&mut run, |message| matches!(message, Message::Proposal(_)));
    let (committee, mut last) = (run.committee().clone(), View(0));
    // 3,600 ms is rounded down to an hour over 1,024.
    let until_next_period = |at: u64| (3_600_000 - at * 1024 % 3_600_000).div_ceil(1024);
    while run.now() < ms(38_000) {
        let own =
            run.until_proposed(|one| one.view > last && committee.leader(one.view) == index(3));
        last = own.view;
        // It waits for its parent's QC, so as to have a later result.
        run.pass(DELAY + ms(1));
        // The period then begins with the next block, three below this leader's next.
        let left = until_next_period(own.timestamp.0);
        run.pass(ms(if left < 400 { left } else { 0 }));
        let anchor = run.forge.state(&own.parent()).unwrap().anchor;
        let (height, root) = run.application(3).last_applied();
        assert_eq!(height, anchor.height);
        let chain = run.forge.state(&anchor).unwrap().digest();
        let result = ExecutionResult { height, root, next_committee: None, chain };
        let proposal = run.forge.proposal(BlockContent { result, ..BlockContent::clone(&own) });
        say(&mut run, &[0, 1, 2], Message::Proposal(proposal));
    }
    let is_certified = |height: &Height| run.chain().iter().any(|one| one.result.height == *height);
    let passed_over = taken(&run, 0).iter().filter(|height| !is_certified(height)).count();
    assert!(passed_over >= 10, "{passed_over} of {:?}", taken(&run, 0));

    run.heal();
    run.wipe(2);
    run.start(2);
    run.commit(3);
    let is_restored = |event: &Event| matches!(event, Event::SnapshotRestored { height } if taken(&run, 0).contains(height));
    assert_eq!(run.count(2, is_restored), 1);
}

#[test]
fn a_trickle_of_old_blocks_keeps_no_validator_from_its_snapshot() {
    let mut run = Run::idle(pruning(20_000, 20_000));
    run.commit(3);
    run.crash(0);
    run.pass(ms(120_000));
    let proposed = run.sent.iter().filter_map(|sent| sent.proposal());
    let by_id: BTreeMap<_, _> =
        proposed.map(|block| (block.reference().id, block.clone())).collect();
    let chain: Vec<_> = run.chain().iter().map(|one| by_id[&one.id].clone()).collect();
    assert!(run.status_of(1).oldest > Height(60));

    // The faulty one has kept the blocks, and says nothing else. So the chain needs host 0.
    let say = take_over(&mut run, |_| true);
    run.start(0);
    for (place, blocks) in chain.windows(5).take(20).enumerate() {
        run.pass(ms(if place < 6 { 200 } else { 1500 }));
        let answer = (blocks[..4].to_vec(), blocks[4].certificates.qc.clone());
        say(&mut run, &[0], Message::Blocks { request: 0, run: Some(answer) });
    }
    assert!(run.chain().len() > chain.len() + 3);
}

#[test]
fn a_returning_validator_needs_no_two_peers_with_the_same_snapshot() {
    let mut run = Run::loaded(pruning(4000, 0));
    run.commit(3);
    run.crash(3);
    run.until(|simulation| simulation.status(0).unwrap().oldest > Height(10));
    // Host 0 has no part in the next two.
    run.lose(|_, to, message| {
        to == 0 && matches!(message, Message::Endorse(..) | Message::Holdings { .. })
    });
    let known = taken(&run, 1).len();
    run.until(|simulation| taken(simulation, 1).len() == known + 2);
    run.crash(2);
    run.start(3);
    run.commit(5);
}

#[test]
fn intervals_that_differ_stop_no_pruning() {
    let mut run = Run::loaded(pruning(2000, 0));
    for (host, interval) in [1100, 2300, 5300, 17_000].into_iter().enumerate() {
        let mut spec = run.committee().spec().clone();
        spec.timing.snapshot_interval = ms(interval);
        run.crash(host);
        run.set_file(host, Committee::new(spec).unwrap());
        run.start(host);
    }
    for _ in 0..3 {
        run.commit(3);
        assert_prunes(&mut run, &[0, 1, 2], 10_000);
        assert_prunes(&mut run, &[3], 20_000);
    }
}

#[test]
fn a_node_whose_snapshots_nobody_endorses_prunes_nothing_and_says_so() {
    let mut run = Run::loaded(pruning(2000, 0));
    run.lose(|_, to, message| {
        to == 0 && matches!(message, Message::Endorse(..) | Message::Holdings { .. })
    });
    run.pass(ms(30_000));
    let is_warning = |event: &Event| matches!(event, Event::SnapshotUnendorsed { .. });
    assert!(run.count(0, is_warning) > 0 && run.count(1, is_warning) == 0);
    assert_eq!(run.status_of(0).oldest, Height(1));
    run.heal();
    assert_prunes(&mut run, &[0], 6000);
}

#[test]
fn snapshots_and_pruning_go_on_after_all_clocks_were_a_year_ahead() {
    for start in [Run::idle, Run::loaded] {
        let mut run = start(pruning(4000, 2000));
        run.pass(ms(5000));
        for (skew, time) in [(365 * 86_400_000, 3000), (0, 10_000)] {
            (0..4).for_each(|host| run.machine(host).clock_skew = skew);
            run.pass(ms(time));
        }
        let (since, before) = (run.now(), taken(&run, 0).len());
        for _ in 0..3 {
            run.commit(3);
            assert_prunes(&mut run, &[0, 1, 2, 3], 12_000);
        }
        let most = (run.now() - since).as_secs() as usize / 2 + 1;
        assert!(taken(&run, 0).len() - before <= most, "{:?}", taken(&run, 0));
        assert!(run.count(0, |event| matches!(event, Event::ChainTimeAhead { .. })) > 0);
    }
}

#[test]
fn exports_that_outlast_the_interval_still_meet() {
    let mut run = Run::loaded(pruning(1000, 0));
    (0..4).for_each(|host| run.set_export_time(host, ms(2300 + 1700 * host as u64)));
    for _ in 0..3 {
        run.commit(3);
        assert_prunes(&mut run, &[0, 1, 2, 3], 60_000);
    }
}

/// A [`Hasher`] whose imports end in a wrong root while the flag is set.
struct Fussy(Hasher, Arc<AtomicBool>);

impl Application for Fussy {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        self.0.apply(block, context)
    }

    fn snapshots(&mut self) -> Option<&mut dyn Snapshots> {
        Some(self)
    }
}

impl Snapshots for Fussy {
    fn export(&mut self) -> Result<Export, BoxError> {
        self.0.export()
    }

    fn import(&mut self, height: Height, bytes: &mut dyn io::Read) -> Result<(), BoxError> {
        match self.1.swap(false, Ordering::SeqCst) {
            true => self.0.import(height, &mut io::repeat(7)),
            false => self.0.import(height, bytes),
        }
    }
}

#[test]
fn after_a_failed_import_the_next_start_takes_the_peers_snapshot_or_else_its_own_again() {
    for (seed, has_other) in [(0, true), (1, true), (2, true), (3, false)] {
        let fails = Arc::new(AtomicBool::new(false));
        let (flag, setup) = (fails.clone(), Setup { seed, ..pruning(60_000, 0) });
        let new = move || Fussy(Hasher::default(), flag.clone());
        let mut run = Run::of(Simulation::with_application(brisk(setup), new).unwrap());
        run.load = Some(ms(700));
        run.until(|simulation| simulation.status(0).unwrap().oldest > Height(1));
        let own = *taken(&run, 0).last().unwrap();
        run.reset_application(0);
        fails.store(true, Ordering::SeqCst);
        run.start(0);
        assert!(Simulation::run_for(&mut run, ms(1000)).unwrap_err().detail.contains("diverged"));
        run.forget_violation();

        if has_other {
            run.until(|simulation| taken(simulation, 1).last() > Some(&own));
        }
        run.start(0);
        run.until(|simulation| {
            let status = simulation.status(0).unwrap();
            assert!(!status.healthy || status.applied >= own);
            status.applied > own
        });
        run.commit(3);
        let is_own = |event: &Event| *event == Event::SnapshotRestored { height: own };
        assert_eq!(run.count(0, is_own), usize::from(!has_other));
    }
}
