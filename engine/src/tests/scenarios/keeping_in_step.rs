//! Replicas that lose sight of each other find their way back (P1 to P7).

use std::time::Duration;

use super::{DELAY, Run, Stage, index, ms};
use crate::io::{Message, Report};
use crate::primitives::View;
use crate::sim::Setup;
use crate::types::{BlockContent, BlockRef};

/// The default `view_timeout`.
const TIMEOUT: Duration = ms(1000);

#[test]
fn commits_go_on_unaided_after_only_some_saw_a_qc() {
    for seers in [&[0][..], &[1], &[2], &[3], &[1, 2], &[0, 3]] {
        let mut run = Run::loaded(Setup::equal(4));
        run.until_proposed(|block| block.view == View(6));
        run.pass(ms(1));
        run.lose(move |_, to, _| !seers.contains(&to));
        run.pass(ms(8000));
        for host in 0..4 {
            assert_eq!(run.status_of(host).view > View(6), seers.contains(&host), "{seers:?}");
        }
        run.heal();
        assert!(run.commit(3) < TIMEOUT * 4);
    }
}

#[test]
fn commits_go_on_unaided_after_only_some_saw_a_tc() {
    for seers in [&[1][..], &[2], &[1, 2], &[2, 3]] {
        let mut run = Run::loaded(Setup::equal(4));
        run.crash(0);
        run.lose(move |_, to, _| !seers.contains(&to));
        run.pass(ms(8000));
        for host in 1..4 {
            assert_eq!(run.status_of(host).view > View(1), seers.contains(&host), "{seers:?}");
        }
        run.heal();
        assert!(run.commit(3) < TIMEOUT * 8);
    }
}

#[test]
fn a_node_that_restarts_in_a_view_that_a_quorum_gave_up_runs_its_timers_and_moves_on() {
    let mut run = Run::idle(Setup::equal(4));
    run.lose(|_, to, message| to == 3 || matches!(message, Message::Proposal(_)));
    run.pass(ms(400));
    run.crash(3);
    run.until(|simulation| (0..3).all(|host| simulation.status(host).unwrap().view == View(2)));

    // From here on nothing commits without it.
    run.crash(0);
    run.start(3);
    let started = run.now();
    run.pass(ms(2000));
    assert_eq!(run.timeouts(3), [(started + TIMEOUT / 8 + TIMEOUT, View(1))]);
    run.heal();
    run.commit(3);
}

#[test]
fn peers_seen_ahead_through_different_kinds_of_message_are_asked_before_the_timer_fires() {
    for last in 0..4 {
        let mut stage = Stage::new();
        stage.pass(DELAY);
        let (genesis, view) = (stage.forge.genesis(), View(21));
        let proposal = BlockContent { view, ..stage.next_block() };
        let signs = [
            Message::Proposal(stage.forge.proposal(proposal)),
            Message::Vote(stage.forge.vote(index(1), BlockRef { view, ..genesis.qc.block })),
            stage.forge.newview(index(2), view, genesis),
            Message::Report(Report { entry: View(20), ..Report::default() }),
        ];
        let asked = |stage: &Stage| {
            let sent = stage.sent.iter().filter(|sent| sent.at >= DELAY);
            let asks =
                sent.filter(|one| matches!(one.message, Message::Certificates { ask: true, .. }));
            asks.map(|sent| sent.to).collect::<Vec<_>>()
        };
        // Three of ten may all be lying, however often they say it.
        for puppet in (0..4).chain(0..4).filter(|puppet| *puppet != last) {
            stage.say(puppet, signs[puppet].clone());
        }
        assert!(asked(&stage).is_empty());
        stage.say(last, signs[last].clone());
        assert_eq!((asked(&stage), stage.view()), (vec![0, 1, 2, 3], 1));

        stage.time_out(20);
        stage.show(stage.tip.clone());
        assert_eq!((stage.view(), stage.timeouts(9)), (21, vec![]));
    }
}

#[test]
fn a_bare_quorum_stays_aligned_when_proposals_come_just_before_the_deadline() {
    let mut run = Run::loaded(Setup::equal(4));
    run.crash(3);
    run.meddle(|_, _, message| match message {
        Message::Proposal(_) => Some(TIMEOUT - DELAY - ms(1)),
        _ => Some(ms(0)),
    });
    assert!(run.commit(40) > TIMEOUT * 40);
    assert_eq!(run.blamed(), [3]);
    assert_eq!([run.timeouts(1), run.timeouts(2)], [run.timeouts(0), run.timeouts(0)]);
}

#[test]
fn a_proposal_moves_the_deadline_to_the_same_moment_whenever_it_comes() {
    // A node that has just started wakes the leader.
    let due = TIMEOUT / 8;
    for wait in [due, ms(700), due + TIMEOUT - DELAY - ms(1)] {
        let mut stage = Stage::new();
        stage.pass(wait);
        stage.extend(1);
        stage.pass(TIMEOUT * 5);
        assert_eq!(stage.timeouts(9), [(due + TIMEOUT * 2, View(1))]);
    }
}

#[test]
fn rebroadcast_follows_the_grown_timeout_and_a_certificate_cancels_the_old_timer() {
    // Three leaders of ten are excused, and each further timeout counts.
    let (grown, grown_more) = (ms(2250), ms(3375));
    let mut stage = Stage::new();
    stage.time_out(5);
    stage.show(stage.tip.clone());
    let first = stage.now();
    stage.pass(grown - ms(100));
    stage.time_out(6);
    stage.show(stage.tip.clone());
    let second = stage.now();
    stage.pass(ms(8000));

    let heard = stage.heard().filter(|sent| matches!(sent.message, Message::Certificates { .. }));
    let times: Vec<_> = heard.map(|sent| sent.at).filter(|at| *at >= first).collect();
    assert_eq!(times, [first, second, second + grown_more, second + grown_more * 2]);
    assert_eq!(stage.timeouts(9), [(second + grown_more, View(7))]);
}

#[test]
fn hundreds_of_timeouts_without_a_quorum_cost_few_messages_and_no_slow_return() {
    let mut run = Run::idle(Setup::equal(4));
    run.commit(5);
    (2..4).for_each(|host| run.crash(host));
    run.pass(TIMEOUT * 5);
    let height = run.chain().len();
    let rates = [(); 5].map(|()| {
        let before = run.traffic().messages;
        run.pass(TIMEOUT * 100);
        run.traffic().messages - before
    });
    assert_eq!((run.chain().len(), &rates[2..]), (height, &[rates[2]; 3][..]));
    // At most six messages for each timeout, from each of two hosts to each of three.
    assert!(rates.iter().all(|rate| (1..=6).contains(&(rate / (100 * 2 * 3)))), "{rates:?}");

    run.start(2);
    assert!(run.commit(1) < TIMEOUT * 5);
}

#[test]
fn newviews_that_state_an_older_qc_still_make_a_tc() {
    let mut stage = Stage::new();
    stage.extend(3);
    stage.show(stage.tip.clone());
    for puppet in 0..7 {
        let newview = stage.forge.newview(index(puppet), View(9), stage.forge.genesis());
        stage.say(puppet, newview);
    }
    assert_eq!(stage.view(), 10);
    let own = stage.until_proposed(|block| block.view == View(10));
    assert_eq!((own.entry(), own.parent()), (View(9), stage.tip.qc.block));
}
