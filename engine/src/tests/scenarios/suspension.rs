//! Suspending and resuming while replicas see different things.

use std::collections::BTreeSet;

use super::{DELAY, Run, index, ms};
use crate::api::Event;
use crate::io::Message;
use crate::primitives::View;
use crate::sim::{Setup, Tactic};
use crate::types::Command;

/// Runs until every running host is at one height, and compares their standings there.
#[track_caller]
fn assert_same_standings(run: &mut Run) {
    let running = run.running();
    run.until(|simulation| {
        let height = simulation.chain().len() as u64;
        running.iter().all(|host| simulation.status(*host).unwrap().height.0 == height)
    });
    assert!(running.iter().all(|host| run.standings(*host) == run.standings(running[0])));
}

#[test]
fn all_judge_proposals_alike_when_half_see_the_commit_of_a_suspend_late() {
    // The size decides how soon after the Suspend the dead one's next turn comes.
    for (validators, half) in (4..=7).flat_map(|validators| [(validators, 0), (validators, 1)]) {
        for lateness in [ms(300), ms(1500)] {
            let mut run = Run::loaded(Setup::equal(validators));
            run.crash(0);
            let suspend = run.until_proposed(|block| !block.commands.is_empty()).height();
            run.until_proposed(|block| block.height() > suspend && block.is_direct());
            run.pass(ms(1));
            run.meddle(move |_, to, _| Some(lateness * u32::from(to % 2 == half)));
            run.pass(DELAY * 4);
            for host in 1..validators {
                assert_eq!(run.suspended(host).is_empty(), host % 2 == half);
            }

            run.heal();
            run.commit(2 * validators);
            assert_same_standings(&mut run);
            assert_eq!(run.suspended(1), [0]);
            assert!(lateness > ms(1000) || run.blamed() == [0]);
        }
    }
}

#[test]
fn all_derive_the_same_dummies_when_half_saw_a_block_that_was_never_certified() {
    for witness in [0, 2, 3] {
        let mut run = Run::loaded(Setup::equal(4));
        run.lose(move |_, to, message| match message {
            Message::Proposal(one) => {
                one.block.view == View(7) || one.block.view == View(6) && to != witness
            }
            Message::Relayed(_) => true,
            _ => false,
        });
        run.commit(10);
        let voters =
            run.sent.iter().filter(|sent| sent.vote().is_some_and(|one| one.view == View(6)));
        assert_eq!(voters.map(|sent| sent.from).collect::<BTreeSet<_>>(), [1, witness].into());
        for host in 0..4 {
            let missed = run.events(host).iter().filter_map(|(_, event)| match event {
                Event::ProposalMissed { validator, view, .. } => Some((validator.0, view.0)),
                _ => None,
            });
            assert_eq!(missed.collect::<Vec<_>>(), [(1, 6), (2, 7)]);
        }
        assert_same_standings(&mut run);
    }
}

#[test]
fn the_slowest_validator_is_resumed_although_no_qc_ever_holds_its_vote() {
    for slow in 0..4 {
        let mut run = Run::loaded(Setup::equal(4));
        run.crash(slow);
        run.until_committed(Command::Suspend(index(slow)));
        run.change_links(|from, to, link| {
            link.delay *= if slow == from || slow == to { 4 } else { 1 }
        });
        run.start(slow);
        run.until_committed(Command::Resume(index(slow)));
        let mut proposals = run.sent.iter().filter_map(|sent| sent.proposal());
        assert!(proposals.all(|block| !block.certificates.qc.signers.contains(index(slow))));
    }
}

#[test]
fn one_that_votes_and_never_proposes_costs_less_and_less() {
    let mut run = Run::loaded(Setup::equal(4));
    run.corrupt(3, &[Tactic::NeverProposes]);
    run.commit(300);
    let suspensions = run.events(0).iter().filter_map(|(_, event)| match event {
        Event::Suspended { height, votes_owed, .. } => Some((height.0, *votes_owed)),
        _ => None,
    });
    let (heights, debts): (Vec<_>, Vec<_>) = suspensions.unzip();
    assert_eq!(debts, [8, 32, 128, 512]);
    let respites: Vec<_> = heights.windows(2).map(|pair| pair[1] - pair[0]).collect();
    assert!(respites.is_sorted_by(|earlier, later| earlier * 2 < *later), "{respites:?}");
}

#[test]
fn standings_match_the_peers_after_a_crash_anywhere_in_the_commit_of_a_command() {
    for command in [Command::Suspend(index(0)), Command::Resume(index(0))] {
        let mut had_committed = BTreeSet::new();
        for actions in 0..40 {
            let mut run = Run::idle(Setup { seed: actions as u64, ..Setup::equal(5) });
            run.machine(2).sync = ms(2);
            run.crash(0);
            if matches!(command, Command::Resume(_)) {
                run.until_committed(Command::Suspend(index(0)));
                run.start(0);
            }
            let height = run
                .until_proposed(|block| block.commands == std::slice::from_ref(&command))
                .height();
            run.crash_after(2, actions);
            run.until(|simulation| !simulation.is_up(2));
            run.start(2);
            had_committed.insert(run.status_of(2).height >= height);

            run.commit(3);
            assert_same_standings(&mut run);
            assert_eq!(run.standings(2)[0].suspended, matches!(command, Command::Suspend(_)));
        }
        assert_eq!(had_committed.len(), 2, "crashes must fall on both sides of the commit");
    }
}

#[test]
fn outages_that_roll_across_everyone_keep_the_cap_and_end_with_all_resumed() {
    // Debts outlast the next outages, so that more are due than the cap has room for.
    let mut setup = Setup::equal(7);
    setup.spec.suspension.resume_votes = 60;
    let mut run = Run::idle(setup);
    let mut was_crowded = false;
    for host in 0..7 {
        run.crash(host);
        let witness = (host + 1) % 7;
        while !run.suspended(witness).contains(&host) {
            assert!(run.commit(1) < ms(5000) && run.chain().len() < 1000);
            let suspended = run.suspended(witness);
            assert!(suspended.len() <= 2);
            was_crowded |= !suspended.contains(&host) && run.standings(witness)[host].missed > 3;
        }
        run.start(host);
    }
    assert!(was_crowded);
    run.commit(80);
    assert!((0..7).all(|host| run.suspended(host).is_empty()));
}

/// A known limit: the one large leader that is left alternates with the dead one.
#[test]
fn with_nearly_a_third_suspended_and_a_third_dead_commits_wait_for_the_small_validators_turns() {
    let mut run = Run::loaded(Setup::weighted([20, 20, 20, 1]));
    run.crash(1);
    run.until_committed(Command::Suspend(index(1)));
    run.crash(2);
    run.start(1);
    let view = run.status_of(0).view;
    run.until_committed(Command::Resume(index(1)));
    let rounds_of_leaders = (run.status_of(0).view.0 - view.0) / 61;
    assert!((1..=4).contains(&rounds_of_leaders), "{rounds_of_leaders}");
    run.commit(10);
}
