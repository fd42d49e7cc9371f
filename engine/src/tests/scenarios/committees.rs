//! Committees of every size and of unequal weights, and what a skipped view costs.

use super::{DELAY, Run, index, ms, transactions};
use crate::chain::DummyReason;
use crate::committee::MAX_VALIDATORS;
use crate::io::Message;
use crate::sim::{Setup, Signatures};
use crate::types::Command;

#[test]
fn a_committee_of_one_commits() {
    let mut run = Run::idle(Setup { signatures: Signatures::Real, ..Setup::equal(1) });
    let id = run.submit(0, transactions(3, 10));
    run.commit(5);
    assert_eq!(run.outcome(id).unwrap().1.as_ref().unwrap().replies.len(), 3);
    assert_eq!((run.traffic().messages, run.timeouts(0).len()), (0, 0));
}

#[test]
fn the_largest_committee_commits() {
    let mut run = Run::idle(Setup::equal(MAX_VALIDATORS));
    run.filter = None;
    let id = run.submit(0, transactions(3, 10));
    // It begins by gathering (P14). One delay to hear from a quorum, up to three until the batch is with
    // a leader that has its QC, and five to commit.
    run.pass(DELAY * 9);
    assert!(run.outcome(id).unwrap().1.is_ok());
    assert!((0..MAX_VALIDATORS).all(|host| run.status_of(host).applied.0 >= 1));
}

#[test]
fn turns_are_in_proportion_to_weight() {
    let mut run = Run::loaded(Setup::weighted([4, 3, 2, 1]));
    run.commit(50);
    let turns = |host| run.chain()[..50].iter().filter(|one| one.proposer == index(host)).count();
    assert_eq!([0, 1, 2, 3].map(turns), [20, 15, 10, 5]);
}

#[test]
fn a_quorum_is_a_matter_of_weight_and_not_of_heads() {
    let setup = || Setup::weighted([5, 5, 1, 1, 1]);
    let mut run = Run::loaded(setup());
    (2..5).for_each(|light| run.crash(light));
    run.commit(60);
    assert_eq!(run.suspended(0), [2, 3, 4]);

    let mut run = Run::idle(setup());
    run.crash(0);
    run.pass(ms(30_000));
    assert_eq!(run.chain(), []);
}

#[test]
fn exactly_two_thirds_is_no_quorum() {
    let mut run = Run::idle(Setup::equal(6));
    (4..6).for_each(|host| run.crash(host));
    run.pass(ms(30_000));
    assert_eq!(run.chain(), []);
    run.start(4);
    run.commit(3);
}

#[test]
fn a_third_of_the_weight_is_never_suspended_however_much_it_misses() {
    let mut run = Run::idle(Setup::weighted([2, 1, 1, 1, 1]));
    run.lose(|from, _, message| from == 0 && matches!(message, Message::Proposal(_)));
    run.commit(30);
    assert!(run.standings(1)[0].missed > 10);
    assert!(run.suspended(1).is_empty());
}

#[test]
fn a_skipped_view_costs_no_newview_and_no_wait() {
    let mut run = Run::loaded(Setup::equal(4));
    run.crash(2);
    run.until_committed(Command::Suspend(index(2)));
    run.commit(1);
    let (height, newviews) = (run.chain().len(), run.traffic().newviews);
    assert_eq!(run.commit(30), DELAY * 30);
    let dummies: Vec<_> = run.chain()[height..].iter().flat_map(|block| &block.dummies).collect();
    assert_eq!(dummies.len(), 10);
    assert!(dummies.iter().all(|one| (one.leader, one.reason) == (index(2), DummyReason::Skipped)));
    assert_eq!(run.traffic().newviews, newviews);
}

#[test]
fn without_suspension_a_dead_leader_costs_a_timeout_on_every_turn() {
    let mut setup = Setup::equal(4);
    setup.spec.suspension.enabled = false;
    let mut run = Run::loaded(setup);
    run.crash(2);
    run.commit(30);
    let views: Vec<_> = run.timeouts(0).iter().map(|(_, view)| view.0).collect();
    assert_eq!(views, (3..run.status_of(0).view.0).step_by(4).collect::<Vec<_>>());
    assert!(views.len() >= 10 && run.chain().iter().all(|block| block.commands.is_empty()));
}
