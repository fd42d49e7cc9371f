//! Changes of committee (E1 to E5), and followers.

use std::sync::{Arc, Mutex};

use super::{Run, index, ms, transactions};
use crate::api::{Application, Applied, CommittedBlock, Context, Event, NamingError, SubmitError};
use crate::io::Message;
use crate::primitives::{BoxError, Digest, Epoch, Height, View};
use crate::sim::{Hasher, Setup, Simulation};
use crate::types::Command;

fn with_spares(followers: usize, strangers: usize) -> Setup {
    Setup { followers, strangers, ..Setup::equal(4) }
}

#[test]
fn four_become_seven_and_then_a_different_four_without_a_timeout_or_a_lost_submission() {
    let mut run = Run::loaded(with_spares(4, 0));
    run.commit(10);
    run.hand_over(&[0, 1, 2, 3, 4, 5, 6], |_| ());
    run.commit(10);
    run.hand_over(&[4, 5, 6, 7], |spec| spec.suspension.suspend_after = 5);
    run.load = None;
    run.commit(10);

    let answers =
        run.submitted.iter().map(|id| run.outcome(*id).expect("all are answered").1.clone());
    let errors: Vec<_> = answers.filter_map(Result::err).collect();
    assert!(errors.contains(&SubmitError::NotOrdered), "a leaver had nothing unordered");
    assert!(
        errors
            .iter()
            .all(|one| matches!(one, SubmitError::NotOrdered | SubmitError::NotAValidator))
    );
    for host in 0..8 {
        assert_eq!(run.timeouts(host), []);
        assert_eq!(run.status_of(host).committee.spec().suspension.suspend_after, 5);
        assert_eq!(run.count(host, |event| *event == Event::Retired), usize::from(host < 4));
    }
}

#[test]
fn batches_that_an_epoch_leaves_unordered_are_signed_again_by_those_who_stay() {
    let mut run = Run::loaded(Setup::equal(4));
    run.commit(5);
    run.hand_over(&[3, 2, 1, 0], |_| ());
    run.load = None;
    run.commit(10);
    let batches = run.sent.iter().filter_map(|sent| match &sent.message {
        Message::Batch(batch) if (sent.from, sent.to) == (0, 1) => Some(batch.transactions.len()),
        _ => None,
    });
    assert!(batches.sum::<usize>() > run.submitted.len() / 4, "nothing was signed twice");
    assert!(run.submitted.iter().all(|id| run.outcome(*id).unwrap().1.is_ok()));
}

#[test]
fn a_wholly_new_committee_of_strangers_takes_over() {
    let mut run = Run::loaded(with_spares(0, 4));
    run.commit_on(&[0, 1, 2, 3], 20);
    assert_eq!(run.status_of(4).height, Height(0));
    run.hand_over(&[4, 5, 6, 7], |_| ());
    run.commit(20);
    (0..4).for_each(|host| run.crash(host));
    run.commit(20);
    run.until(|all| all.application(4).last_applied().0 == all.application(7).last_applied().0);
    assert_eq!(run.application(4).last_applied(), run.application(7).last_applied());
}

#[test]
fn commits_go_on_when_the_first_leader_of_a_new_epoch_is_down() {
    let mut run = Run::loaded(with_spares(1, 0));
    run.crash(4);
    run.hand_over(&[4, 1, 2, 3], |_| ());
    let end = run.chain().len();
    run.until_committed(Command::Suspend(index(0)));
    let first = &run.chain()[end];
    assert_eq!((first.epoch, first.view, first.dummies[0].view), (Epoch(1), View(2), View(1)));
}

#[test]
fn a_node_that_sleeps_through_three_epochs_joins_at_the_present_view() {
    let mut run = Run::loaded(with_spares(3, 0));
    run.commit(3);
    run.crash(0);
    for members in [&[1, 2, 3, 4][..], &[4, 5, 6], &[0, 4, 5, 6]] {
        run.hand_over(members, |_| ());
        run.commit(6);
    }
    run.until(|simulation| simulation.status(4).unwrap().validators[0].standing.suspended);
    run.start(0);
    run.until_committed(Command::Resume(index(0)));
    assert_eq!(run.status_of(0).committee.epoch(), Epoch(3));
    assert_eq!(run.timeouts(0), []);
}

#[test]
fn any_earlier_file_and_one_live_peer_lead_to_the_present() {
    for file in 0..3 {
        let mut run = Run::loaded(with_spares(3, 1));
        run.crash(7);
        let mut files = vec![run.committee().clone()];
        for members in [&[0, 1, 2][..], &[1, 2, 3], &[4, 5, 6, 7]] {
            run.hand_over(members, |_| ());
            files.push(run.committee().clone());
            run.commit(4);
        }
        (0..4).for_each(|host| run.crash(host));
        run.set_file(7, files[file].clone());
        run.options(7).peers.retain(|peer| peer.name == "node5");
        run.start(7);
        run.commit(30);
        assert!(run.status_of(7).signing);
        assert_eq!(run.status_of(7).oldest, Height(1));
    }
}

#[test]
fn a_file_that_the_chain_contradicts_stops_the_node() {
    let mut run = Run::loaded(Setup::equal(4));
    run.hand_over(&[0, 1, 2, 3], |_| ());
    run.commit(2);
    let mut spec = run.committee().spec().clone();
    spec.suspension.suspend_after += 1;
    run.crash(0);
    run.set_file(0, crate::Committee::new(spec).unwrap());
    run.start(0);
    assert!(run.run_for(ms(0)).unwrap_err().detail.contains("of epoch 1"));
}

#[test]
fn a_commit_that_would_reach_past_the_end_of_the_epoch_stops_there() {
    let mut run = Run::loaded(Setup::equal(4));
    run.name_committee(&[(0, 1), (1, 1), (2, 1), (3, 1)], |_| ());
    let end = run.until_proposed(|block| block.header().next_committee().is_some());
    // Its child times out. The grandchild's QC then commits the next child too, by S4 alone.
    let lost = end.view.next();
    run.lose(
        move |_, _, message| matches!(message, Message::Proposal(one) if one.block.view == lost),
    );
    let child = run.until_proposed(|block| block.parent() == end.reference() && !block.is_direct());
    run.heal();
    let grandchild = run.until_proposed(|block| block.parent() == child.reference());
    assert!(grandchild.is_direct() && child.past_end && child.payload.is_empty());
    run.commit(6);
    let next = &run.chain()[end.height().0 as usize];
    assert_eq!((next.height, next.epoch, next.view), (child.height(), Epoch(1), View(1)));
    assert_ne!(next.id, child.reference().id);
}

#[test]
fn suspensions_carry_over_by_key_as_far_as_they_fit() {
    let mut run = Run::loaded(Setup::equal(7));
    [5, 6].into_iter().for_each(|host| run.crash(host));
    run.until(|simulation| {
        simulation.status(0).unwrap().validators[5..].iter().all(|one| one.standing.suspended)
    });
    let debt = run.standings(0)[6].debt;
    // The new committee needs it running, but it must not pay off its debt.
    run.lose(|from, _, message| from == 5 && matches!(message, Message::Vote(_)));
    run.start(5);
    // One of these six can be suspended, and the first in the new order keeps its place.
    run.hand_over(&[6, 0, 1, 2, 3, 5], |_| ());
    run.until(|simulation| simulation.status(0).unwrap().committee.epoch() == Epoch(1));
    let rows = run.standings(0);
    assert_eq!((run.suspended(0), rows[0].debt, rows[0].credited), (vec![0], debt, View(0)));
    assert_eq!((rows[5].missed, rows[5].debt), (0, debt));
}

/// Names two committees in each block, the first of them invalid.
struct Namer(Hasher, Arc<Mutex<Vec<Result<(), NamingError>>>>);

#[test]
fn the_first_valid_naming_wins_and_the_application_hears_of_the_others() {
    let outcomes = Arc::new(Mutex::new(Vec::new()));
    let log = outcomes.clone();
    let simulation = Simulation::with_application(Setup::equal(1), move || {
        Namer(Hasher::default(), log.clone())
    });
    let mut run = Run::of(simulation.unwrap());
    run.until(|simulation| simulation.committee().epoch() == Epoch(1));
    run.commit(1);
    let outcomes = outcomes.lock().unwrap();
    assert!(matches!(outcomes[..2], [Err(NamingError::Invalid(_)), Ok(())]), "{outcomes:?}");
    assert!(
        outcomes.len() > 2
            && outcomes[2..].iter().all(|one| *one == Err(NamingError::AlreadyNamed))
    );
    assert_eq!(run.committee().spec().suspension.forgive_after, 1);
}

impl Application for Namer {
    fn last_applied(&self) -> (Height, Digest) {
        self.0.last_applied()
    }

    fn apply(
        &mut self,
        block: &CommittedBlock,
        context: &mut Context<'_>,
    ) -> Result<Applied, BoxError> {
        for epochs in [2, 1].into_iter().filter(|_| block.summary.epoch == Epoch(0)) {
            let mut spec = context.committee().spec().clone();
            spec.epoch.0 += epochs;
            spec.suspension.forgive_after = block.summary.height.0 as u32;
            self.1.lock().unwrap().push(context.name_next_committee(spec));
        }
        self.0.apply(block, context)
    }
}

#[test]
fn a_follower_keeps_up_passes_barriers_and_forwards_writes_but_signs_nothing() {
    let mut run = Run::loaded(with_spares(1, 0));
    run.commit(10);
    run.lose(|_, to, _| to == 4);
    run.commit_on(&[0], 10);
    let (committed, barrier) = (run.chain().len() as u64, run.barrier(4));
    run.commit_on(&[0], 10);
    assert_eq!(run.outcome(barrier), None);
    run.heal();
    run.until(|simulation| simulation.outcome(barrier).is_some());
    assert!(run.outcome(barrier).unwrap().1.clone().unwrap().height.0 >= committed);

    let submission = run.submit(4, transactions(1, 1));
    run.until(|simulation| simulation.outcome(submission).is_some());
    assert!(run.outcome(submission).unwrap().1.clone().unwrap().height.0 > committed);
    let is_signed = |message: &Message| {
        matches!(
            message,
            Message::Vote(_) | Message::Proposal(_) | Message::NewView(_) | Message::Batch(_)
        )
    };
    assert!(!run.sent.iter().any(|sent| sent.from == 4 && is_signed(&sent.message)));
}

#[test]
fn a_batch_from_before_a_restart_is_signed_again_too() {
    let mut run = Run::idle(Setup::equal(4));
    run.commit(2);
    run.lose(|from, _, message| {
        from == 0 && matches!(message, Message::Batch(_) | Message::Proposal(_))
    });
    run.submit(0, transactions(1, 1));
    run.pass(ms(100));
    run.crash(0);
    run.start(0);
    run.hand_over(&[0, 1, 2, 3], |_| ());
    run.heal();
    run.commit(8);
    let ordered = run.chain().iter().filter(|block| block.transactions > 0);
    assert_eq!(
        ordered.map(|block| (block.epoch, block.transactions)).collect::<Vec<_>>(),
        [(Epoch(1), 1)]
    );
}
