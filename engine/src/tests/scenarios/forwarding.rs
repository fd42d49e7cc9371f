//! A follower's writes, for an application without a policy.

use super::policies::outcomes;
use super::{Ledger, Run, ms, transactions};
use crate::api::SubmitError;
use crate::io::{Forwarded, Message};
use crate::primitives::Transactions;
use crate::sim::{Link, Setup, Simulation, SubmissionId};

const FOLLOWER: usize = 4;

fn started() -> Run<Ledger> {
    let setup = Setup { followers: 1, ..Setup::equal(4) };
    let mut run = Run::of(Simulation::signing_as_set(setup, Ledger::default).unwrap());
    run.pass(ms(500));
    run
}

fn write(run: &mut Run<Ledger>, number: u8) -> SubmissionId {
    run.submit(FOLLOWER, Transactions::new([&[number][..], &[number, 1]]).unwrap())
}

/// The numbers of the writes that the chain has ordered.
fn ordered(run: &Run<Ledger>) -> Vec<u8> {
    let all = run.application(FOLLOWER).blocks.iter().flat_map(|block| block.transactions());
    all.filter(|one| one.bytes.len() == 1).map(|one| one.bytes[0]).collect()
}

/// The validator to which the last write went.
fn carrier(run: &Run<Ledger>) -> usize {
    let is_write = |message: &_| matches!(message, &Message::Forwarded(Forwarded::Write { .. }));
    run.sent.iter().rfind(|sent| is_write(&sent.message)).unwrap().to
}

#[test]
fn writes_are_ordered_once_and_in_turn_over_links_that_lose_repeat_and_reorder() {
    let mut run = started();
    run.load = Some(ms(50));
    run.change_links(|from, to, link| {
        if from == FOLLOWER || to == FOLLOWER {
            *link = Link { jitter: ms(60), loss: 0.1, duplication: 0.2, ..*link };
        }
    });
    let send = |number| {
        run.pass(ms(20));
        write(&mut run, number)
    };
    let all: Vec<_> = (0..100).map(send).collect();
    for (number, outcome) in (0..).zip(outcomes(&mut run, &all)) {
        let replies = [(0, vec![number].into()), (1, vec![number, 1].into())];
        assert_eq!(outcome.unwrap().replies, replies.into());
    }
    assert_eq!(ordered(&run), Vec::from_iter(0..100));
}

#[test]
fn a_write_that_takes_seconds_on_a_thin_link_is_sent_once() {
    let mut run = started();
    (0..FOLLOWER).for_each(|host| run.set_bandwidth(FOLLOWER, host, Some(4_000_000)));
    let one = run.submit(FOLLOWER, transactions(1, 1_000_000));
    assert!(outcomes(&mut run, &[one])[0].is_ok());
    let is_write = |message: &_| matches!(message, &Message::Forwarded(Forwarded::Write { .. }));
    assert_eq!(run.sent.iter().filter(|sent| is_write(&sent.message)).count(), 1);
}

#[test]
fn a_write_is_accepted_before_its_receipt_which_waits_for_the_followers_own_application() {
    let mut run = started();
    run.machine(FOLLOWER).apply = ms(6000);
    let one = write(&mut run, 1);
    run.pass(ms(5000));
    assert!(run.is_accepted(one) && run.outcome(one).is_none());
    let receipt = outcomes(&mut run, &[one]).remove(0).unwrap();
    assert!(run.status_of(FOLLOWER).applied >= receipt.height);
}

#[test]
fn a_write_whose_validator_fails_has_an_unknown_outcome_and_is_never_sent_to_another() {
    for restarts in [false, true] {
        let mut run = started();
        let lost = write(&mut run, 1);
        run.until(|simulation| simulation.is_accepted(lost));
        let (carrier, start) = (carrier(&run), run.now());
        run.crash(carrier);
        restarts.then(|| run.start(carrier));
        assert_eq!(outcomes(&mut run, &[lost]), [Err(SubmitError::Skipped)]);
        assert!(run.now() <= start + ms(if restarts { 1000 } else { 4000 }));
        let next = write(&mut run, 2);
        assert!(outcomes(&mut run, &[next])[0].is_ok());
        run.pass(ms(5000));
        assert!([&[1, 2][..], &[2, 1], &[2]].contains(&&ordered(&run)[..]), "{:?}", ordered(&run));
    }
}

#[test]
fn a_validator_that_is_slow_to_order_a_write_does_not_get_the_next() {
    for (millis, is_kept) in [(1000, true), (6000, false)] {
        let mut run = started();
        let first = write(&mut run, 0);
        assert!(outcomes(&mut run, &[first])[0].is_ok());
        let slow = carrier(&run);
        run.machine(slow).apply = ms(millis);
        for number in 1..3 {
            let one = write(&mut run, number);
            assert!(outcomes(&mut run, &[one])[0].is_ok());
        }
        assert_eq!((carrier(&run) == slow, ordered(&run)), (is_kept, vec![0, 1, 2]));
    }
}

#[test]
fn writes_wait_for_those_that_a_slow_validator_still_has() {
    let mut run = started();
    let first = write(&mut run, 0);
    assert!(outcomes(&mut run, &[first])[0].is_ok());
    let slow = carrier(&run);
    run.machine(slow).apply = ms(5000);
    let send = |number| {
        run.pass(ms(1000));
        write(&mut run, number)
    };
    let all: Vec<_> = (1..12).map(send).collect();
    let outcomes = outcomes(&mut run, &all);
    assert!(!outcomes.contains(&Err(SubmitError::NotAValidator)), "{outcomes:?}");
}

#[test]
fn a_validator_that_restarted_between_two_writes_puts_neither_in_doubt() {
    let mut run = started();
    for number in 0..2 {
        let one = write(&mut run, number);
        assert!(outcomes(&mut run, &[one])[0].is_ok());
        let carrier = carrier(&run);
        run.crash(carrier);
        run.start(carrier);
        run.pass(ms(300));
    }
}

#[test]
fn a_follower_that_reaches_no_validator_says_that_nothing_was_ordered() {
    let mut run = started();
    run.lose(|_, _, message| matches!(message, Message::Forwarded(_)));
    let (start, one) = (run.now(), write(&mut run, 1));
    assert_eq!(outcomes(&mut run, &[one]), [Err(SubmitError::NotAValidator)]);
    assert_eq!((run.now() - start, ordered(&run)), (ms(8000), vec![]));
}

#[test]
fn a_follower_refuses_at_once_what_it_has_no_room_for() {
    let mut run = started();
    let mut refusal = |all| {
        let one = run.submit(FOLLOWER, all);
        run.pass(ms(0));
        run.outcome(one).map(|(_, outcome)| outcome.clone().unwrap_err())
    };
    assert!(matches!(
        refusal(transactions(3, 1 << 19)),
        Some(SubmitError::SubmissionTooLarge { .. })
    ));
    (0..8).for_each(|_| assert_eq!(refusal(transactions(1, 1_000_000)), None));
    assert_eq!(refusal(transactions(1, 1_000_000)), Some(SubmitError::QueueFull));
    (8..4096).for_each(|_| assert_eq!(refusal(transactions(1, 1)), None));
    assert_eq!(refusal(transactions(1, 1)), Some(SubmitError::QueueFull));
}
