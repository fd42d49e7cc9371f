//! P9: no minority holds the chain's time back, so an hour of it is an hour.

use std::time::Duration;

use super::{Run, ms, transactions};
use crate::api::{Event, TimeoutReason};
use crate::io::Message;
use crate::sim::{Setup, Tactic};

/// By how much the chain backdates a write that is given to `host` now.
fn backdating(run: &mut Run, host: usize) -> Duration {
    let (start, write) = (run.now(), run.submit(host, transactions(1, 1)));
    run.until(|simulation| simulation.outcome(write).is_some());
    let height = run.outcome(write).unwrap().1.clone().unwrap().height;
    start.saturating_sub(run.time_of(run.chain()[height.0 as usize - 1].timestamp))
}

#[test]
fn one_slow_clock_in_a_bare_quorum_neither_holds_time_back_nor_loses_its_vote() {
    let mut run = Run::idle(Setup::equal(4));
    run.machine(3).clock_skew = -7_200_000;
    // The others have never heard the time of the one that is down.
    (0..4).for_each(|host| run.crash(host));
    [0, 1, 3].into_iter().for_each(|host| run.start(host));
    run.pass(ms(30_000));
    for host in [0, 1, 3, 3] {
        assert!(backdating(&mut run, host) <= ms(5100));
    }
    assert_eq!(run.blamed(), [2]);
}

#[test]
fn the_first_leader_after_an_outage_cannot_date_a_write_before_it() {
    let mut refusals = 0;
    for blocks in 5..=8 {
        let mut run = Run::idle(Setup::equal(4));
        run.corrupt(3, &[Tactic::FalseClocks]);
        run.commit(blocks);
        // If it leads, it makes a block that nobody sees before the outage.
        run.lose(|_, _, message| matches!(message, Message::Proposal(_) | Message::Batch(_)));
        run.submit(3, transactions(1, 2));
        run.pass(ms(1));
        (0..4).for_each(|host| run.crash(host));
        run.heal();
        run.pass(ms(7_200_000));
        (0..4).for_each(|host| run.start(host));
        assert!(backdating(&mut run, 0) <= ms(2000));
        refusals += run.count(0, |event| {
            matches!(event, Event::ViewTimedOut { reason: TimeoutReason::TimestampBehind, .. })
        });
    }
    assert!(refusals > 0);
}

#[test]
fn the_clock_of_a_validator_that_is_gone_does_not_split_those_who_remember_it_from_the_rest() {
    let mut run = Run::idle(Setup::equal(4));
    for host in [2, 3] {
        run.machine(host).clock_skew = -7_200_000;
    }
    run.pass(ms(3000));
    [3, 0].into_iter().for_each(|host| run.crash(host));
    run.start(0);
    run.pass(ms(30_000));
    assert!(backdating(&mut run, 1) <= ms(5100));
}
