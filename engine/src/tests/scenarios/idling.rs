//! P8 with the default interval: a chain that has nothing to do.

use std::time::Duration;

use super::{DELAY, Run, Stage, index, members, ms};
use crate::api::Event;
use crate::io::Message;
use crate::primitives::{Transactions, View};
use crate::sim::{Link, Setup, Simulation, Tactic};
use crate::types::{BlockContent, Certificates, Command};

const TIMEOUT: Duration = ms(1000);

/// Four validators and a follower, which have come to rest.
fn resting() -> Run {
    let mut run = Run::of(Simulation::new(Setup { followers: 1, ..Setup::equal(4) }).unwrap());
    run.pass(ms(5000));
    run
}

/// How long a write through `host` takes.
#[track_caller]
fn write(run: &mut Run, host: usize) -> Duration {
    let now = run.now().as_nanos().to_le_bytes();
    run.write(host, Transactions::new([&now[..]]).unwrap())
}

#[track_caller]
fn read(run: &mut Run, host: usize) -> Duration {
    let (start, id) = (run.now(), run.barrier(host));
    run.until(|simulation| simulation.outcome(id).is_some());
    run.now() - start
}

fn sleeping_leader(run: &Run) -> usize {
    run.status_of(0).next_leaders[0].get()
}

#[test]
fn an_idle_chain_makes_a_block_a_minute_stays_healthy_and_takes_a_write_at_once() {
    let mut run = resting();
    let before = run.chain().len();
    for _ in 0..600 {
        run.pass(TIMEOUT);
        assert!((0..5).all(|host| run.status_of(host).healthy));
    }
    assert!((9..=10).contains(&(run.chain().len() - before)));
    for host in 0..5 {
        let is_trouble = |event: &Event| matches!(event.name(), "stalled" | "view_timed_out");
        assert_eq!(run.count(host, is_trouble), 0);
    }
    for host in 0..4 {
        assert!(write(&mut run, host) <= DELAY * 4);
        run.pass(TIMEOUT);
    }
}

#[test]
fn a_write_gets_its_result_certified_and_committed_and_then_the_chain_rests() {
    let mut run = resting();
    let before = run.chain().len();
    write(&mut run, 0);
    run.pass(TIMEOUT);
    let written = run.chain().iter().rfind(|block| block.transactions > 0).unwrap().height;
    assert!(run.chain().last().unwrap().result.height >= written);
    run.pass(TIMEOUT * 30);
    assert!(run.chain().len() - before <= 4, "{} blocks", run.chain().len() - before);
}

#[test]
fn one_write_after_another_takes_two_blocks_each() {
    let mut run = Run::of(
        Simulation::new(Setup { link: Link::with_delay(ms(0)), ..Setup::equal(4) }).unwrap(),
    );
    (0..4).for_each(|host| run.machine(host).sync = Duration::from_micros(200));
    run.pass(TIMEOUT * 5);
    let before = run.chain().len();
    (0..20).for_each(|_| _ = write(&mut run, 0));
    assert!(run.chain().len() - before <= 2 * 20, "{}", run.chain().len() - before);
}

#[test]
fn an_idle_chain_takes_one_snapshot_of_its_last_write_and_prunes_it() {
    let mut setup = Setup::equal(4);
    setup.spec.timing.snapshot_interval = TIMEOUT * 4;
    setup.options.retain = Some(TIMEOUT);
    let mut run = Run::of(Simulation::new(setup).unwrap());
    run.machine(3).clock_skew = 8000;
    run.pass(TIMEOUT * 5);
    write(&mut run, 0);
    let written = run.chain().last().unwrap().height;
    run.pass(TIMEOUT * 10);
    assert!((0..4).all(|host| run.status_of(host).oldest > written));
    let blocks = run.chain().len();
    run.pass(TIMEOUT * 40);
    assert_eq!(run.chain().len(), blocks);
}

#[test]
fn a_read_takes_one_round_trip_and_no_block() {
    let mut run = resting();
    write(&mut run, 0);
    run.pass(TIMEOUT);
    let before = run.chain().len();
    for host in 0..5 {
        assert_eq!(read(&mut run, host), DELAY * 2);
    }
    run.pass(TIMEOUT);
    assert_eq!(run.chain().len(), before);
}

#[test]
fn a_read_gets_the_block_that_it_needs_if_a_faulty_validator_claims_a_later_vote() {
    let mut run = resting();
    run.corrupt(0, &[Tactic::FalseReports]);
    run.meddle(|from, _, _| Some(ms(if from == 0 { 0 } else { 1 })));
    let waits: Vec<_> = (0..8).map(|_| read(&mut run, 4)).collect();
    assert!(waits.iter().all(|wait| *wait < TIMEOUT / 2), "{waits:?}");
    assert!(waits.iter().any(|wait| *wait > TIMEOUT / 8));
}

#[test]
fn a_write_waits_one_timeout_if_the_sleeping_leader_has_just_died_or_ignores_it() {
    for is_dead in [true, false] {
        let mut run = resting();
        let leader = sleeping_leader(&run);
        match is_dead {
            true => run.crash(leader),
            false => run.corrupt(leader, &[Tactic::NeverProposes]),
        }
        let wait = write(&mut run, (leader + 1) % 4);
        assert!(wait < TIMEOUT * 3 / 2, "{wait:?}");
    }
}

#[test]
fn a_leader_that_cannot_see_a_need_is_told_of_it_and_not_blamed() {
    let mut run = resting();
    let leader = sleeping_leader(&run);
    run.lose(move |_, to, message| to == leader && matches!(message, Message::Batch(_)));
    assert!(write(&mut run, (leader + 1) % 4) < TIMEOUT);
    run.pass(TIMEOUT * 5);
    assert!(run.blamed().is_empty());
}

#[test]
fn a_faulty_validator_cannot_use_up_a_followers_call_for_a_block() {
    let mut run = resting();
    run.corrupt(0, &[Tactic::FalseReports]);
    run.meddle(|from, _, _| Some(ms(if from == 0 { 0 } else { 1 })));
    for _ in 0..8 {
        let last = run.sent.iter().rev().find_map(|sent| sent.vote()).unwrap();
        let highest = Certificates { qc: run.forge.qc(last, members(0..3)), tc: None };
        run.transmit(0, members([4]), &Message::Wake(highest));
        assert!(read(&mut run, 4) < TIMEOUT / 2);
        run.pass(TIMEOUT);
    }
}

#[test]
fn a_node_that_lacks_the_certified_block_starts_no_deadline_without_telling_everyone() {
    for is_proposal in [true, false] {
        let mut stage = Stage::with(9, |setup| setup.spec.timing.idle_interval = TIMEOUT * 50);
        let first = stage.next_block();
        let hidden = stage.forge.proposal(first).block.reference();
        stage.tip.qc = stage.forge.qc(hidden, Stage::quorum());
        let (orphan, wake) = (stage.next_block(), Message::Wake(stage.tip.clone()));
        match is_proposal {
            true => _ = stage.propose(BlockContent { view: View(5), ..orphan }),
            false => stage.say(4, wake.clone()),
        }
        stage.pass(TIMEOUT / 8);
        assert!(stage.heard().any(|sent| sent.message == wake));
    }
}

#[test]
fn an_idle_chain_suspends_the_dead_and_resumes_the_living_in_seconds() {
    let mut run = resting();
    let start = run.now();
    run.crash(2);
    run.until(|simulation| simulation.status(0).unwrap().validators[2].standing.suspended);
    assert!(run.now() - start < TIMEOUT * 3);
    run.pass(TIMEOUT);
    let (blocks, start) = (run.chain().len(), run.now() + TIMEOUT * 30);
    run.pass(TIMEOUT * 30);
    assert_eq!(run.chain().len(), blocks);
    run.start(2);
    run.until_committed(Command::Resume(index(2)));
    assert!(run.now() - start < TIMEOUT * 2);
}

#[test]
fn an_idle_chain_without_a_quorum_is_not_healthy() {
    let mut run = resting();
    (0..2).for_each(|host| run.freeze(host, TIMEOUT * 60));
    run.pass(TIMEOUT * 25);
    assert!((2..5).all(|host| !run.status_of(host).healthy));
    assert!(run.count(2, |event| matches!(event, Event::Stalled { .. })) > 0);
}

fn large_and_resting() -> Run {
    let mut run = Run::of(Simulation::new(Setup::equal(16)).unwrap());
    run.pass(ms(5000));
    run
}

#[test]
fn a_large_committee_at_rest_beats_seldom_stays_healthy_and_takes_a_write_at_once() {
    let mut run = large_and_resting();
    run.sent.clear();
    for _ in 0..20 {
        run.pass(TIMEOUT);
        assert!((0..16).all(|host| run.status_of(host).healthy));
    }
    let beats = run.sent.iter().filter(|sent| matches!(sent.message, Message::Alive { .. }));
    assert_eq!(beats.filter(|sent| (sent.from, sent.to) == (0, 1)).count(), 10);
    assert!(write(&mut run, 0) <= DELAY * 4);
}

#[test]
fn five_leaders_in_a_row_that_die_in_a_large_committee_at_rest_cost_one_timeout() {
    let mut run = large_and_resting();
    let first = sleeping_leader(&run);
    (first..first + 5).for_each(|host| run.crash(host % 16));
    let wait = write(&mut run, (first + 8) % 16);
    assert!(wait < TIMEOUT * 3 / 2, "{wait:?}, {:?}", run.timeouts((first + 8) % 16));
}

#[test]
fn a_member_that_has_all_but_the_leader_beat_at_the_full_rate_does_not_get_it_blamed() {
    let mut run = large_and_resting();
    let leader = sleeping_leader(&run);
    let faulty = (leader + 8) % 16;
    for _ in 0..40 {
        let others = members((0..16).filter(|host| ![leader, faulty].contains(host)));
        run.transmit(faulty, others, &Message::Alive { is_resting: false });
        run.pass(TIMEOUT / 8);
    }
    let is_timeout = |event: &Event| event.name() == "view_timed_out";
    assert!((0..16).all(|host| run.count(host, is_timeout) == 0));
}

#[test]
fn a_member_that_links_late_with_the_sleeping_leader_alone_does_not_get_it_blamed() {
    let leader = sleeping_leader(&large_and_resting());
    for millis in [600, 1200, 1800] {
        let mut run = Run::of(Simulation::new(Setup::equal(16)).unwrap());
        run.keep_apart(Some([leader, (leader + 8) % 16]));
        run.pass(ms(millis));
        run.keep_apart(None);
        run.pass(ms(70_000));
        assert!(run.timeouts(0).is_empty(), "{millis}: {:?}", run.timeouts(0));
    }
}
