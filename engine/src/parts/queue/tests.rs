use std::collections::VecDeque;
use std::sync::Arc;

use super::Queue;
use super::entries::{QUEUE_BYTES, Stage};
use super::outcomes::{MOST_BYTES, WINDOW};
use super::upkeep::LIFETIME;
use crate::api::{Offence, Policy, Priority, SubmitError, TransactionStatus};
use crate::io::{Candidate, Handed, Message, Ordered, Screened};
use crate::parts::common::{Io, Load};
use crate::primitives::{Digest, Height, Transaction, Transactions};
use crate::tests::fixture::{Fixture, ME, at, index};

/// With its overhead, 32 of these fill the queue.
const LARGE: usize = (1 << 20) - 516;

struct Open;

impl Policy for Open {
    fn check(&self, _: Transaction<'_>) -> Result<Priority, String> {
        Ok(Priority::new(0))
    }
}

/// A validator without links, which therefore keeps all that it is given.
struct Subject {
    f: Fixture,
    io: Io,
    queue: Queue,
}

fn id(number: u64) -> Digest {
    Digest::of("id", &number)
}

fn candidate(number: u64, bytes: usize, priority: Priority) -> Candidate {
    let mut content = vec![0; bytes];
    content[..8].copy_from_slice(&number.to_le_bytes());
    let transaction = Transactions::new([&content[..]]).unwrap();
    Candidate { id: id(number), transaction, cost: 1, priority: Ok(priority) }
}

fn nth(sender: u64, sequence: u64, rank: u64) -> Priority {
    Priority::new(rank).in_sequence(id(sender), sequence, 0)
}

impl Subject {
    fn new() -> Self {
        let mut f = Fixture::new(ME);
        f.links = Default::default();
        Self { io: f.io(), queue: Queue::new(Arc::new(Open), f.committee(), Height(0)), f }
    }

    /// The ticket is the transaction's number. Gives the refusals that this leads to.
    fn submit(&mut self, number: u64, bytes: usize, priority: Priority) -> Vec<(u64, String)> {
        let all = vec![candidate(number, bytes, priority)];
        self.queue.submit(number, all, self.f.chain(), &mut self.io);
        self.refusals()
    }

    fn refusals(&mut self) -> Vec<(u64, String)> {
        let answers = self.f.take(&mut self.io).answers.into_iter();
        answers.filter_map(|(ticket, answer)| Some((ticket, answer.err()?.to_string()))).collect()
    }

    fn step(&mut self, millis: u64) {
        self.io.clock.begin_step(at(millis));
        self.queue.step(true, self.f.chain(), &mut self.io);
    }

    /// The numbers of the next `count` to be sealed.
    fn serve(&mut self, count: u64) -> Vec<u64> {
        let taken = self.queue.take(Load { bytes: usize::MAX, cost: count }, &mut self.io);
        let all = taken.iter().flat_map(|(_, all)| all.iter());
        all.map(|one| u64::from_le_bytes(*one.bytes.first_chunk().unwrap())).collect()
    }

    /// Applies a block, and tells how many steps it takes to note its outcomes.
    fn apply(&mut self, height: u64, all: impl Iterator<Item = (u64, &'static str)>) -> usize {
        let ordered = all.map(|(number, reply)| Ordered {
            id: id(number),
            reply: Some(reply.into()),
            is_final: reply != "early",
            is_own: false,
        });
        self.queue.on_executed(Height(height), ordered.collect(), false);
        let is_done = |_: &usize| {
            self.step(self.io.now().as_millis() as u64);
            self.queue.upkeep.settled() == Height(height)
        };
        (1..).find(is_done).unwrap()
    }

    fn status(&self, number: u64) -> TransactionStatus {
        self.queue.status(&id(number), self.io.now())
    }
}

#[test]
fn it_serves_by_rank_then_by_age_and_each_sender_in_order() {
    let mut s = Subject::new();
    let all = [nth(1, 1, 9), nth(1, 0, 1), Priority::new(5), Priority::new(5), nth(2, 1, 99)];
    (0..).zip(all).for_each(|(number, priority)| assert_eq!(s.submit(number, 8, priority), []));
    assert_eq!((s.serve(1), s.serve(9)), (vec![2], vec![3, 1, 0]));
    s.submit(5, 8, nth(2, 0, 0));
    assert_eq!(s.serve(9), [5, 4]);
}

#[test]
fn a_full_queue_evicts_what_cannot_be_served_and_then_the_lowest_with_its_senders_later_ones() {
    let mut s = Subject::new();
    let first = [nth(1, 5, 99), nth(2, 0, 1), nth(2, 1, 99)];
    for (number, priority) in (0..32).zip(first.into_iter().chain([Priority::new(5); 29])) {
        assert_eq!(s.submit(number, LARGE, priority), []);
    }
    let full = |number| [(number, SubmitError::QueueFull.to_string())];
    let evicted =
        "transaction 0 was refused: the queue is full, and has evicted it for a higher rank";
    assert_eq!(s.submit(40, LARGE, nth(3, 7, 999)), full(40));
    assert_eq!(s.submit(41, LARGE, Priority::new(2)), [(0, evicted.into())]);
    assert_eq!(s.submit(42, LARGE, Priority::new(1)), full(42));
    assert_eq!(s.submit(43, LARGE, nth(2, 2, 999)), full(43));
    let both = s.submit(44, LARGE, Priority::new(2));
    assert!(both[0].0 == 2 && both[0].1.contains("an earlier one of its sender"), "{both:?}");
    assert_eq!(both[1..], [(1, evicted.into())]);
}

#[test]
fn what_is_sealed_is_neither_evicted_nor_replaced() {
    let mut s = Subject::new();
    (0..32).for_each(|number| _ = s.submit(number, LARGE, nth(number, 0, 1)));
    s.serve(32);
    assert_eq!(s.submit(40, 8, Priority::new(9)), [(40, SubmitError::QueueFull.to_string())]);
    assert!(s.submit(41, 8, nth(0, 0, 9))[0].1.contains("on its way into a block"));
}

#[test]
fn only_so_many_wait_for_one_transaction() {
    let mut s = Subject::new();
    for ticket in 0..17 {
        s.queue.submit(ticket, vec![candidate(1, 8, Priority::new(0))], s.f.chain(), &mut s.io);
    }
    assert_eq!(s.refusals(), [(16, SubmitError::QueueFull.to_string())]);
    s.apply(1, [(1, "paid")].into_iter());
    assert_eq!(s.f.take(&mut s.io).answers.len(), 16);
}

#[test]
fn the_first_final_outcome_stands_until_its_window_ends() {
    let mut s = Subject::new();
    s.submit(1, 8, Priority::new(0));
    s.apply(1, [(1, "early")].into_iter());
    assert_eq!(s.status(1), TransactionStatus::Pending);
    s.apply(2, [(1, "paid"), (1, "used")].into_iter());
    let paid =
        |height| TransactionStatus::Applied { height: Height(height), reply: Some("paid".into()) };
    s.step(WINDOW.as_millis() as u64 - 1);
    assert_eq!(s.status(1), paid(2));
    s.step(WINDOW.as_millis() as u64);
    assert_eq!(s.status(1), TransactionStatus::Unknown);
    s.apply(3, [(1, "paid")].into_iter());
    assert_eq!(s.status(1), paid(3));
}

#[test]
fn a_known_outcome_is_held_back_while_the_results_are_in_doubt() {
    let mut s = Subject::new();
    s.apply(1, [(1, "paid")].into_iter());
    s.queue.step(false, s.f.chain(), &mut s.io);
    s.queue.submit(7, vec![candidate(1, 8, Priority::new(0))], s.f.chain(), &mut s.io);
    s.queue.step(false, s.f.chain(), &mut s.io);
    assert_eq!((s.status(1), s.f.take(&mut s.io).answers), (TransactionStatus::Pending, vec![]));
    s.step(0);
    assert!(matches!(s.f.take(&mut s.io).answers[..], [(7, Ok(_))]));
    assert!(matches!(s.status(1), TransactionStatus::Applied { .. }));
}

#[test]
fn a_huge_block_is_noted_over_many_steps_and_the_oldest_outcomes_give_way() {
    let mut s = Subject::new();
    assert!(s.apply(1, (0..270_000).map(|number| (number, ""))) > 100);
    assert_eq!((s.queue.sizes()[1], s.status(7000)), (MOST_BYTES, TransactionStatus::Unknown));
    assert_ne!(s.status(8000), TransactionStatus::Unknown);
}

#[test]
fn a_transaction_whose_turn_never_comes_is_dropped() {
    let mut s = Subject::new();
    s.submit(1, 8, nth(1, 1, 0));
    s.step(LIFETIME.as_millis() as u64 - 1000);
    assert_eq!(s.refusals(), []);
    s.step(LIFETIME.as_millis() as u64);
    assert!(s.refusals()[0].1.ends_with("it has waited for 10 minutes"));
}

#[test]
fn a_peer_that_floods_fills_only_its_own_room_and_is_told_of_refusals() {
    let mut s = Subject::new();
    let [flooder, other] = [0, 1].map(|peer| s.f.config.key_of(index(peer)));
    let mut hand = |peer, count| {
        let transactions = Transactions::new(vec![&[7; 100][..]; count]).unwrap();
        let over = Handed::Over { keep: false, transactions };
        s.queue.on_message(peer, over, s.f.chain(), &mut s.io).map(|()| s.queue.sizes()[2])
    };
    assert_eq!(
        (hand(flooder, 0), hand(flooder, 1025)),
        (Err(Offence::Malformed), Err(Offence::Malformed))
    );
    let held = (0..100).map(|_| hand(flooder, 1024).unwrap()).max().unwrap();
    assert!(held < 17 << 20 && hand(other, 1).unwrap() > held);

    s.step(0);
    let refused =
        Candidate { priority: Err("é".repeat(500)), ..candidate(1, 8, Priority::new(0)) };
    s.queue.on_checked(vec![Ok(Screened::Each(vec![refused]))], true, s.f.chain(), &mut s.io);
    s.queue.flush(&mut s.io);
    let back = Message::Handed(Handed::Back(vec![(id(1), "é".repeat(128))]));
    assert_eq!(s.f.take(&mut s.io).sent[0].1, back);
}

#[test]
fn a_flood_of_rising_ranks_stays_within_the_bound() {
    let mut s = Subject::new();
    let evicted: usize = (0..5000).map(|one| s.submit(one, 8000, nth(one, 0, one)).len()).sum();
    assert!(s.queue.sizes()[0] <= QUEUE_BYTES && evicted == 5000 - QUEUE_BYTES / 8516);
}

#[test]
fn a_large_submission_with_a_repeat_evicts_quickly_and_never_what_it_names() {
    let mut s = Subject::new();
    let count = (QUEUE_BYTES / 524) as u64;
    // The first has the lowest rank, so each that is evicted has nearly all the others behind it.
    let queued = |number| candidate(number, 8, nth(1, number, number));
    let other = || candidate(count, 8, Priority::new(u64::MAX));
    let all = (0..count - 1).map(queued).chain([other()]).collect();
    s.queue.submit(0, all, s.f.chain(), &mut s.io);
    let mut submit = |ticket, repeat| {
        let new = (1..13_000).map(|one| candidate(count + one, 8, Priority::new(u64::MAX)));
        s.queue.submit(ticket, new.chain([repeat]).collect(), s.f.chain(), &mut s.io);
        s.refusals()
    };
    assert_eq!(submit(1, queued(count - 2)), [(1, SubmitError::QueueFull.to_string())]);
    // A walk behind each evicted one would take 700 million steps.
    let start = std::time::Instant::now();
    assert!(matches!(&submit(2, other())[..], [(0, reason)] if reason.contains("evicted")));
    assert!(start.elapsed().as_secs() < 30);
}

#[test]
fn the_copies_in_a_submission_wait_as_one_and_each_gets_the_reply() {
    let mut s = Subject::new();
    let copies = || (0..1000).map(|_| candidate(1, 8, Priority::new(0)));
    let all = copies().chain([candidate(2, 8, nth(1, 0, 0))]).collect();
    s.queue.submit(0, all, s.f.chain(), &mut s.io);
    assert!(s.submit(3, 8, nth(1, 0, 1))[0].1.contains("has replaced it"));
    assert_eq!(s.queue.entries.get(&id(1)).unwrap().waiters.len(), 1);

    s.queue.submit(4, copies().collect(), s.f.chain(), &mut s.io);
    s.apply(1, [(1, "paid")].into_iter());
    s.queue.submit(5, copies().collect(), s.f.chain(), &mut s.io);
    let answers = s.f.take(&mut s.io).answers.into_iter();
    let replies = answers.map(|(ticket, answer)| (ticket, answer.unwrap().replies.len()));
    assert_eq!(replies.collect::<Vec<_>>(), [(4, 1000), (5, 1000)]);
}

/// How many transactions the queue hands over now.
fn handed_over(s: &mut Subject) -> usize {
    s.queue.flush(&mut s.io);
    let count = |(_, message)| match message {
        Message::Handed(Handed::Over { transactions, .. }) => transactions.len(),
        _ => 0,
    };
    s.f.take(&mut s.io).sent.into_iter().map(count).sum()
}

#[test]
fn a_sole_carrier_that_hands_back_a_senders_transactions_gets_none_again() {
    let mut s = Subject::new();
    s.f.links = Fixture::new(ME).links;
    s.f.config.me = None;
    s.f.links.members = [index(0)].into_iter().collect();
    let all = (0..100).map(|number| candidate(number, 8, nth(1, number, 0))).collect();
    s.queue.submit(0, all, s.f.chain(), &mut s.io);
    assert_eq!(handed_over(&mut s), 100);
    let back = Handed::Back((0..100).rev().map(|number| (id(number), "no".into())).collect());
    s.queue.on_message(s.f.config.key_of(index(0)), back, s.f.chain(), &mut s.io).unwrap();
    assert_eq!(handed_over(&mut s), 0);
}

#[test]
fn a_follower_gives_up_once_a_third_of_the_weight_has_refused() {
    let mut s = Subject::new();
    s.f.links = Fixture::new(ME).links;
    s.f.config.me = None;
    let all = (0..2).map(|number| candidate(number, 8, nth(1, number, 0))).collect();
    s.queue.submit(0, all, s.f.chain(), &mut s.io);
    // The second goes along with the first, and only its own refusals count against it.
    let resent = [0, 1, 1].map(|number| {
        let stage = s.queue.entries.get(&id(number)).unwrap().stage;
        let Stage::HandedOver(route) = stage else { panic!("{stage:?}") };
        let back = Handed::Back(vec![(id(number), "no".into())]);
        handed_over(&mut s);
        s.queue.on_message(route.carrier, back, s.f.chain(), &mut s.io).unwrap();
        handed_over(&mut s)
    });
    assert_eq!(resent, [2, 1, 0]);
}

#[test]
fn a_validator_keeps_what_is_local_wherever_its_home_is() {
    let handed = [Priority::new(0), Priority::new(0).local()].map(|priority| {
        let mut s = Subject::new();
        s.f.links = Fixture::new(ME).links;
        (0..20).for_each(|number| _ = s.submit(number, 8, priority));
        (handed_over(&mut s), s.serve(20).len())
    });
    assert!(handed[0].0 > 0 && handed[1] == (0, 20), "{handed:?}");
}

#[test]
fn a_backlog_of_the_same_rank_excuses_a_silent_home_for_twice_its_own_wait() {
    let mut s = Subject::new();
    s.f.links = Fixture::new(ME).links;
    let stage = |s: &Subject, number| s.queue.entries.get(&id(number)).unwrap().stage;
    let has_left = |number: &u64| {
        s.submit(*number, 8, Priority::new(0));
        stage(&s, *number) != Stage::Here
    };
    let held = (0..).find(has_left).unwrap();
    let first = stage(&s, held);
    // This validator's own transactions wait for a second to be sealed, and for 4 s more to be applied.
    let mut sealed = VecDeque::new();
    let given_up = (0..60).find(|second| {
        s.step(second * 1000);
        if let Some((ticket, _)) = sealed.pop_front_if(|(_, at)| *at + 4 == *second) {
            s.queue.on_placed(ticket, None);
        }
        let taken = s.queue.take(Load { bytes: usize::MAX, cost: 99 }, &mut s.io);
        sealed.extend(taken.map(|(ticket, _)| (ticket, *second)));
        s.submit(100 + second, 8, Priority::new(0).local());
        stage(&s, held) != first
    });
    assert_eq!(given_up, Some(11));
}

#[test]
fn a_transaction_that_was_handed_over_and_taken_back_is_never_said_to_be_lost_for_certain() {
    for is_sealed in [false, true] {
        let mut s = Subject::new();
        s.f.links = Fixture::new(ME).links;
        let stage = |s: &Subject, number| s.queue.entries.get(&id(number)).unwrap().stage;
        let has_left = |sender: &u64| {
            s.submit(*sender, 8, nth(*sender, 0, 1));
            stage(&s, *sender) != Stage::Here
        };
        let sender = (0..).find(has_left).unwrap();
        s.serve(99);
        s.f.links = Default::default();
        s.step(5000);
        assert_eq!(stage(&s, sender), Stage::Here);
        let (answers, expected) = if is_sealed {
            let room = Load { bytes: usize::MAX, cost: 1 };
            let (ticket, _) = s.queue.take(room, &mut s.io).unwrap();
            s.queue.on_placed(ticket, Some(SubmitError::NotOrdered));
            s.step(5001);
            (s.refusals(), "the outcome is not known")
        } else {
            (s.submit(99, 8, nth(sender, 0, 2)), "may still order it")
        };
        assert!(answers.len() == 1 && answers[0].1.contains(expected), "{answers:?}");
    }
}
