//! Validators whose voting record is gone, or is an old copy (S6).

use std::time::Duration;

use super::{Run, index, ms, transactions};
use crate::api::Event;
use crate::io::Message;
use crate::primitives::View;
use crate::sim::Setup;
use crate::types::Command;

fn signed_views(run: &Run, host: usize, since: Duration) -> Vec<View> {
    let sent = run.sent.iter().filter(|sent| sent.from == host && sent.at >= since);
    let view = |message: &Message| match message {
        Message::Vote(vote) => Some(vote.block.view),
        Message::Proposal(proposal) => Some(proposal.block.view),
        Message::NewView(newview) => Some(newview.signed.view),
        _ => None,
    };
    sent.filter_map(|sent| view(&sent.message)).collect()
}

#[test]
fn a_wiped_validator_signs_only_past_the_bound_and_its_clients_are_served_again() {
    let mut run = Run::loaded(Setup::equal(4));
    run.commit(20);
    let (view, wiped) = (run.status_of(0).view, run.now());
    run.wipe(0);
    run.start(0);
    let submission = run.submit(0, transactions(1, 1));
    run.until(|simulation| simulation.outcome(submission).is_some());
    assert!(run.outcome(submission).unwrap().1.is_ok());
    run.commit(20);
    // Two entries, each with one skip.
    assert!(signed_views(&run, 0, wiped + ms(1)).into_iter().min().unwrap().0 > view.0 + 4);
    assert_eq!(run.count(0, |event| *event == Event::SigningResumed), 1);
}

#[test]
fn the_wait_outlasts_a_restart() {
    let mut run = Run::loaded(Setup::equal(4));
    run.commit(20);
    run.lose(|_, _, message| matches!(message, Message::PollAnswer(..)));
    run.wipe(0);
    let wiped = run.now();
    for _ in 0..2 {
        run.start(0);
        run.commit(20);
        run.crash(0);
    }
    assert_eq!(signed_views(&run, 0, wiped + ms(1)), []);
}

#[test]
fn a_committee_that_cannot_move_without_it_waits_for_the_override() {
    let mut run = Run::loaded(Setup::equal(4));
    run.commit(20);
    run.crash(1);
    run.wipe(0);
    run.start(0);
    run.pass(ms(25_000));
    assert!(
        run.count(0, |event| matches!(event, Event::WaitingToSign { is_needed: true, .. })) > 0
    );
    assert!(!run.status_of(0).signing);

    run.crash(0);
    run.faulty.insert(index(0));
    run.options(0).sign_without_record = true;
    run.start(0);
    run.commit(20);
    assert!(run.status_of(0).signing);
}

#[test]
fn a_barrier_from_before_its_record_was_whole_passes_although_the_quorum_needs_it() {
    let mut run = Run::idle(Setup::equal(2));
    run.commit(5);
    run.wipe(0);
    run.options(0).sign_without_record = true;
    run.start(0);
    run.pass(ms(300));
    let barrier = run.barrier(0);
    assert!(!run.status_of(0).signing);
    run.until(|simulation| simulation.outcome(barrier).is_some());
    assert!(run.outcome(barrier).unwrap().1.is_ok());
}

#[test]
fn an_old_backup_is_shown_its_own_vote_and_refuses_to_sign() {
    let mut run = Run::loaded(Setup::equal(4));
    run.commit(10);
    let backup = run.backup(0);
    run.commit(10);
    let (view, restored) = (run.status_of(0).view, run.now());
    run.restore(0, backup);
    run.start(0);
    run.until(|simulation| {
        simulation.events(0).iter().any(|(_, event)| *event == Event::SigningResumed)
    });
    run.commit(20);
    assert_eq!(run.count(0, |event| *event == Event::UnknownSignature), 1);
    // It sends the last that its backup knows once more, which is no new signature.
    assert!(
        signed_views(&run, 0, restored + ms(1))
            .iter()
            .all(|one| one.0 < view.0 - 8 || one.0 > view.0 + 4)
    );
}

#[test]
fn a_validator_wiped_before_an_epoch_ends_polls_the_next_committee() {
    let mut run = Run::loaded(Setup::equal(4));
    run.commit(5);
    run.wipe(0);
    run.hand_over(&[0, 1, 2, 3], |_| ());
    run.until(|simulation| simulation.status(1).unwrap().validators[0].standing.suspended);
    run.start(0);
    run.until_committed(Command::Resume(index(0)));
    assert_eq!(run.count(0, |event| *event == Event::SigningResumed), 1);
}

#[test]
fn a_validator_whose_poll_is_ignored_names_who_has_not_answered() {
    let mut run = Run::idle(Setup::equal(4));
    run.commit(3);
    run.lose(|from, _, message| from == 3 && matches!(message, Message::PollAnswer(..)));
    run.wipe(0);
    run.start(0);
    run.pass(super::ms(25_000));
    assert_eq!(run.count(0, |event| *event == Event::PollUnanswered(super::members([3]))), 2);
    run.heal();
    run.until(|simulation| simulation.status(0).unwrap().signing);
}

#[test]
fn a_standby_that_meets_its_living_twin_stays_silent_until_it_is_restarted() {
    let mut run = Run::idle(Setup { twins: vec![super::index(3)], ..Setup::equal(4) });
    run.wipe(4);
    run.crash(3);
    (3..5).for_each(|host| run.options(host).sign_without_record = false);
    run.start(3);
    run.commit(3);
    run.start(4);
    run.load = Some(super::ms(50));
    run.pass(super::ms(30_000));
    let is_silenced = |host: &usize| run.count(*host, |event| *event == Event::KeyInUse) > 0;
    let silenced: Vec<_> = (3..5).filter(is_silenced).collect();
    assert!(!silenced.is_empty());
    assert!((3..5).all(|host| run.count(host, |event| *event == Event::SigningResumed) <= 1));
    let host = silenced[0];
    assert!(!run.status_of(host).signing && !run.status_of(host).healthy);

    (3..5).for_each(|host| run.crash(host));
    run.start(host);
    run.until(|simulation| simulation.status(host).unwrap().signing);
}
