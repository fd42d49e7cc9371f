//! P14, and the reservations of S5: committees whose members are near each other.

use std::time::Duration;

use super::run::Sent;
use super::{Run, index, members, ms, transactions};
use crate::api::{Event, Offence};
use crate::io::Message;
use crate::primitives::Members;
use crate::sim::{Link, Setup, Simulation, Tactic};
use crate::types::{Batch, Command, Position};

const NEAR: Duration = Duration::from_micros(100);
pub const TIMEOUT: Duration = ms(1000);

pub fn near(validators: usize) -> Run {
    near_with(Setup::equal(validators))
}

/// It has measured its turns, and what it sent until then is forgotten.
pub fn near_with(setup: Setup) -> Run {
    let setup = Setup { link: Link::with_delay(NEAR), ..setup };
    let mut run = Run::of(Simulation::new(setup).unwrap());
    (0..run.hosts()).for_each(|host| run.machine(host).sync = NEAR * 2);
    run.pass(TIMEOUT * 2);
    run.load = Some(ms(1));
    run.commit(60);
    run.sent.clear();
    run
}

/// How many messages that are `wanted` each of the next blocks costs.
fn per_block(run: &mut Run, wanted: impl Fn(&Sent) -> bool) -> f64 {
    run.sent.clear();
    run.commit(50);
    run.sent.iter().filter(|sent| wanted(sent)).count() as f64 / 50.0
}

fn votes_per_block(run: &mut Run) -> usize {
    per_block(run, |sent| sent.vote().is_some()).round() as usize
}

/// The leaders whose views any host but the faulty host 2 has timed out.
pub fn given_up_on(run: &Run) -> Members {
    let events = (0..run.hosts()).filter(|host| *host != 2).flat_map(|host| run.events(host));
    let leader = |(_, event): &(Duration, Event)| match event {
        Event::ViewTimedOut { leader, .. } => Some(*leader),
        _ => None,
    };
    events.filter_map(leader).collect()
}

#[track_caller]
fn write(run: &mut Run, host: usize) -> Duration {
    run.write(host, transactions(1, 100))
}

#[test]
fn a_block_costs_messages_in_proportion_to_the_committee_and_not_to_its_square() {
    for size in [4, 10, 20] {
        let mut run = near(size);
        assert_eq!(votes_per_block(&mut run), size - 1);
        let all = per_block(&mut run, |_| true);
        assert!(all <= 6.0 * size as f64, "{all} messages for {size}");
    }
}

#[test]
fn the_next_leader_gets_a_full_report_from_every_voter_and_the_proposer_too() {
    let mut run = near(4);
    run.commit(20);
    let votes = run.sent.iter().enumerate().filter_map(|(at, sent)| Some((at, sent, sent.vote()?)));
    for (at, vote, block) in votes.skip(5) {
        let earlier = run.sent[..at].iter().rev().take_while(|sent| sent.at == vote.at);
        let is_told = earlier
            .filter(|sent| (sent.from, sent.to) == (vote.from, vote.to))
            .any(|sent| matches!(sent.message, Message::Report(_)));
        assert!(is_told && index(vote.to) == run.committee().leader(block.view.next()));
    }
}

#[test]
fn votes_go_to_everyone_again_once_the_links_have_grown_long() {
    let mut run = near(4);
    run.change_links(|_, _, link| link.delay = ms(25));
    run.load = Some(ms(25));
    run.pass(TIMEOUT * 25);
    assert_eq!(votes_per_block(&mut run), 4 * 3);
    assert!(run.blamed().is_empty());
}

#[test]
fn no_transaction_waits_for_a_timer_while_replicas_differ_about_being_near() {
    let mut run = near(4);
    run.change_links(|_, _, link| link.jitter = NEAR * 4);
    for slow in 0..16 {
        // A slow disk makes early proposals pay.
        (0..4).for_each(|host| {
            run.machine(host).sync = NEAR * if slow >> host & 1 == 1 { 15 } else { 2 }
        });
        let first = run.submitted.len();
        run.pass(ms(200));
        let longest = run.waits(first.saturating_sub(800)).into_iter().max().unwrap();
        assert!(longest < TIMEOUT / 32, "{longest:?} with {slow:04b}");
    }
}

#[test]
fn a_leader_that_takes_the_votes_with_it_is_blamed_and_the_one_before_it_is_not() {
    for (size, is_dead) in [(4, true), (4, false), (16, true), (16, false)] {
        let mut run = near(size);
        run.load = Some(ms(20));
        match is_dead {
            true => run.crash(2),
            false => run.corrupt(2, &[Tactic::NeverProposes]),
        }
        run.until_committed(Command::Suspend(index(2)));
        assert_eq!((run.blamed(), given_up_on(&run)), (vec![2], members([2])));
        if is_dead {
            run.start(2);
            run.until_committed(Command::Resume(index(2)));
        }
    }
}

/// It shows its block, with the QC, to a third, who then have no need of anyone's vote.
#[test]
fn those_from_whom_the_gatherer_keeps_the_qc_get_it_without_a_timeout() {
    for (size, shown) in [(4, 0..1), (4, 1..2), (16, 3..8)] {
        let mut run = near(size);
        run.corrupt(2, &[]);
        run.lose(move |from, to, message| {
            let is_shown = shown.contains(&to) && matches!(message, Message::Proposal(_));
            from == 2 && !is_shown && !matches!(message, Message::Alive { .. })
        });
        let start = run.now();
        run.until(|it| it.chain().iter().rev().take(3).any(|block| !block.dummies.is_empty()));
        // The round's patience, and one timeout.
        let (took, most) = (run.now() - start, TIMEOUT * if size == 4 { 5 } else { 7 } / 4);
        assert!(took < most, "it took {took:?} with {size}");
        assert_eq!((run.blamed(), given_up_on(&run)), (vec![2], members([2])));
    }
}

#[test]
fn an_author_that_gives_the_leader_one_batch_and_the_others_another_soon_delays_nobody() {
    let mut run = near(4);
    run.corrupt(3, &[]);
    run.crash(3);
    run.until_committed(Command::Suspend(index(3)));
    run.start(3);
    run.freeze(3, TIMEOUT * 100);
    let mut slow = 0;
    for incarnation in 1000..1020 {
        let position = Position { incarnation, sequence: 0 };
        for host in 0..3 {
            let batch = run.forge.batch(index(3), position, &[host as u8]);
            run.transmit(3, members([host]), &Message::Carried(vec![batch]));
        }
        let start = run.now();
        run.commit_on(&[0, 1, 2], 6);
        slow += usize::from(run.now() - start > TIMEOUT / 20);
    }
    assert!((1..=3).contains(&slow), "{slow}");
}

#[test]
fn a_leader_with_nothing_to_propose_passes_the_qc_on_so_that_all_commit() {
    let mut run = near(4);
    run.load = None;
    for host in 0..8 {
        run.pass(TIMEOUT);
        assert!(write(&mut run, host % 4) < NEAR * 25);
        run.pass(ms(10));
        let height = run.chain().len() as u64;
        assert!((0..4).all(|host| run.status_of(host).height.0 == height));
    }
}

#[test]
fn small_batches_travel_with_the_leaders_and_large_ones_do_not() {
    let mut run = near(4);
    let is_streamed = |sent: &Sent| matches!(sent.message, Message::Batch(_));
    assert_eq!(per_block(&mut run, is_streamed), 0.0);
    run.load = None;
    let id = run.submit(0, transactions(100, 1000));
    run.until(|simulation| simulation.outcome(id).is_some());
    assert!((1..4).all(|to| run.sent.iter().any(|sent| is_streamed(sent) && sent.to == to)));
}

#[test]
fn a_batch_that_a_quorum_holds_is_still_carried_to_the_rest() {
    let mut run = near(4);
    run.load = None;
    run.pass(TIMEOUT);
    let author = 0;
    write(&mut run, author);
    run.pass(TIMEOUT);
    let last = run.sent.iter().rev().find_map(|sent| match &sent.message {
        Message::Carried(batches) if sent.from == author => Some(batches[0].reference.position),
        _ => None,
    });
    let leader = run.status_of(0).next_leaders[0].get();
    let other = (1..4).find(|host| *host != leader).unwrap();
    assert_ne!(leader, author);
    run.corrupt(author, &[]);
    let batch = run.forge.batch(index(author), last.unwrap().next(), b"late");
    let message = Message::Carried(vec![batch]);
    run.transmit(author, members([other]), &message);
    // Its periodic report tells the leader.
    run.pass(TIMEOUT * 2);
    run.sent.clear();
    run.transmit(author, members([leader]), &message);
    run.pass(NEAR * 5);
    let is_carried = |sent: &&Sent| sent.from == leader && sent.message == message;
    assert_eq!(run.sent.iter().filter(is_carried).count(), 2);
}

#[test]
fn an_author_whom_the_leaders_pass_over_streams_its_batches() {
    let mut run = near(4);
    // Nor can it name them in a turn of its own.
    run.lose(|from, _, message| {
        from == 0 && matches!(message, Message::Carried(_) | Message::Proposal(_))
    });
    run.until_committed(Command::Suspend(index(0)));
    assert!(write(&mut run, 0) < TIMEOUT * 2);
    assert!(
        run.sent.iter().any(|sent| sent.from == 0 && matches!(sent.message, Message::Batch(_)))
    );
    assert_eq!(run.blamed(), [0]);
}

#[test]
fn batches_that_a_leader_has_not_carried_are_fetched() {
    let mut run = near(4);
    run.load = Some(ms(20));
    run.lose(|from, _, message| from == 1 && matches!(message, Message::Carried(_)));
    run.commit(40);
    assert!(write(&mut run, 0) < TIMEOUT * 2);
    assert!(run.blamed().iter().all(|leader| *leader == 1));
}

#[test]
fn whoever_carries_a_false_batch_is_named_and_its_author_is_not() {
    let mut run = near(4);
    run.corrupt(1, &[]);
    let position = Position { incarnation: 9, sequence: 0 };
    let mut forged = Batch::clone(&run.forge.batch(index(1), position, b"forged"));
    for (author, expected) in [(2, Offence::Signature), (4, Offence::Malformed)] {
        forged.reference.author = index(author);
        run.transmit(1, members([0]), &Message::Carried(vec![forged.clone().into()]));
        run.load = Some(ms(100));
        run.pass(TIMEOUT * 70);

        let is_named = |event: &Event| matches!(event, Event::BadMessage { peer, offence, .. } if (*peer, *offence) == (index(1), expected));
        assert_eq!(run.count(0, is_named), 1, "{expected:?}");
    }
}

#[test]
fn a_true_proposal_does_not_vouch_for_the_false_batch_before_it() {
    let mut run = near(4);
    let is_proposal = |sent: &Sent| sent.from == 1 && matches!(sent.message, Message::Proposal(_));
    while !run.sent.iter().any(is_proposal) {
        run.pass(NEAR / 4);
    }
    let proposal = run.sent.iter().find(|sent| is_proposal(sent)).unwrap().message.clone();
    run.corrupt(1, &[]);
    let position = Position { incarnation: 9, sequence: 0 };
    let mut forged = Batch::clone(&run.forge.batch(index(1), position, b"forged"));
    forged.reference.author = index(2);
    run.transmit(1, members([0]), &Message::Carried(vec![forged.into()]));
    run.transmit(1, members([0]), &proposal);
    run.pass(NEAR * 2);
    let is_named = |event: &Event| matches!(event, Event::BadMessage { peer, offence: Offence::Signature, .. } if *peer == index(1));
    assert_eq!(run.count(0, is_named), 1);
}

#[test]
fn a_turn_takes_one_sync_and_a_batch_none() {
    let mut run = near(4);
    // A proposal's trip, the sync of the votes, and their trip.
    assert!(run.commit(100) <= NEAR * 4 * 101);
    run.load = None;
    run.pass(TIMEOUT);
    let host = (run.status_of(0).next_leaders[0].get() + 1) % 4;
    run.sent.clear();
    run.submit(host, transactions(1, 100));
    run.pass(NEAR);
    assert!(run.sent.iter().any(|sent| matches!(sent.message, Message::Carried(_))));
}

/// The monitors see each signature that leaves.
#[test]
fn a_crash_at_any_step_leads_to_no_second_proposal_or_batch() {
    let mut run = near(4);
    for actions in 1..60 {
        run.crash_after(0, actions);
        run.until(|simulation| !simulation.is_up(0));
        run.start(0);
        run.commit(40);
    }
    assert!(write(&mut run, 0) < TIMEOUT);
    assert!(run.blamed().iter().all(|leader| *leader == 0));
}

#[test]
fn a_large_committee_whose_members_start_one_by_one_blames_none_of_them() {
    let mut run = Run::idle(Setup::equal(16));
    (0..16).for_each(|host| run.crash(host));
    for host in (0..16).rev() {
        run.start(host);
        run.pass(TIMEOUT * 3 / 4);
    }
    run.commit(20);
    assert!(run.blamed().is_empty(), "{:?}", run.blamed());
}
