//! P12 and P13: leaders that are dead, stopped or always late, and honest ones that are only far away.

use std::time::Duration;

use super::{DELAY, Run, index, ms};
use crate::api::{Event, TimeoutReason};
use crate::io::Message;
use crate::sim::{Link, Setup, Tactic};
use crate::types::Command;

const TIMEOUT: Duration = ms(1000);
const MINUTE: Duration = ms(60_000);

fn running(size: usize) -> Run {
    let mut run = Run::loaded(Setup::equal(size));
    run.pass(TIMEOUT * 2);
    run
}

/// The blocks that commit in `time`, against one for each delay.
fn share_of_rate(run: &mut Run, time: Duration) -> f64 {
    let before = run.chain().len();
    for _ in 0..time.as_secs() {
        run.pass(ms(1000));
        run.sent.clear();
    }
    (run.chain().len() - before) as f64 / time.div_duration_f64(DELAY)
}

fn gave_up(run: &Run, host: usize, why: TimeoutReason) -> bool {
    run.count(host, |event| matches!(event, Event::ViewTimedOut { reason, .. } if *reason == why))
        > 0
}

/// The longest that a submission since `first` has waited for its receipt.
fn longest_wait(run: &Run, first: usize) -> Duration {
    run.waits(first).into_iter().max().unwrap()
}

#[test]
fn any_number_of_dead_leaders_cost_one_timeout() {
    for (size, dead) in [(4, &[1][..]), (10, &[1, 2, 3]), (10, &[0, 4, 7])] {
        let mut run = running(size);
        let first = run.submitted.len();
        dead.iter().for_each(|host| run.crash(*host));
        run.pass(TIMEOUT * 4);
        assert_eq!((run.blamed(), run.suspended(size - 1)), (dead.to_vec(), dead.to_vec()));
        assert!(longest_wait(&run, first) < TIMEOUT * 13 / 10, "{:?}", longest_wait(&run, first));
        assert!(gave_up(&run, size - 1, TimeoutReason::LeaderSilent));
    }
}

#[test]
fn a_rolling_restart_costs_no_timeout() {
    let mut run = Run::loaded(Setup { link: Link::with_delay(ms(5)), ..Setup::equal(4) });
    run.pass(TIMEOUT);
    for host in 0..4 {
        run.stop(host);
        run.pass(TIMEOUT / 2);
        assert!(!run.is_up(host) && gave_up(&run, (host + 1) % 4, TimeoutReason::LeaderStopped));
        run.start(host);
        run.pass(TIMEOUT / 2);
    }
    assert!(longest_wait(&run, 0) < TIMEOUT / 8, "{:?}", longest_wait(&run, 0));
}

#[test]
fn a_node_that_was_frozen_takes_nobody_for_silent() {
    let mut run = running(4);
    run.freeze(3, TIMEOUT * 5);
    run.pass(TIMEOUT * 8);
    assert!(!gave_up(&run, 3, TimeoutReason::LeaderSilent));
    assert_eq!(run.blamed(), [3]);
}

#[test]
fn a_leader_that_is_always_late_is_suspended_and_costs_under_a_quarter_of_the_first_minute() {
    assert_rate_with_a_late_leader(1, 0.75);
}

#[test]
#[ignore = "simulates 100,000 blocks"]
fn a_leader_that_is_always_late_costs_under_a_twentieth_of_ten_minutes() {
    assert_rate_with_a_late_leader(10, 0.95);
}

fn assert_rate_with_a_late_leader(minutes: u32, least: f64) {
    let late = |by| {
        move |run: &mut Run| {
            run.meddle(move |from, _, message| {
                Some(ms(if from == 0 && matches!(message, Message::Proposal(_)) { by } else { 0 }))
            })
        }
    };
    let slow_disk = |run: &mut Run| run.machine(0).sync = ms(300);
    let stamps_ahead = |run: &mut Run| run.corrupt(0, &[Tactic::FutureTimestamps]);
    for fault in [&late(200) as &dyn Fn(&mut Run), &late(940), &slow_disk, &stamps_ahead] {
        let mut run = running(4);
        fault(&mut run);
        let share = share_of_rate(&mut run, MINUTE * minutes);
        println!("{share} of the rate");
        assert!(share > least, "{share}");
        assert_eq!(run.blamed(), [0]);
        assert!(run.chain().iter().any(|one| one.commands.contains(&Command::Suspend(index(0)))));
        assert!(gave_up(&run, 1, TimeoutReason::LeaderSlow));
    }
}

#[test]
fn a_leader_that_keeps_the_qc_back_with_its_own_vote_is_suspended() {
    let mut run = running(4);
    run.corrupt(0, &[]);
    let committee = run.committee().clone();
    run.meddle(move |from, to, message| match message {
        Message::Proposal(one) | Message::Relayed(one)
            if to == 3 && committee.leader(one.block.view) == index(0) =>
        {
            None
        }
        Message::Vote(vote) if from == 0 && committee.leader(vote.block.view) == index(0) => {
            Some(ms(900))
        }
        Message::Certificates { .. } | Message::NewView(_) if from == 0 => None,
        Message::Proposal(one) if from == 0 && !one.is_early => None,
        _ => Some(ms(0)),
    });
    run.pass(TIMEOUT * 15);
    assert_eq!(run.blamed(), [0]);
}

#[test]
fn evidence_leaves_a_leader_no_time_in_hand() {
    let is_blamed = [&[][..], &[Tactic::DoubleVotes]].map(|tactics| {
        let mut run = running(4);
        run.corrupt(0, tactics);
        run.meddle(|from, _, message| {
            Some(ms(if from == 0 && matches!(message, Message::Proposal(_)) { 300 } else { 0 }))
        });
        run.pass(TIMEOUT * 2);
        gave_up(&run, 1, TimeoutReason::LeaderSlow)
    });
    assert_eq!(is_blamed, [false, true]);
}

#[test]
fn a_leader_inside_its_increment_is_not_blamed_and_a_setting_widens_that() {
    for (late, turn_increment) in [(140, None), (400, Some(ms(450)))] {
        let mut setup = Setup::equal(4);
        setup.options.turn_increment = turn_increment;
        let mut run = Run::loaded(setup);
        run.meddle(move |from, _, message| {
            Some(ms(if from == 0 && matches!(message, Message::Proposal(_)) { late } else { 0 }))
        });
        assert!(share_of_rate(&mut run, MINUTE) < 0.5);
        assert!(run.blamed().is_empty(), "{:?}", run.blamed());
    }
}

#[test]
fn a_validator_that_is_far_from_the_rest_is_never_blamed() {
    let mut run = Run::loaded(Setup { link: Link::with_delay(ms(2)), ..Setup::equal(4) });
    run.load = Some(DELAY);
    run.pass(TIMEOUT);
    run.change_links(|from, to, link| link.delay = ms(if from == 0 || to == 0 { 150 } else { 2 }));
    share_of_rate(&mut run, MINUTE * 2);
    assert!(run.blamed().is_empty(), "{:?}", run.blamed());
}

#[test]
fn commits_go_on_when_the_network_turns_slow() {
    let mut run = Run::loaded(Setup { link: Link::with_delay(ms(10)), ..Setup::equal(4) });
    run.pass(TIMEOUT * 2);
    run.load = Some(ms(200));
    run.change_links(|_, _, link| link.delay = ms(900));
    assert!(run.commit(50) < MINUTE * 2);
    assert!(run.suspended(0).is_empty());
}
