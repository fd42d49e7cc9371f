//! P13 and P14 together: what the faulty can do to the clocks and the patience of a near committee.

use std::time::Duration;

use super::gathering::{TIMEOUT, given_up_on, near, near_with};
use super::{Run, index, ms, transactions};
use crate::io::Message;
use crate::sim::Setup;
use crate::types::Command;

const LARGE: usize = 13;

/// Goes on for so many turns of each leader.
#[track_caller]
fn assert_spared(run: &mut Run, leader: usize, turns: usize) {
    run.load = Some(ms(20));
    run.commit_on(&[leader], turns * run.hosts());
    assert!(!given_up_on(run).contains(index(leader)), "{:?}", given_up_on(run));
}

/// The patience is longer than the increment, so the others' clocks for the proposer could run.
#[test]
fn a_gatherer_that_sits_on_the_votes_costs_the_proposer_no_time() {
    let mut run = near(LARGE);
    run.corrupt(2, &[]);
    run.lose(|_, to, message| to == 2 && matches!(message, Message::Vote(_)));
    assert_spared(&mut run, 1, 8);
}

/// Host 2 gives its blocks to all but the `gatherer`.
fn keep_blocks_from(run: &mut Run, gatherer: usize) {
    run.corrupt(2, &[]);
    run.lose(move |from, to, message| {
        from == 2 && to == gatherer && matches!(message, Message::Proposal(_) | Message::Relayed(_))
    });
}

#[test]
fn a_proposer_that_keeps_its_block_from_the_gatherer_costs_it_no_time() {
    let mut run = near(LARGE);
    keep_blocks_from(&mut run, 3);
    assert_spared(&mut run, 3, 18);
}

#[test]
fn a_gatherer_that_follows_a_suspended_leader_asks_for_a_missing_block_at_once() {
    let mut run = near(LARGE);
    run.load = Some(ms(20));
    run.crash(3);
    run.until_committed(Command::Suspend(index(3)));
    run.commit_on(&[4], 2 * LARGE);
    keep_blocks_from(&mut run, 4);
    let start = run.now();
    run.commit_on(&[4], 4 * LARGE);
    let round_of_leaders = (run.now() - start) / 4;
    assert!(round_of_leaders < TIMEOUT / 4, "{round_of_leaders:?}");
}

/// It hears of the others' results only once the round's patience is over.
#[test]
fn a_voter_whose_application_is_behind_does_not_charge_the_leader_for_that() {
    let mut run = near(LARGE);
    run.machine(5).apply = ms(400);
    (9..LARGE).for_each(|host| run.corrupt(host, &[]));
    let committee = run.committee().clone();
    run.lose(move |from, _, message| {
        let is_its = |view| committee.leader(view) == index(1);
        from >= 9 && matches!(message, Message::Vote(vote) if is_its(vote.block.view))
    });
    assert_spared(&mut run, 1, 16);
}

/// One of four slows its own turn and the one before, which is half of all.
#[test]
fn a_faulty_leader_cannot_raise_the_patience() {
    let mut run = near(4);
    run.load = None;
    run.corrupt(2, &[]);
    run.meddle(|from, to, message| match message {
        Message::Vote(_) if to == 2 => None,
        Message::Proposal(_) if from == 2 => Some(TIMEOUT / 12),
        _ => Some(ms(0)),
    });
    // Each block has payload, so no round is idle.
    let mut block = || {
        (0..4).for_each(|host| _ = run.submit(host, transactions(1, 8)));
        run.commit(1)
    };
    let times: Vec<_> = (0..120).map(|_| block()).collect();
    let round_of_leaders = times[80..].iter().sum::<Duration>() / 10;
    assert!(round_of_leaders < TIMEOUT / 6, "{round_of_leaders:?}");
}

#[test]
fn a_leader_that_gathers_the_votes_for_its_own_block_sends_its_vote_to_everyone() {
    let mut run = near_with(Setup::weighted([5, 1, 1, 1]));
    run.commit(16);
    let leads = |view| run.committee().leader(view) == index(0);
    let votes = run.sent.iter().filter(|sent| sent.from == 0);
    let votes = votes.filter_map(|sent| Some((sent.to, sent.vote()?.view)));
    let told = votes.filter(|(_, view)| leads(*view) && leads(view.next())).map(|(to, _)| to);
    assert_eq!(told.take(3).collect::<Vec<_>>(), [1, 2, 3]);
}
