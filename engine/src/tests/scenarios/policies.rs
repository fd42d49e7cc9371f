//! Transactions with ids, ranks, senders and costs.

use std::collections::BTreeMap;

use super::bank::{BLOCK_COST, Bank, Payment};
use super::{Run, ms};
use crate::api::{Application, Receipt, SubmitError, TransactionStatus};
use crate::io::Message;
use crate::primitives::{Transactions, encode};
use crate::sim::{Link, RandomRun, Setup, SubmissionId};

pub(super) fn outcomes<A: Application>(
    run: &mut Run<A>,
    all: &[SubmissionId],
) -> Vec<Result<Receipt, SubmitError>> {
    let mut open = all.to_vec();
    run.until(|simulation| {
        while open.pop_if(|last| simulation.outcome(*last).is_some()).is_some() {}
        open.is_empty()
    });
    all.iter().map(|one| run.outcome(*one).unwrap().1.clone()).collect()
}

fn started(setup: Setup) -> Run<Bank> {
    let mut run = Bank::run(setup);
    run.pass(ms(500));
    run
}

#[track_caller]
fn assert_paid(run: &mut Run<Bank>, all: &[SubmissionId]) {
    outcomes(run, all).into_iter().for_each(|one| assert_eq!(one.unwrap().replies[&0], "paid"));
}

#[track_caller]
fn reason(run: &mut Run<Bank>, submission: SubmissionId) -> String {
    match outcomes(run, &[submission]).remove(0) {
        Err(SubmitError::Refused { reason, .. }) => reason,
        other => panic!("{other:?}"),
    }
}

#[test]
fn a_payment_sent_to_all_is_ordered_once_and_all_get_its_outcome_whenever_they_ask() {
    let mut run = started(Setup { followers: 1, ..Setup::equal(4) });
    run.change_links(|_, _, link| link.jitter = ms(10));
    // From all at once, to gaps in which the first copy is sealed, committed and applied.
    for (sender, gap) in (0..40).zip([0, 0, 1, 5, 20, 35, 50, 100].into_iter().cycle()) {
        let payment = Payment::new(sender, 0, 1);
        let send = |host| {
            run.pass(ms(gap));
            run.submit((host + sender as usize) % 5, payment.alone())
        };
        let all: Vec<_> = (0..5).map(send).collect();
        let receipts = outcomes(&mut run, &all);
        assert!(receipts.iter().all(|one| *one == receipts[0]), "{receipts:?}");
        assert_paid(&mut run, &all);
    }
    run.pass(ms(60_000));
    assert_eq!(run.application(0).ordered.len(), 40);

    let (height, first) = run.application(0).ordered[0];
    for host in 0..5 {
        let applied = TransactionStatus::Applied { height, reply: Some("paid".into()) };
        assert_eq!(run.transaction_status(host, first.id()), applied);
        let again = run.submit(host, first.alone());
        let receipt = Receipt { height, replies: [(0, "paid".into())].into() };
        assert_eq!(outcomes(&mut run, &[again]), [Ok(receipt)]);
    }
    run.pass(ms(5000));
    assert_eq!(run.application(0).ordered.len(), 40);
}

#[test]
fn a_payment_sent_to_all_of_a_large_committee_is_ordered_once() {
    let (mut run, payment) = (started(Setup::equal(20)), Payment::new(0, 0, 1));
    let all: Vec<_> = (0..20).map(|host| run.submit(host, payment.alone())).collect();
    assert_paid(&mut run, &all);
    run.pass(ms(500));
    assert_eq!(run.application(0).copies(payment), 1);
}

#[test]
fn a_check_that_sees_a_payment_applied_before_the_node_does_refuses_nobody() {
    let mut run = started(Setup::equal(4));
    (0..4).for_each(|host| run.machine(host).sync = ms(3));
    let payment = Payment::new(0, 0, 1);
    let first = run.submit(1, payment.alone());
    run.until(|simulation| simulation.application(2).copies(payment) == 1);
    assert_eq!(run.transaction_status(2, payment.id()), TransactionStatus::Unknown);
    let second = run.submit(2, payment.alone());
    assert_paid(&mut run, &[first, second]);
}

#[test]
fn a_home_that_keeps_a_payment_to_itself_only_delays_it() {
    let mut run = started(Setup { followers: 1, ..Setup::equal(4) });
    run.lose(|_, to, message| to == 3 && matches!(message, Message::Handed(_)));
    let (start, mut all) = (run.now(), Vec::new());
    for (sender, number) in (0..12).flat_map(|sender| (0..3).map(move |number| (sender, number))) {
        let hosts = if sender % 2 == 0 { &[0, 1, 2, 4][..] } else { &[4] };
        all.extend(
            hosts.iter().map(|host| run.submit(*host, Payment::new(sender, number, 1).alone())),
        );
    }
    assert_paid(&mut run, &all);
    assert!((ms(3000)..ms(8000)).contains(&(run.now() - start)), "{:?}", run.now() - start);
    run.pass(ms(10_000));
    assert_eq!(run.application(0).ordered.len(), 36);
}

#[test]
fn a_high_fee_overtakes_a_backlog_and_blocks_keep_to_their_cost() {
    let mut run = started(Setup::equal(4));
    let free: Vec<_> = (0..800).map(|one| run.submit(0, Payment::new(one, 0, 0).alone())).collect();
    run.pass(ms(300));
    let (before, dear) = (run.chain().len() as u64, run.submit(1, Payment::new(999, 0, 9).alone()));
    let height = outcomes(&mut run, &[dear])[0].as_ref().unwrap().height;
    assert_paid(&mut run, &free);
    let (ordered, mut costs) = (&run.application(0).ordered, BTreeMap::new());
    ordered.iter().for_each(|(at, one)| *costs.entry(*at).or_insert(0) += one.cost);
    assert!(height.0 <= before + 10 && costs.range(height..).count() > 20, "{height} {costs:?}");
    assert_eq!((ordered.len(), costs.values().max()), (801, Some(&BLOCK_COST)));
    assert!(costs.len() <= 46 && run.blamed().is_empty(), "{costs:?}");
}

#[test]
fn a_payment_may_cost_a_whole_block_and_no_more() {
    let mut run = started(Setup::equal(4));
    let costly = |sender, cost| Payment { cost, ..Payment::new(sender, 0, 0) }.alone();
    let all: Vec<_> =
        (0..60).map(|one| run.submit(0, costly(one, [1, 30, 100][one as usize % 3]))).collect();
    assert_paid(&mut run, &all);
    let over = run.submit(0, costly(99, 101));
    assert_eq!(reason(&mut run, over), "it costs 101, and a block may cost 100");
}

#[test]
fn a_senders_payments_keep_their_order_wherever_and_however_they_arrive() {
    let mut run = started(Setup { followers: 1, ..Setup::equal(4) });
    run.change_links(|_, _, link| *link = Link { jitter: ms(40), duplication: 0.1, ..*link });
    // The last comes first, and the later ones offer more.
    let send = |number| run.submit(number as usize % 5, Payment::new(7, number, number).alone());
    let all: Vec<_> = (1..40).rev().map(send).collect();
    run.pass(ms(8000));
    assert!(all.iter().all(|one| run.is_accepted(*one)) && run.application(0).ordered.is_empty());
    assert_eq!(run.transaction_status(1, Payment::new(7, 1, 1).id()), TransactionStatus::Pending);
    run.submit(0, Payment::new(7, 0, 0).alone());
    assert_paid(&mut run, &all);
    run.pass(ms(5000));
    assert!(run.application(0).ordered.iter().map(|(_, one)| one.number).eq(0..40));
}

#[test]
fn a_higher_fee_replaces_a_waiting_payment() {
    let mut run = started(Setup::equal(4));
    let [low, high, same] = [(1, 5), (2, 5), (2, 6)]
        .map(|(fee, cost)| run.submit(0, Payment { cost, ..Payment::new(7, 1, fee) }.alone()));
    assert!(reason(&mut run, low).contains("has replaced it"));
    assert!(reason(&mut run, same).contains("its rank is no lower"));
    run.pass(ms(100));
    let first = run.submit(0, Payment::new(7, 0, 0).alone());
    assert_paid(&mut run, &[first, high]);
    assert_eq!(run.application(0).ordered.len(), 2);
}

#[test]
fn a_payment_that_a_block_makes_invalid_is_dropped_with_the_reason() {
    let mut run = started(Setup { followers: 1, ..Setup::equal(4) });
    let late = Payment { unless: Some(1), ..Payment::new(0, 1, 0) };
    let all = [0, 1, 2, 3, 4].map(|host| run.submit(host, late.alone()));
    run.pass(ms(1100));
    let rival = run.submit(0, Payment::new(1, 0, 0).alone());
    assert_paid(&mut run, &[rival]);
    let paid = run.now();
    all.iter().for_each(|one| assert!(reason(&mut run, *one).starts_with("too late")));
    assert!(run.now() < paid + ms(300) && run.application(0).copies(late) == 0);
}

#[test]
fn a_submission_is_taken_whole_or_not_at_all() {
    let mut run = started(Setup::equal(4));
    let [first, second] = [0, 1].map(|sender| Payment::new(sender, 0, 0).alone());
    let junk = Transactions::new([&b"junk"[..]]).unwrap();
    let bad = run.submit(0, Transactions::concat(&[first.clone(), junk]));
    let refused = SubmitError::Refused { place: 1, reason: "it is no payment".into() };
    assert_eq!(outcomes(&mut run, &[bad]), [Err(refused)]);
    run.pass(ms(1000));
    assert!(run.application(0).ordered.is_empty() && !run.is_accepted(bad));
    let good = run.submit(0, Transactions::concat(&[first.clone(), second, first]));
    assert_eq!(outcomes(&mut run, &[good])[0].as_ref().unwrap().replies.len(), 3);
}

#[test]
fn payments_cross_a_change_of_committee_in_which_their_home_leaves() {
    let mut run = started(Setup { followers: 1, ..Setup::equal(4) });
    let all: Vec<_> = (0..600).map(|one| run.submit(1, Payment::new(one, 0, 0).alone())).collect();
    run.hand_over(&[1, 2, 3, 4], |_| ());
    assert!(run.application(1).ordered.len() < 600);
    assert_paid(&mut run, &all);
}

#[test]
fn random_runs_keep_their_promises_under_a_policy() {
    let payment = |random: u64| {
        let (sender, number) = ((random % 48) as u32, (random >> 8) % 4 / 2);
        encode(&Payment::new(sender, number, (random >> 16) % 3))
    };
    for seed in 0..12 {
        RandomRun::new(seed).run_on(Bank::default, None, &payment, &payment).unwrap();
    }
}
