//! Each setting of a committee, at two values, has the effect that it is documented to have.

use super::{DELAY, Run, Stage, index, ms, transactions};
use crate::api::{Event, Offence, SubmitError};
use crate::committee::CommitteeSpec;
use crate::io::Message;
use crate::primitives::{Timestamp, View};
use crate::sim::{Setup, Tactic};
use crate::types::{BlockContent, Command, Position};

fn setup(validators: usize, change: impl FnOnce(&mut CommitteeSpec)) -> Setup {
    let mut setup = Setup::equal(validators);
    change(&mut setup.spec);
    setup
}

#[test]
fn view_timeout_is_the_wait_for_a_dead_leader() {
    for timeout in [ms(200), ms(3000)] {
        let mut run = Run::loaded(setup(4, |spec| spec.timing.view_timeout = timeout));
        run.crash(2);
        run.commit(2);
        // It counts from the start if the leader is silent, and else from the second QC.
        let (at, view) = run.timeouts(0)[0];
        assert!((timeout..=timeout + DELAY * 4).contains(&at) && view == View(3), "{at:?}");
    }
}

#[test]
fn max_view_timeout_caps_its_growth() {
    for longest in [ms(2000), ms(30_000)] {
        let mut stage = Stage::with(9, |setup| setup.spec.timing.max_view_timeout = longest);
        stage.time_out(20);
        stage.show(stage.tip.clone());
        stage.pass(ms(60_000));
        assert_eq!(stage.timeouts(9), [(DELAY + longest, View(21))]);
    }
}

#[test]
fn idle_interval_spaces_empty_blocks_and_delays_no_transaction() {
    for interval in [ms(100), ms(5000)] {
        let mut run = Run::idle(setup(4, |spec| spec.timing.idle_interval = interval));
        run.commit(6);
        assert_eq!(run.commit(5), (interval + DELAY * 2) * 5);
        let id = run.submit(0, transactions(1, 8));
        run.pass(DELAY * 6);
        assert!(run.outcome(id).unwrap().1.is_ok());
        assert_eq!(run.timeouts(0), []);
    }
}

#[test]
fn max_clock_drift_holds_a_vote_until_the_clock_allows_it() {
    for drift in [200, 900] {
        let mut stage = Stage::with(9, |setup| setup.spec.timing.max_clock_drift = ms(drift));
        stage.pass(ms(0));
        let start = stage.heard().find_map(|sent| match &sent.message {
            Message::Report(report) => Some(report.clock.0),
            _ => None,
        });
        let timestamp = Timestamp(start.unwrap() + 1000);
        stage.propose(BlockContent { timestamp, ..stage.next_block() });
        stage.pass(ms(1000));
        assert_eq!(stage.heard().find(|sent| sent.vote().is_some()).unwrap().at, ms(1000 - drift));
    }
}

#[test]
fn suspend_after_is_the_number_of_misses() {
    for misses in [1, 5] {
        let mut run = Run::idle(setup(7, |spec| spec.suspension.suspend_after = misses));
        run.crash(3);
        run.until_committed(Command::Suspend(index(3)));
        assert_eq!(run.timeouts(0).len(), misses as usize);
    }
}

#[test]
fn resume_votes_is_the_number_of_votes_that_bring_one_back() {
    for votes in [1, 20] {
        let mut run = Run::idle(setup(4, |spec| spec.suspension.resume_votes = votes));
        run.crash(3);
        run.until_committed(Command::Suspend(index(3)));
        run.start(3);
        let resume = run.until_proposed(|block| !block.commands.is_empty());
        // It is due once the last vote is committed, which takes one block more.
        let before = std::iter::successors(Some(&resume), |block| run.forge.block(&block.parent()));
        assert_eq!(
            before.skip(2).map(|block| block.attendance.len()).sum::<usize>(),
            votes as usize
        );
    }
}

#[test]
fn max_resume_votes_caps_the_debt() {
    for (most, expected) in [(8, [8, 8, 8]), (20, [8, 20, 20])] {
        let mut run = Run::idle(setup(4, |spec| spec.suspension.max_resume_votes = most));
        run.corrupt(3, &[Tactic::NeverProposes]);
        run.commit(80);
        let debts = run.events(0).iter().filter_map(|(_, event)| match event {
            Event::Suspended { votes_owed, .. } => Some(*votes_owed),
            _ => None,
        });
        assert_eq!(debts.take(3).collect::<Vec<_>>(), expected);
    }
}

#[test]
fn forgive_after_is_the_number_of_proposals_that_cancel_a_miss() {
    for proposals in [1, 6] {
        let mut run = Run::idle(setup(4, |spec| spec.suspension.forgive_after = proposals));
        run.lose(
            |_, _, message| matches!(message, Message::Proposal(one) if one.block.view == View(1)),
        );
        for missed in [1, 0] {
            run.until(|simulation| {
                simulation.status(1).unwrap().validators[0].standing.missed == missed
            });
        }
        let own = run.chain().iter().filter(|block| block.proposer == index(0));
        assert_eq!(own.count(), proposals as usize);
    }
}

#[test]
fn max_transaction_bytes_binds_clients_and_peers() {
    for limit in [10, 1000] {
        let mut stage =
            Stage::with(9, |setup| setup.spec.limits.max_transaction_bytes = limit as u64);
        for (sequence, bytes) in [(0, limit), (1, limit + 1)] {
            let id = stage.submit(9, transactions(1, bytes));
            let position = Position { incarnation: 0, sequence };
            let batch = stage.forge.batch(index(0), position, &vec![0; bytes]);
            stage.say(0, Message::Batch(batch));
            let refusal =
                (bytes > limit).then_some(Err(SubmitError::TransactionTooLarge { bytes, limit }));
            assert_eq!(stage.outcome(id).map(|(_, answer)| answer.clone()), refusal);
            assert_eq!(stage.offences(), vec![Offence::Malformed; bytes - limit]);
        }
    }
}

#[test]
fn max_block_bytes_splits_a_submission_over_blocks() {
    for (limit, expected) in [(100, &[10, 10, 5][..]), (200, &[20, 5])] {
        let mut run = Run::idle(setup(4, |spec| {
            (spec.limits.max_transaction_bytes, spec.limits.max_block_bytes) = (10, limit);
        }));
        run.submit(0, transactions(25, 10));
        run.commit(8);
        let counts = run.chain().iter().map(|block| block.transactions).filter(|count| *count > 0);
        assert_eq!(counts.collect::<Vec<_>>(), expected);
    }
}

#[test]
fn max_execution_lag_is_how_far_payload_runs_ahead_of_execution() {
    for lag in [4, 12] {
        let mut run = Run::loaded(setup(4, |spec| spec.limits.max_execution_lag = lag));
        // No result comes, though X6 holds every round for as long as it may.
        (0..4).for_each(|host| run.machine(host).apply = ms(3_600_000));
        run.commit(20);
        let last = run.chain().iter().rfind(|block| block.transactions > 0);
        assert_eq!(last.unwrap().height.above(last.unwrap().result.height), lag);
    }
}

#[test]
fn a_nodes_own_timing_has_the_effect_of_the_committees_in_every_epoch() {
    let course = |setup: Setup| {
        let mut run = Run::idle(setup);
        run.hand_over(&[0, 1, 2, 3], |_| ());
        // A dead validator, a wrong clock and a slow network bring each setting into play.
        run.crash(3);
        run.machine(0).clock_skew = -5000;
        run.pass(ms(10_000));
        run.change_links(|_, _, link| link.delay = ms(1500));
        run.pass(ms(40_000));
        (run.timeouts(1), run.chain().iter().map(|block| block.timestamp).collect::<Vec<_>>())
    };
    type Change = (fn(&mut crate::Timing), fn(&mut crate::Options));
    let changes: [Change; 4] = [
        (|all| all.view_timeout = ms(700), |own| own.view_timeout = Some(ms(700))),
        (|all| all.max_view_timeout = ms(1100), |own| own.max_view_timeout = Some(ms(1100))),
        (|all| all.idle_interval = ms(200), |own| own.idle_interval = Some(ms(200))),
        (|all| all.max_clock_drift = ms(1000), |own| own.max_clock_drift = Some(ms(1000))),
    ];
    for (change_committee, change_options) in changes {
        let (mut shared, mut own) = (Setup::equal(4), Setup::equal(4));
        change_committee(&mut shared.spec.timing);
        change_options(&mut own.options);
        let own = course(own);
        assert!(own == course(shared) && own != course(Setup::equal(4)));
    }
}
