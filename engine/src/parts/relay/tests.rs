use super::parts::Parts;
use super::{Forwarder, Sessions, WINDOW_BYTES, WINDOW_WRITES};
use crate::api::{Receipt, SubmitError};
use crate::io::{Authored, Check, Forwarded, Intake, Message, Progress, Screened, Span};
use crate::parts::common::Io;
use crate::primitives::{Height, PublicKey, Transactions};
use crate::tests::fixture::{Fixture, ME, at, index};

fn list(texts: &[&str]) -> Transactions {
    Transactions::new(texts.iter().map(|text| text.as_bytes())).unwrap()
}

fn sent(f: &Fixture, io: &mut Io) -> Vec<(PublicKey, Forwarded)> {
    let relayed = |(to, message): (crate::Members, _)| match message {
        Message::Forwarded(message) => (f.config.key_of(to.iter().next().unwrap()), message),
        other => panic!("{other:?}"),
    };
    f.take(io).sent.into_iter().map(relayed).collect()
}

/// The outcomes of two writes of "b", whose validator has ordered "a", "b" and "b" at height 1, and
/// claims these heights and places.
fn claim(spans: [(u64, u32); 2], millis: u64) -> Vec<Result<Receipt, SubmitError>> {
    let (f, mut forwarder) = (Fixture::new(ME), Forwarder::default());
    let io = &mut f.io();
    (0..2).for_each(|ticket| forwarder.submit(ticket, list(&["b"]), f.chain(), io).unwrap());
    forwarder.step(Height(0), f.chain(), io);
    let [(author, Forwarded::Open(request))] = sent(&f, io)[..] else { panic!("no session") };
    forwarder.on_message(author, Forwarded::Opened { request, session: 9 }, io);
    forwarder.step(Height(0), f.chain(), io);

    let (transactions, replies) =
        (vec![list(&["a", "b"]), list(&["b"])], [(2, "last".into())].into());
    forwarder.on_executed(Height(1), vec![Authored { author, transactions, replies }]);
    let ordered =
        |(height, start)| Progress::Ordered(vec![Span { height: Height(height), start, count: 1 }]);
    let answers = (0..).zip(spans.map(ordered)).collect();
    forwarder.on_message(author, Forwarded::Answers { session: 9, answers }, io);
    io.clock.begin_step(at(millis));
    forwarder.step(Height(2), f.chain(), io);
    f.take(io).answers.into_iter().map(|(_, answer)| answer).collect()
}

#[test]
fn a_receipt_comes_from_the_followers_own_block_and_a_false_claim_gives_none() {
    let first = Ok(Receipt { height: Height(1), replies: [].into() });
    let second = Ok(Receipt { height: Height(1), replies: [(0, "last".into())].into() });
    let unknown = Err(SubmitError::Skipped);
    assert_eq!(claim([(1, 1), (1, 2)], 0), [first.clone(), second.clone()]);
    assert_eq!(claim([(1, 0), (1, 2)], 0), [unknown.clone(), second]);
    for false_claim in [(1, 1), (1, 3), (1, u32::MAX), (0, 2), (2, 2)] {
        assert_eq!(claim([(1, 1), false_claim], 0), [first.clone(), unknown.clone()]);
    }
    assert_eq!(claim([(1, 1), (u64::MAX, 0)], 29_000), std::slice::from_ref(&first));
    assert_eq!(claim([(1, 1), (u64::MAX, 0)], 30_000), [first, unknown]);
}

#[test]
fn an_empty_span_cannot_move_a_receipt_to_a_later_block() {
    let (author, mut parts) = (PublicKey([1; 32]), Parts::default());
    for height in [1, 2] {
        let (transactions, replies) = (vec![list(&["a", "b"])], [].into());
        parts.add(Height(height), Authored { author, transactions, replies });
    }
    let spans = [(1, 2), (2, 0)].map(|(at, count)| Span { height: Height(at), start: 0, count });
    let heights = [&spans[..1], &spans].map(|spans| {
        let receipt = parts.receipt((&author, spans), &list(&["a", "b"]), &mut Default::default());
        receipt.map(|receipt| receipt.height)
    });
    assert_eq!(heights, [Some(Height(1)), None]);
}

struct Validator {
    f: Fixture,
    io: Io,
    sessions: Sessions,
}

impl Validator {
    /// With a session, which it gives.
    fn new() -> (Self, u64) {
        let f = Fixture::new(ME);
        let mut v = Self { io: f.io(), sessions: Sessions::default(), f };
        let [(_, Forwarded::Opened { session, .. })] = v.hear(Forwarded::Open(1))[..] else {
            panic!()
        };
        (v, session)
    }

    fn hear(&mut self, message: Forwarded) -> Vec<(PublicKey, Forwarded)> {
        let (from, period) = (self.f.config.key_of(index(0)), self.f.config.link_period());
        self.sessions.on_message(from, message, period, &mut self.io);
        self.sessions.step(&mut self.io);
        sent(&self.f, &mut self.io)
    }
}

#[test]
fn a_follower_that_floods_or_leaves_gaps_gets_bounded_room() {
    let (mut v, session) = Validator::new();
    let transactions = Transactions::new([&[7; 100_000][..]]).unwrap();
    for number in (1..2 * WINDOW_WRITES).chain([u64::MAX]) {
        v.hear(Forwarded::Write {
            session,
            done: u64::MAX,
            number,
            transactions: transactions.clone(),
        });
    }
    let (writes, bytes) = v.sessions.sizes();
    assert!(writes < WINDOW_WRITES as usize && bytes <= WINDOW_BYTES);
    assert!(v.io.outbox.take_intake().is_empty());
    let stale = Forwarded::Poll { session: session + 1, done: 0, round: 0 };
    assert_eq!(v.hear(stale)[0].1, Forwarded::Closed(session + 1));
}

#[test]
fn a_validator_puts_a_followers_writes_to_its_own_gate() {
    let (mut v, session) = Validator::new();
    for number in [1, 0, 0] {
        v.hear(Forwarded::Write {
            session,
            done: 0,
            number,
            transactions: list(&[&number.to_string()]),
        });
    }
    let [Intake::Check(Check::New(due))] = &v.io.outbox.take_intake()[..] else { panic!() };
    assert_eq!(*due, [list(&["0"]), list(&["1"])]);
    let refusal = SubmitError::Refused { place: 0, reason: "no".into() };
    let checked = vec![Err(refusal), Ok(Screened::Plain(list(&["1"])))];
    v.sessions.on_checked(checked, |_, _, _| Ok(()), &mut v.io);
    let answers =
        vec![(0, Progress::Refused { place: 0, reason: "no".into() }), (1, Progress::Accepted)];
    assert_eq!(
        v.hear(Forwarded::Poll { session, done: 0, round: 0 })[1].1,
        Forwarded::Answers { session, answers }
    );
}

#[test]
fn followers_that_leave_gaps_shut_nobody_out_and_their_sessions_expire() {
    let (mut v, session) = Validator::new();
    let (large, period) =
        (Transactions::new([&vec![7; (1 << 20) - 8][..]]).unwrap(), v.f.config.link_period());
    for peer in (0..12).map(|byte| PublicKey([byte; 32])) {
        // The ids follow each other.
        let session = v.io.fresh_id().wrapping_add(1);
        v.sessions.on_message(peer, Forwarded::Open(1), period, &mut v.io);
        for number in 1..=9 {
            let write = Forwarded::Write { session, done: 0, number, transactions: large.clone() };
            v.sessions.on_message(peer, write, period, &mut v.io);
        }
    }
    assert!(v.sessions.sizes().1 > 2 * WINDOW_BYTES);
    let write = Forwarded::Write { session, done: 0, number: 0, transactions: list(&["a"]) };
    v.sessions.on_message(v.f.config.key_of(index(0)), write, period, &mut v.io);
    v.sessions.step(&mut v.io);
    let [Intake::Check(Check::New(due))] = &v.io.outbox.take_intake()[..] else { panic!() };
    assert_eq!(*due, [list(&["a"])]);

    v.io.clock.begin_step(at((period * 60).as_millis() as u64));
    v.sessions.step(&mut v.io);
    assert_eq!(v.sessions.sizes(), (0, 0));
}

#[test]
fn a_busy_follower_leaves_a_validator_that_refuses() {
    let (f, mut forwarder) = (Fixture::new(ME), Forwarder::default());
    let io = &mut f.io();
    let write = |forwarder: &mut Forwarder, io: &mut Io, ticket| {
        forwarder.submit(ticket, list(&["a"]), f.chain(), io).unwrap();
        forwarder.step(Height(0), f.chain(), io);
        sent(&f, io)
    };
    let [(first, Forwarded::Open(request))] = write(&mut forwarder, io, 0)[..] else { panic!() };
    forwarder.on_message(first, Forwarded::Opened { request, session: 9 }, io);
    assert_eq!(write(&mut forwarder, io, 1).len(), 2);
    let refusal =
        |number| Forwarded::Answers { session: 9, answers: vec![(number, Progress::QueueFull)] };
    forwarder.on_message(first, refusal(0), io);
    assert_eq!(write(&mut forwarder, io, 2), []);
    forwarder.on_message(first, refusal(1), io);
    let next = write(&mut forwarder, io, 3);
    assert!(matches!(next[..], [(other, Forwarded::Open(_))] if other != first), "{next:?}");
}
