use super::Answered;
use crate::api::{SignError, SignRequest, Subject};
use crate::tests::fixture::FALSE_SIGNATURE;
use std::sync::Arc;

use super::{Io, Notary, Poll, highest_reached};
use crate::api::NodeError;
use crate::io::{Held, Message, Output, Stored, Unsigned};
use crate::primitives::{BoxError, PublicKey, Signature, Signer, Transactions, View, Weight};
use crate::safety::VotingRecord;
use crate::tests::fixture::{Fixture, ME, TIMEOUT, at, index, members, ms, new_record, spec};
use crate::types::{BatchRef, Position};

#[test]
fn a_vote_waits_for_the_sync_of_its_certificates_and_then_its_record() {
    let mut f = Fixture::new(ME);
    let ([_, b], mut io) = (f.blocks(), f.io());
    let mut notary = f.notary(new_record());
    notary.vote(&b, &b.certificates, &mut io.outbox).unwrap();
    let [Output::Write(items, Some(sync))] = &io.outbox.drain()[..] else { panic!("one write") };
    let [(_, Stored::Certificates(highest)), (_, Stored::Voting(record))] = &items[..] else {
        panic!("{items:?}")
    };
    assert_eq!((highest, record.last_voted), (&b.certificates, b.view));
    let vote = f.forge.vote(index(ME), b.reference());
    let released = notary.complete(io.outbox.release(*sync).unwrap());
    assert!(matches!(released, Ok(Held::Vote(held)) if held == vote));
}

#[test]
fn an_earlier_sync_does_not_release_a_later_signature() {
    let mut f = Fixture::new(ME);
    let (blocks, mut io, mut notary) = (f.blocks::<2>(), f.io(), f.notary(new_record()));
    let [first, second] = blocks.map(|block| {
        notary.vote(&block, &block.certificates, &mut io.outbox).unwrap();
        let [Output::Write(_, Some(sync))] = io.outbox.drain()[..] else { panic!("one write") };
        sync
    });
    let released = [first, first, second].map(|sync| io.outbox.release(sync).is_some());
    assert_eq!(released, [true, false, true]);
}

#[test]
#[should_panic(expected = "S2, S3")]
fn the_notary_will_not_sign_a_second_vote_for_a_view() {
    let mut f = Fixture::new(ME);
    let ([a], mut io, mut notary) = (f.blocks(), f.io(), f.notary(new_record()));
    notary.vote(&a, &f.genesis(), &mut io.outbox).unwrap();
    notary.vote(&f.rival(&a), &f.genesis(), &mut io.outbox).unwrap();
}

#[test]
#[should_panic(expected = "nothing is signed without its record")]
fn the_notary_will_not_sign_with_a_lost_record() {
    let f = Fixture::new(ME);
    let mut notary = f.notary(VotingRecord { lost: true, ..new_record() });
    notary.newview(View(1), &f.genesis(), &mut f.io().outbox).unwrap();
}

#[test]
fn batches_are_stored_and_numbered_in_order_and_start_again_after_a_recovery() {
    let f = Fixture::new(ME);
    let (mut io, mut notary) = (f.io(), f.notary(new_record()));
    let mut seal = |notary: &mut Notary, sequence| {
        let transactions = Transactions::new([&b"transaction"[..]]).unwrap();
        let unordered = Position { incarnation: 0, sequence };
        let batch = notary.seal(index(ME), transactions, unordered, &mut io.outbox).unwrap();
        let out = f.take(&mut io);
        assert!(matches!((&out.stored[..], &out.held[..]), ([Stored::Batch(_)], [Held::Batch(_)])));
        (batch.position.incarnation, batch.position.sequence)
    };
    assert_eq!([0, 0, 5].map(|unordered| seal(&mut notary, unordered)), [(0, 0), (0, 1), (0, 5)]);
    notary.recover(View(9), &f.genesis(), &mut f.io().outbox);
    assert_eq!(seal(&mut notary, 6), (10, 0));
}

#[test]
fn a_signer_that_fails_stops_the_node_and_nothing_is_held() {
    struct Broken(PublicKey);
    impl Signer for Broken {
        fn public_key(&self) -> PublicKey {
            self.0
        }

        fn sign(&self, _: &[u8]) -> Result<Signature, BoxError> {
            Err("the device is gone".into())
        }
    }
    let mut f = Fixture::new(ME);
    f.forge.signers[ME] = Arc::new(Broken(f.key(ME)));
    let mut io = f.io();
    let outcome = f.notary(new_record()).newview(View(1), &f.genesis(), &mut io.outbox);
    assert!(matches!(outcome, Err(NodeError::Signer(_))) && !io.outbox.is_holding());
}

#[test]
fn a_poll_asks_the_silent_again_and_counts_only_answers_to_itself() {
    let f = Fixture::new(ME);
    let mut io = f.io();
    let mut poll = Poll::new(&mut io);
    poll.answer_as(index(ME), View(1));
    let mut run = |poll: &mut Poll, now| {
        io.clock.begin_step(at(now));
        (poll.run(&f.config, ms(TIMEOUT), &mut io), f.take(&mut io).sent)
    };
    let (false, sent) = run(&mut poll, 0) else { panic!("nobody has answered") };
    let [(_, Message::Poll(id))] = sent[..] else { panic!("{sent:?}") };
    poll.note_answer(index(0), id, View(2));
    poll.note_answer(index(1), id + 1, View(9));
    assert_eq!(run(&mut poll, TIMEOUT / 2 - 1), (false, vec![]));
    assert_eq!(run(&mut poll, TIMEOUT / 2), (false, vec![(members([1, 2]), Message::Poll(id))]));
    poll.note_answer(index(1), id, View(0));
    assert_eq!((run(&mut poll, TIMEOUT), poll.voted()), ((true, vec![]), View(2)));
}

#[test]
fn what_has_been_reached_goes_by_weight_and_not_by_heads() {
    let f = Fixture::of(spec([1, 1, 1, 5]), 0);
    let values =
        || [40, 30, 20, 10].into_iter().enumerate().map(|(one, value)| (index(one), value));
    let reached = |enough| highest_reached(f.committee(), values(), |sum| sum >= Weight(enough));
    assert_eq!([1, 3, 4, 9].map(reached), [Some(40), Some(20), Some(10), None]);
}

/// A notary whose key is elsewhere, and what it has asked for since the last call.
struct Remote(Fixture, super::Io, super::Notary);

impl Remote {
    fn new() -> Self {
        let f = Fixture::new(ME);
        let key = super::Key::Elsewhere(f.key(ME));
        let notary =
            super::Notary::new(f.committee().clone(), key, new_record(), Position::default());
        Self(Fixture::new(ME), f.io(), notary)
    }

    fn asks_at(&mut self, now: u64) -> Vec<(u64, Subject)> {
        let Self(f, io, notary) = self;
        io.clock.begin_step(at(now));
        notary.ask_signer(io);
        let out = f.take(io);
        for held in out.held {
            let Held::Unsigned(item) = held else { panic!("{held:?} is signed") };
            notary.on_recorded(item);
        }
        let subject = |(id, request)| match request {
            SignRequest::Consensus(_, subject) => (id, subject),
            other => panic!("{other:?}"),
        };
        out.signings.into_iter().map(subject).collect()
    }
}

#[test]
fn a_remote_signer_is_asked_after_the_sync_and_after_an_outage_only_for_the_latest_vote() {
    let mut s = Remote::new();
    let blocks = s.0.blocks::<3>();
    s.2.vote(&blocks[0], &s.0.highest, &mut s.1.outbox).unwrap();
    assert_eq!(s.asks_at(0), []);
    let [(id, _)] = s.asks_at(0)[..] else { panic!("one request") };
    for block in &blocks[1..] {
        s.2.vote(block, &block.certificates, &mut s.1.outbox).unwrap();
        assert_eq!(s.asks_at(0), []);
    }
    assert!(s.2.on_signed(id, Err(SignError::Unavailable("down".into())), &mut s.1).is_none());
    assert!(s.2.is_signer_down() && s.asks_at(99).is_empty());
    let [(id, subject)] = s.asks_at(100)[..] else { panic!("one request") };
    assert_eq!(subject.view(), Some(View(3)));
    let answered = s.2.on_signed(id, Ok(FALSE_SIGNATURE), &mut s.1);
    assert!(matches!(answered, Some(Answered::Signed(Held::Vote(_)))) && !s.2.is_signer_down());
}

#[test]
fn a_signer_that_keeps_refusing_counts_as_down_until_it_signs() {
    let mut s = Remote::new();
    let refusal = || Err(SignError::Refused("another committee".into()));
    let answers = [refusal(), refusal(), refusal(), Ok(FALSE_SIGNATURE), refusal()];
    let is_down = s.0.blocks::<5>().into_iter().zip(answers).map(|(block, answer)| {
        s.2.vote(&block, &block.certificates, &mut s.1.outbox).unwrap();
        s.asks_at(0);
        let [(id, _)] = s.asks_at(0)[..] else { panic!("one request") };
        s.2.on_signed(id, answer, &mut s.1);
        s.2.is_signer_down()
    });
    assert_eq!(is_down.collect::<Vec<_>>(), [false, false, true, false, false]);
}

#[test]
fn a_newview_outlasts_an_outage_of_the_signer_and_the_votes_that_follow_it() {
    for is_open in [false, true] {
        let mut s = Remote::new();
        let blocks = s.0.blocks::<3>();
        let fail = |s: &mut Remote, id| {
            s.2.on_signed(id, Err(SignError::Unavailable("down".into())), &mut s.1);
        };
        s.2.newview(View(1), &s.0.genesis(), &mut s.1.outbox).unwrap();
        s.asks_at(0);
        let [(id, newview)] = s.asks_at(0)[..] else { panic!("one request") };
        (!is_open).then(|| fail(&mut s, id));
        for block in &blocks[1..] {
            s.2.vote(block, &block.certificates, &mut s.1.outbox).unwrap();
            assert_eq!(s.asks_at(0), []);
        }
        is_open.then(|| fail(&mut s, id));
        let [first, second] = [(); 2].map(|()| {
            let [(id, subject)] = s.asks_at(100)[..] else { panic!("one request") };
            s.2.on_signed(id, Ok(FALSE_SIGNATURE), &mut s.1).unwrap();
            subject
        });
        assert_eq!((first, second.view(), s.asks_at(100)), (newview, Some(View(3)), vec![]));
    }
}

#[test]
fn after_a_restart_a_remote_signer_is_not_asked_for_a_vote_that_a_newview_has_overtaken() {
    let asks_for_vote = [false, true].map(|has_given_up| {
        let mut s = Remote::new();
        let [block] = s.0.blocks();
        s.2.vote(&block, &s.0.highest, &mut s.1.outbox).unwrap();
        if has_given_up {
            s.2.newview(block.view, &s.0.highest, &mut s.1.outbox).unwrap();
        }
        s.1 = s.0.io();
        s.2.restore(&s.0.tree, &s.0.highest, &mut s.1.outbox).unwrap();
        let held = s.0.take(&mut s.1).held;
        held.iter().any(|held| matches!(held, Held::Unsigned(Unsigned::Vote { .. })))
    });
    assert_eq!(asks_for_vote, [true, false]);
}

#[test]
fn a_batch_that_the_signer_refuses_ends_its_incarnation() {
    let mut s = Remote::new();
    let sealed = [seal(&mut s), seal(&mut s)];
    let [(id, _)] = s.asks_at(0)[..] else { panic!("one request") };
    let answered = s.2.on_signed(id, Err(SignError::Refused("taken".into())), &mut s.1);
    assert!(matches!(answered, Some(Answered::Refused(batches)) if batches == sealed));
    assert_eq!(seal(&mut s).position, Position { incarnation: 1, sequence: 0 });
}

#[test]
fn a_refused_batch_does_not_store_a_doubt_that_may_come_from_another_history() {
    let is_stored = [false, true].map(|is_in_doubt| {
        let mut s = Remote::new();
        seal(&mut s);
        let [(id, _)] = s.asks_at(0)[..] else { panic!("one request") };
        is_in_doubt.then(|| s.2.distrust_record());
        s.2.on_signed(id, Err(SignError::Refused("taken".into())), &mut s.1);
        s.0.take(&mut s.1).stored.iter().any(|item| matches!(item, Stored::Voting(_)))
    });
    assert_eq!(is_stored, [true, false]);
}

fn seal(s: &mut Remote) -> BatchRef {
    let transactions = Transactions::new([&b"x"[..]]).unwrap();
    s.2.seal(index(ME), transactions, Position::default(), &mut s.1.outbox).unwrap()
}

/// The record that is stored, and whether the signature waits for its sync.
fn stored_and_held(f: &Fixture, io: &mut Io) -> (Option<VotingRecord>, bool) {
    let out = f.take(io);
    let record =
        |item: &Stored| if let Stored::Voting(record) = item { Some(*record) } else { None };
    assert_eq!(io.outbox.take_passed().is_some(), out.held.is_empty());
    (out.stored.iter().rev().find_map(record), !out.held.is_empty())
}

#[test]
fn what_a_vote_has_reserved_leaves_at_once_but_only_after_that_votes_sync() {
    for is_synced in [false, true] {
        let mut f = Fixture::new(ME);
        let ([_, b, c], mut io, mut notary) = (f.blocks(), f.io(), f.notary(new_record()));
        notary.reserve_turn(c.view, &io.outbox);
        notary.vote(&b, &b.certificates, &mut io.outbox).unwrap();
        if is_synced {
            let record = stored_and_held(&f, &mut io).0.unwrap();
            assert_eq!((record.last_proposed, record.incarnation), (c.view, 1));
        }
        let transactions = Transactions::new([&b"transaction"[..]]).unwrap();
        notary.seal(index(ME), transactions, Position::default(), &mut io.outbox).unwrap();
        notary.propose(&c, &c.certificates, &mut io.outbox).unwrap();
        let passed = std::iter::from_fn(|| io.outbox.take_passed()).count();
        assert_eq!((passed, io.outbox.is_holding()), (2 * usize::from(is_synced), !is_synced));
    }
}

#[test]
fn a_clean_stop_gives_back_what_was_reserved() {
    let mut f = Fixture::new(ME);
    let ([_, b, c], mut io, mut notary) = (f.blocks(), f.io(), f.notary(new_record()));
    notary.reserve_turn(c.view, &io.outbox);
    notary.vote(&b, &b.certificates, &mut io.outbox).unwrap();
    assert!(stored_and_held(&f, &mut io).1);
    notary.close(&mut io.outbox);
    let [Stored::Voting(record)] = f.take(&mut io).stored[..] else { panic!("one record") };
    assert_eq!((record.last_voted, record.last_proposed, record.incarnation), (b.view, View(0), 0));
}
