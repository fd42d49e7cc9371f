use super::super::barriers::Barriers;
use crate::api::SubmitError;
use crate::io::{Message, RequestId};
use crate::parts::common::Io;
use crate::primitives::{Height, View};
use crate::tests::fixture::{FOLLOWER, Fixture, ME, index};

struct Subject {
    f: Fixture,
    io: Io,
    barriers: Barriers,
    /// The last poll that went out.
    poll: RequestId,
}

impl Subject {
    /// Ticket 1 waits, and its poll is out.
    fn polling(me: usize) -> Self {
        let f = Fixture::new(me);
        let mut s = Self { io: f.io(), f, barriers: Barriers::default(), poll: 0 };
        s.barriers.add(1, &mut s.io);
        assert_eq!(s.passing(0), []);
        s
    }

    fn answer(&mut self, peers: impl IntoIterator<Item = usize>) {
        self.answer_having_voted(peers, 0);
    }

    fn answer_having_voted(&mut self, peers: impl IntoIterator<Item = usize>, view: u64) {
        for peer in peers {
            self.barriers.note_answer(index(peer), self.poll, View(view));
        }
    }

    /// The tickets that pass in a step, each with the height that it is told.
    fn passing(&mut self, applied: u64) -> Vec<(u64, u64)> {
        self.barriers.step(Height(applied), self.f.chain(), &mut self.io);
        let out = self.f.take(&mut self.io);
        if let [(_, Message::Poll(id))] = out.sent[..] {
            self.poll = id;
        }
        out.answers.into_iter().map(|(ticket, answer)| (ticket, answer.unwrap().height.0)).collect()
    }
}

#[test]
fn a_barrier_needs_a_quorum_in_which_a_validator_counts_itself_and_a_follower_does_not() {
    for (me, needed) in [(ME, 2), (FOLLOWER, 3)] {
        let mut s = Subject::polling(me);
        s.answer(0..needed - 1);
        assert_eq!(s.passing(0), []);
        s.answer(0..needed);
        assert_eq!(s.passing(0), [(1, 0)]);
    }
}

#[test]
fn a_barrier_waits_until_the_highest_qc_that_it_heard_of_is_committed_and_applied() {
    let mut s = Subject::polling(ME);
    let [a, b] = s.f.blocks();
    s.f.extend(&[a]);
    s.answer_having_voted(0..2, 2);
    assert_eq!(s.passing(0), []);
    s.f.extend(&[b]);
    s.f.tree.advance_root().unwrap();
    assert_eq!(s.passing(0), []);
    assert_eq!(s.passing(1), [(1, 1)]);
}

#[test]
fn a_barrier_needs_no_further_block_if_the_last_is_direct_and_nobody_has_voted_above_it() {
    for is_direct in [true, false] {
        let mut s = Subject::polling(ME);
        let [a] = s.f.blocks();
        let certified = s.f.certify(&a);
        let b = s.f.block(&if is_direct { certified } else { s.f.time_out(&certified, 2) });
        s.answer_having_voted(0..2, b.view.0);
        s.f.extend(&[a, b]);
        assert_eq!(s.passing(0), []);
        s.f.tree.advance_root();
        assert_eq!([s.passing(1) == [(1, 1)], !s.barriers.need_block()], [is_direct; 2]);
    }
}

#[test]
fn a_waiter_that_comes_during_a_poll_needs_the_next() {
    let mut s = Subject::polling(ME);
    s.barriers.add(2, &mut s.io);
    s.answer(0..2);
    assert_eq!(s.passing(0), [(1, 0)]);
    assert_eq!(s.passing(0), []);
    s.answer(0..2);
    assert_eq!(s.passing(0), [(2, 0)]);
}

#[test]
fn answers_from_an_epoch_that_has_ended_let_nobody_pass() {
    let mut s = Subject::polling(ME);
    s.answer(0..2);
    s.f.is_open = false;
    assert_eq!(s.passing(0), []);
    (s.barriers, s.f.is_open) = (s.barriers.for_next_epoch(), true);
    assert_eq!(s.passing(0), []);
    s.answer(0..2);
    assert_eq!(s.passing(0), [(1, 0)]);
}

#[test]
fn a_waiter_too_many_is_refused_at_once() {
    let mut s = Subject::polling(ME);
    let last = (1 << 16) + 1;
    (2..=last).for_each(|ticket| s.barriers.add(ticket, &mut s.io));
    assert!(
        matches!(s.f.take(&mut s.io).answers[..], [(ticket, Err(SubmitError::QueueFull))] if ticket == last)
    );
}
